//! Why an input cannot be read at all. Damage further in ends a stream as cut instead.

use std::{fmt, io};

use crate::framing::{MAGIC, VERSION};

/// What an input holds, judged by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// The output of `pcollect`.
    Raw,
    /// The output of `psym`.
    Named,
    /// The output of `perf record`.
    PerfData,
    /// No bytes.
    Empty,
    /// Anything else, folded text included.
    Other,
}

impl InputKind {
    /// How many bytes [`InputKind::of`] needs.
    pub const PREFIX_BYTES: usize = 12;

    /// Classifies an input by its first [`InputKind::PREFIX_BYTES`] bytes, or all of a shorter one.
    pub fn of(prefix: &[u8]) -> Self {
        match prefix.strip_prefix(MAGIC) {
            Some([b'R', ..]) => Self::Raw,
            Some([b'N', ..]) => Self::Named,
            _ if prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP") => {
                Self::PerfData
            }
            _ if prefix.is_empty() => Self::Empty,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for InputKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "a raw stream",
            Self::Named => "a named stream",
            Self::PerfData => "perf.data",
            Self::Empty => "empty",
            Self::Other => "not a perfpipe stream",
        })
    }
}

/// A failure to open or read a stream.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input belongs to another stage of the pipeline.
    #[error("the input is {found}: {}", cure(*found, *wanted))]
    WrongKind {
        /// What the input holds.
        found: InputKind,
        /// What the reader takes.
        wanted: InputKind,
    },
    /// A later perfpipe wrote the stream.
    #[error("the stream has format version {0}, and this perfpipe reads {VERSION}: upgrade it")]
    Version(u16),
    /// The input ends or is damaged before its header is complete.
    #[error("{0}")]
    Unreadable(String),
}

fn cure(found: InputKind, wanted: InputKind) -> &'static str {
    match (found, wanted) {
        (InputKind::Empty, _) => "if it is a pipe, see the error of the stage before this one",
        (InputKind::Raw | InputKind::PerfData, InputKind::Named) => {
            "pipe it through psym first, as in `psym FILE | pfold`"
        }
        (InputKind::Named, _) => "it has been through psym already; give it to pfold or preport",
        (_, InputKind::Named) => {
            "make one with `pcollect -- COMMAND | psym`; folded text goes to flamegraph, or \
             through `pconvert --from folded`"
        }
        _ => "record one with `pcollect -- COMMAND`, or give a perf.data file",
    }
}
