//! The ways in which drawing fails.

use std::io;

/// Why there is no picture. Only after [`Error::Io`] may part of one have been written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No stack has any weight.
    #[error("there are no stacks to draw")]
    Empty,
    /// An option cannot be used.
    #[error("{0}")]
    Option(String),
    /// The picture could not be written.
    #[error("cannot write the picture")]
    Io(#[from] io::Error),
}
