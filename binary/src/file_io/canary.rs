//! Tries a FUSE mount from another process before this one touches it.
//!
//! Once a FUSE daemon has read a request, not even SIGKILL ends the wait for its answer, and a
//! process with such a thread cannot exit. Other remote file systems wait killably.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::mounts::remote_mount;
use crate::lock;

/// A mount that has answered is not asked again for this long, since each try takes a fork.
const TRUSTED: Duration = Duration::from_millis(100);

type LastAnswer = Arc<Mutex<Option<Instant>>>;

/// Returns when the file system of `path` answers, which may be never. The wait is killable.
pub(super) fn wait_for_answer(path: &Path) {
    static BY_MOUNT: Mutex<BTreeMap<PathBuf, LastAnswer>> = Mutex::new(BTreeMap::new());
    let Some(mount) = remote_mount(path).filter(|it| it.file_system.starts_with("fuse")) else {
        return;
    };
    let last_answer = Arc::clone(lock(&BY_MOUNT).entry(mount.point.clone()).or_default());
    // Held while waiting, so that a hung mount keeps one process and no more.
    let mut last_answer = lock(&last_answer);
    if last_answer.is_none_or(|time| time.elapsed() > TRUSTED) {
        ask_in_child(path);
        *last_answer = Some(Instant::now());
    }
}

/// No cache answers `statfs`, but a daemon that has lost its server may still answer it by itself,
/// so the child also reads the start of the file.
fn ask_in_child(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    let ask = move || {
        // SAFETY: these are plain system calls on a C string and on buffers of the right sizes.
        // The child uses no inherited descriptor, and must not keep a pipeline's pipes open.
        unsafe {
            if libc::syscall(libc::SYS_close_range, 0, libc::c_int::MAX, 0) != 0 {
                (0..1024).for_each(|fd| _ = libc::close(fd));
            }
            let mut status: libc::stat = std::mem::zeroed();
            libc::statfs(path.as_ptr(), &mut std::mem::zeroed());
            if libc::stat(path.as_ptr(), &mut status) == 0
                && status.st_mode & libc::S_IFMT == libc::S_IFREG
            {
                let fd = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK);
                libc::read(fd, [0u8].as_mut_ptr().cast(), 1);
                libc::close(fd);
            }
            libc::_exit(0)
        }
    };
    let mut child = Command::new("canary");
    // SAFETY: `ask` only makes system calls. It ends the child, so that no program is run.
    let _ = unsafe { child.pre_exec(ask) }.status();
}
