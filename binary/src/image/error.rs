//! Why a file is no usable ELF image.

use std::io;

/// Why a file cannot be used as an [`Image`](super::Image).
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    /// The file cannot be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is something else, such as a script or a JIT's code cache.
    #[error("not a little-endian ELF file")]
    NotElf,
    /// Its headers or a compressed section make no sense.
    #[error("damaged ELF file: {0}")]
    Damaged(String),
    /// It is not the file that was recorded.
    #[error("it has changed since the recording: its build id differs")]
    OtherBuild,
}
