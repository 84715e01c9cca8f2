//! Programs in a mount and pid namespace that is gone when psym reads the stream.

use crate::support::Scratch;
use crate::{CHAIN, LATE_PSYM, scratch_with};

/// Shell text that runs `command` with a tmpfs as its root, into which `files` are copied.
pub(crate) fn in_container(files: &str, command: &str) -> String {
    format!(
        "unshare --mount --pid --fork sh -c 'mkdir -p root; mount -t tmpfs none root
         mkdir root/tmp; cp -r {files} root; exec chroot root {command}'"
    )
}

#[test]
fn the_container_has_exited() {
    let scratch = scratch_with("-static");
    let container = in_container("w", "/w");
    let script = format!("pcollect -- {container} | {LATE_PSYM} | pfold --comm w");
    scratch.folded(&script).assert_share(CHAIN, 0.9);
}

#[test]
fn the_host_has_another_file_at_the_same_path() {
    let scratch = scratch_with("-Wl,--build-id=none");
    let folded = scratch.folded(
        "pcollect -o raw -- unshare --mount sh -c 'mount --bind w other; ./other'
         psym raw | pfold --comm other",
    );
    folded.assert_share(CHAIN, 0.9);
}

#[test]
fn the_files_are_on_overlayfs() {
    let scratch = scratch_with("-Wl,--build-id=none");
    let folded = scratch.folded(
        "mkdir lower top merged; mv w lower
         pcollect -o raw -- unshare --mount sh -c 'mount -t tmpfs none top; mkdir top/a top/b
             mount -t overlay -o lowerdir=lower,upperdir=top/a,workdir=top/b none merged; merged/w'
         psym raw | pfold --comm w",
    );
    folded.assert_share(CHAIN, 0.9);
}

#[test]
fn a_library_in_a_rootless_container() {
    let scratch = Scratch::new();
    scratch.ok("$CC reload.c -o w; mkdir -m 777 inside
         for name in first second; do $CC -shared -fPIC -DNAME=$name plugin.c -o $name.so; done");
    let folded = scratch.folded(&scratch.as_nobody(
        "pcollect -- unshare --map-root-user --mount sh -c \
             'mount -t tmpfs none inside; cp *.so inside; cd inside; ../w' | psym | pfold --comm w",
    ));
    folded.assert_share(";main;use_(first;.*;first|second;.*;second)$", 0.9);
}

#[test]
fn debug_info_comes_from_the_containers_own_root() {
    let scratch = scratch_with("-static -Wl,--build-id=0x0123456789abcdef");
    scratch.ok("mkdir -p usr/lib/debug/.build-id/01
         objcopy --only-keep-debug w usr/lib/debug/.build-id/01/23456789abcdef.debug; strip w");
    let container = in_container("w usr", "/w");
    let script =
        format!("pcollect --self-contained -o raw -- {container}; psym raw | pfold --comm w");
    scratch.folded(&script).assert_share(CHAIN, 0.9);
}
