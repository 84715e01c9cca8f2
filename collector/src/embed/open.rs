//! Opens paths that someone else chose: never a device or a FIFO, and never outside a given root.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat, openat2};
use rustix::io::Errno;

const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A place in the file system. Holding one pins the inode, and runs no driver's `open`.
pub(super) struct PathFd(File);

impl PathFd {
    /// Finds `path`, following links, those of `/proc` included.
    pub(super) fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(open(path.as_ref(), LOCATE, Mode::empty())?.into())
    }

    /// The root folder of a process.
    pub(super) fn root_of(pid: u32) -> io::Result<Self> {
        Self::at(format!("/proc/{pid}/root"))
    }

    /// Finds the entry `name` of this folder. If it is a link, that is what is found.
    pub(super) fn entry(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        Ok(openat(&self.0, name.as_ref(), LOCATE | OFlags::NOFOLLOW, Mode::empty())?.into())
    }

    /// Finds `path` as a process would whose root is this folder.
    pub(super) fn resolve(&self, path: &Path) -> io::Result<Self> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        match openat2(&self.0, path, LOCATE, Mode::empty(), confined) {
            // Kernels before 5.6 lack the call, and some seccomp filters deny it.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => self.descend(path),
            found => Ok(found?.into()),
        }
    }

    /// Finds `path` below this folder without following any link.
    fn descend(&self, path: &Path) -> io::Result<Self> {
        path.components().try_fold(self.entry(".")?, |place, component| match component {
            Component::Normal(name) => place.entry(name),
            Component::RootDir | Component::CurDir => Ok(place),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        })
    }

    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Opens it for reading, if it is a regular file.
    pub(super) fn open(&self) -> io::Result<File> {
        if !self.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        // Without NONBLOCK, someone's lease on the file would make this wait.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(open(format!("/proc/self/fd/{}", self.0.as_raw_fd()), flags, Mode::empty())?.into())
    }
}

impl From<OwnedFd> for PathFd {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

/// Opens the regular file at `path`.
pub(super) fn regular(path: impl AsRef<Path>) -> io::Result<File> {
    PathFd::at(path)?.open()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use rustix::fs::{CWD, FileType, mknodat};

    use super::*;

    #[test]
    fn a_fifo_is_refused_without_waiting() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fifo");
        mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
        assert_eq!(regular(&path).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }

    #[test]
    fn links_do_not_lead_out_of_a_root() {
        let folder = tempfile::tempdir().unwrap();
        let (outside, root) = (folder.path().join("file"), folder.path().join("root"));
        fs::create_dir(&root).unwrap();
        fs::write(&outside, "outside").unwrap();
        fs::write(root.join("file"), "inside").unwrap();
        symlink(&outside, root.join("absolute")).unwrap();
        symlink("../file", root.join("relative")).unwrap();
        let root = PathFd::at(&root).unwrap();
        let read = |place: io::Result<PathFd>| io::read_to_string(place?.open()?);
        assert_eq!(read(root.resolve(Path::new("/relative"))).unwrap(), "inside");
        assert!(read(root.resolve(Path::new("/absolute"))).is_err());
        assert_eq!(read(root.descend(Path::new("/file"))).unwrap(), "inside");
        for path in ["/relative", "/absolute", "/../file"] {
            assert!(read(root.descend(Path::new(path))).is_err(), "{path}");
        }
    }
}
