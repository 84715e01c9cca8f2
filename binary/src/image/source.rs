//! Gets a file's bytes without blocking on a FIFO, opening a device or dying when it shrinks.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use bytes::Bytes;
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

use super::mapping::Mapping;

/// Files up to this size are copied, which spares a descriptor and outlasts a rebuild.
const COPIED_BYTES: u64 = 256 << 10;

const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const READ: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Opens `path` for reading if it is a regular file. Anything else is refused without being opened.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_checked(|flags| rustix::fs::open(path, flags, Mode::empty()))
}

/// Like [`open_regular`], with `root` as the root folder: neither links nor `..` lead out of it.
pub(crate) fn open_regular_in(root: &Path, path: &Path) -> io::Result<File> {
    let folder = rustix::fs::open(root, LOCATE | OFlags::DIRECTORY, Mode::empty())?;
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    match open_checked(|flags| rustix::fs::openat2(&folder, path, flags, Mode::empty(), resolve)) {
        // Kernels before 5.6, and some sandboxes, lack openat2.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
            let inside = root.join(path.strip_prefix("/").unwrap_or(path)).canonicalize()?;
            match inside.starts_with(root.canonicalize()?) {
                true => open_regular(&inside),
                false => Err(io::ErrorKind::NotFound.into()),
            }
        }
        opened => opened,
    }
}

fn open_checked(open: impl Fn(OFlags) -> rustix::io::Result<OwnedFd>) -> io::Result<File> {
    let regular = |fd: OwnedFd| match FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode) {
        FileType::RegularFile => Ok(fd),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    };
    let located = regular(open(LOCATE)?)?;
    // Through /proc, the file that is opened is the one that was checked.
    let same = format!("/proc/self/fd/{}", located.as_raw_fd());
    match rustix::fs::open(same, READ, Mode::empty()) {
        Err(rustix::io::Errno::NOENT) => Ok(regular(open(READ)?)?.into()),
        opened => Ok(opened?.into()),
    }
}

/// Where the bytes of an image are.
pub(super) enum Source {
    Memory(Bytes),
    Mapped { mapping: Mapping, file: File, version: Version },
}

/// A file's size and time of last write.
type Version = (u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl Source {
    pub(super) fn from_file(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() > COPIED_BYTES {
            let mapping = Mapping::new(&file)?;
            return Ok(Self::Mapped { mapping, file, version: version(&metadata) });
        }
        let mut bytes = vec![0; metadata.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(Self::Memory(bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::Mapped { mapping, .. } => mapping.bytes(),
        }
    }

    pub(super) fn has_changed(&self) -> bool {
        let Self::Mapped { mapping, file, version: first } = self else { return false };
        mapping.has_faulted() || file.metadata().is_ok_and(|now| version(&now) != *first)
    }
}
