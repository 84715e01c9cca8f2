//! How an import can fail.

use std::io;

use perfpipe_formats::lines::LineError;

/// Why an import stopped. Whatever was written is a valid stream that is marked as cut.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// A line of text cannot be used.
    #[error(transparent)]
    Line(#[from] LineError),
    /// The input cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Reading or writing failed.
    #[error("the conversion stopped")]
    Io(#[from] io::Error),
}
