//! Why a recording or a count fails.

use std::io;

/// A failure, in words that name its cause and its cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel refuses an event, or the target or the settings cannot work.
    #[error("{0}")]
    Refused(String),
    /// The command cannot be run.
    #[error("cannot run {program}")]
    Command {
        /// Its first word.
        program: String,
        /// What `exec` answered.
        source: io::Error,
    },
    /// The stream cannot be written.
    #[error("the recording stops here")]
    Output(#[source] io::Error),
    /// Any other system call failed.
    #[error("cannot {action}")]
    System {
        /// What was being done.
        action: &'static str,
        /// What the system answered.
        source: io::Error,
    },
}

impl Error {
    /// The exit status that `env` gives for such a failure.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Command { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Self::Command { .. } => 126,
            _ => 125,
        }
    }

    /// For `map_err`.
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::System { action, source: source.into() }
    }
}
