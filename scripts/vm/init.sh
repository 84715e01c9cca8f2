#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It runs each /check-NAME in a folder of its own, and prints that folder
# on the console as a line `@begin NAME`, a tar archive in base64, and a line `@end`.

/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# The kernel enables its implicit controllers, perf_event among them, only along with another.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
# Kernel messages would break into the archives.
dmesg -n 1

# How often to sample, and for how long. aarch64's clock counts instructions, so it is slow but
# steady. That of x86-64 is the host's, and runs on while a busy host holds the guest up.
if [ "$(uname -m)" = aarch64 ]; then
    export HZ=499 MS=60
else
    export HZ=199 MS=600
fi

for script in /check-*; do
    name=${script#/check-}
    mkdir -m 777 "/tmp/$name"
    cd "/tmp/$name" || break
    sh -e "$script" </dev/null >stdout 2>stderr
    echo $? >status
    echo "@begin $name"
    tar -c . | base64
    echo "@end"
done
reboot -f
