"""Checks, while it is sampled, that its signals and system calls are its own. It exits with 7 if they are."""

import ctypes
import os
import select
import signal
import subprocess
import time

seen = []
for number in (signal.SIGURG, signal.SIGUSR1):
    signal.signal(number, lambda number, _: seen.append(number))
libc, poller, events = ctypes.CDLL(None, use_errno=True), select.epoll(), ctypes.create_string_buffer(64)


def work():
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        sum(range(200))


for _ in range(150):
    work()
    # Any stop during this call would make it fail with EINTR.
    assert libc.epoll_wait(poller.fileno(), events, 1, 1) == 0, ctypes.get_errno()
for number in (signal.SIGURG, signal.SIGUSR1):
    os.kill(os.getpid(), number)
    time.sleep(0.01)
assert seen == [signal.SIGURG, signal.SIGUSR1], seen

child = os.fork()
if child == 0:
    for _ in range(30):
        work()
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(5)
assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
time.sleep(0.05)
assert os.waitpid(child, os.WNOHANG) == (0, 0)
os.kill(child, signal.SIGCONT)
assert os.WEXITSTATUS(os.waitpid(child, 0)[1]) == 5
assert "TracerPid:\t0\n" in subprocess.check_output(["cat", "/proc/self/status"], text=True)
raise SystemExit(7)
