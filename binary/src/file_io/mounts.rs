//! Tells which paths are on a file system that has a server, without touching that file system.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::lock;

/// The starts of the names of the file systems that wait for a server or a daemon.
const REMOTE: [&str; 13] = [
    "fuse", "nfs", "cifs", "smb", "9p", "virtiofs", "ceph", "lustre", "gpfs", "beegfs", "panfs",
    "afs", "autofs",
];

pub(super) struct Mount {
    pub(super) point: PathBuf,
    pub(super) file_system: String,
}

/// One reading of the mount table, which on a host with many containers has thousands of lines.
struct Table {
    file: File,
    mounts: Vec<Arc<Mount>>,
}

impl Table {
    fn read() -> Option<Self> {
        let (mut file, mut text) = (File::open("/proc/self/mounts").ok()?, Vec::new());
        file.read_to_end(&mut text).ok()?;
        let mounts = text.split(|&byte| byte == b'\n').filter_map(parse).map(Arc::new).collect();
        Some(Self { file, mounts })
    }

    /// The kernel marks the open file at each mount and unmount.
    fn is_stale(&self) -> bool {
        poll(&mut [PollFd::new(&self.file, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }
}

/// The mount that the absolute `path` is on, if it is a remote one.
pub(super) fn remote_mount(path: &Path) -> Option<Arc<Mount>> {
    static TABLE: Mutex<Option<Table>> = Mutex::new(None);
    let mut table = lock(&TABLE);
    if table.as_ref().is_none_or(Table::is_stale) {
        *table = Table::read();
    }
    let mounts = &table.as_ref()?.mounts;
    let above = mounts.iter().filter(|mount| path.starts_with(&mount.point));
    // Of several mounts at one point, the last hides the others.
    let mount = above.max_by_key(|mount| mount.point.as_os_str().len())?;
    REMOTE.iter().any(|name| mount.file_system.starts_with(name)).then(|| Arc::clone(mount))
}

/// Whether the file at `path` is on a remote file system. It follows links, and so can hang.
pub(crate) fn is_remote(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| remote_mount(&path).is_some())
}

/// In a mount point, a backslash and three octal digits stand for a space, a tab, a line end or a
/// backslash.
fn parse(line: &[u8]) -> Option<Mount> {
    let mut words = line.split(|&byte| byte == b' ').skip(1);
    let mut pieces = words.next()?.split(|&byte| byte == b'\\');
    let mut point = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        point.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        point.extend(rest);
    }
    let file_system = String::from_utf8_lossy(words.next()?).into_owned();
    Some(Mount { point: OsStr::from_bytes(&point).into(), file_system })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mount_point_may_hold_spaces() {
        let mount = super::parse(br"me@host:/ /mnt/my\040files\134 fuse.sshfs rw 0 0").unwrap();
        assert_eq!(mount.point.to_str(), Some(r"/mnt/my files\"));
        assert_eq!(mount.file_system, "fuse.sshfs");
    }
}
