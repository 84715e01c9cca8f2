//! Holds a file's bytes, copied or mapped, and notices when a mapped file changes.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use bytes::Bytes;

use super::mapping::Mapping;

/// Files up to this size are copied, which spares a descriptor and outlasts a rebuild.
const COPIED_BYTES: u64 = 256 << 10;
/// The same for a file whose server may stop answering, which would hang each page fault.
const COPIED_REMOTE_BYTES: u64 = 256 << 20;

/// Where the bytes of an image are.
pub(super) enum Contents {
    Memory(Bytes),
    Mapped { mapping: Mapping, file: File, version: Version },
}

/// A file's size and time of last write.
type Version = (u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl Contents {
    pub(super) fn from_file(file: File, is_remote: bool) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() > if is_remote { COPIED_REMOTE_BYTES } else { COPIED_BYTES } {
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
