//! Opens paths that someone else chose: never a device or a FIFO, and never outside a given root.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat, openat2, readlinkat};
use rustix::io::Errno;

const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Without NONBLOCK, someone's lease on the file would make `open` wait.
const READ: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const CONFINED: ResolveFlags = ResolveFlags::IN_ROOT.union(ResolveFlags::NO_MAGICLINKS);

/// The kernel follows as many links in one path.
const LINKS: usize = 40;

/// An `O_PATH` descriptor. It pins the inode, and runs no driver's `open`, `flush` or `release`.
pub struct PathFd(File);

impl PathFd {
    /// Finds `path`, following links, those of `/proc` included.
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(open(path.as_ref(), LOCATE, Mode::empty())?.into())
    }

    /// The file that `file` is open on. Unlike `file`, it can be closed without waiting for a FUSE
    /// daemon.
    pub fn of(file: &File) -> io::Result<Self> {
        Self::at(format!("/proc/self/fd/{}", file.as_raw_fd()))
    }

    /// The root folder of a process.
    pub fn root_of(pid: u32) -> io::Result<Self> {
        Self::at(format!("/proc/{pid}/root"))
    }

    /// Finds the entry `name` of this folder. If it is a link, that is what is found.
    pub fn entry(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        Ok(openat(&self.0, name.as_ref(), LOCATE | OFlags::NOFOLLOW, Mode::empty())?.into())
    }

    /// Finds `path` as a process would whose root is this folder.
    pub fn resolve(&self, path: &Path) -> io::Result<Self> {
        match openat2(&self.0, path, LOCATE, Mode::empty(), CONFINED) {
            // Kernels before 5.6 lack the call, and some seccomp filters deny it.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => self.descend(path),
            found => Ok(found?.into()),
        }
    }

    /// Does the work of `RESOLVE_IN_ROOT`, one name at a time.
    fn descend(&self, path: &Path) -> io::Result<Self> {
        let (mut entered, mut rest, mut links) = (Vec::<Self>::new(), path.to_owned(), 0..LINKS);
        loop {
            let mut components = rest.components();
            let Some(component) = components.next() else {
                return entered.pop().map_or_else(|| self.entry("."), Ok);
            };
            let mut link = PathBuf::new();
            match component {
                Component::RootDir | Component::Prefix(_) => entered.clear(),
                Component::ParentDir => drop(entered.pop()),
                Component::CurDir => {}
                Component::Normal(name) => {
                    let entry = entered.last().unwrap_or(self).entry(name)?;
                    if entry.metadata()?.is_symlink() {
                        links.next().ok_or(Errno::LOOP)?;
                        let target = readlinkat(&entry.0, "", Vec::new())?;
                        link = OsString::from_vec(target.into_bytes()).into();
                    } else {
                        entered.push(entry);
                    }
                }
            }
            rest = link.join(components);
        }
    }

    /// What `fstat` says.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open(&self) -> io::Result<File> {
        self.open_or(|| Err(Errno::NOENT))
    }

    /// Through `/proc`, the file that is opened is the one that was checked. `by_path` opens it
    /// where `/proc` is not mounted.
    fn open_or(&self, by_path: impl FnOnce() -> Result<OwnedFd, Errno>) -> io::Result<File> {
        check_regular(&self.0)?;
        match open(format!("/proc/self/fd/{}", self.0.as_raw_fd()), READ, Mode::empty()) {
            Err(Errno::NOENT) => {
                let file = by_path()?.into();
                check_regular(&file).map(|()| file)
            }
            opened => Ok(opened?.into()),
        }
    }
}

impl From<OwnedFd> for PathFd {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

fn check_regular(file: &File) -> io::Result<()> {
    match file.metadata()?.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    }
}

/// Opens `path` for reading if it is a regular file. Anything else is refused without being opened.
pub fn open_regular(path: &Path) -> io::Result<File> {
    PathFd::at(path)?.open_or(|| open(path, READ, Mode::empty()))
}

/// Like [`open_regular`], with `root` as the root folder: neither links nor `..` lead out of it.
pub(crate) fn open_regular_in(root: &Path, path: &Path) -> io::Result<File> {
    let root = PathFd::at(root)?;
    root.resolve(path)?.open_or(|| openat2(&root.0, path, READ, Mode::empty(), CONFINED))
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
        assert_eq!(open_regular(&path).unwrap_err().kind(), io::ErrorKind::InvalidInput);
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
        symlink("/loop", root.join("loop")).unwrap();
        let root = PathFd::at(&root).unwrap();
        for resolve in [PathFd::resolve, PathFd::descend] {
            let read = |path| io::read_to_string(resolve(&root, Path::new(path))?.open()?);
            for path in ["/file", "/relative", "/../file"] {
                assert_eq!(read(path).unwrap(), "inside", "{path}");
            }
            assert!(read("/absolute").is_err() && read("/loop").is_err());
        }
    }
}
