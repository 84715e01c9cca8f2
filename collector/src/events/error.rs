//! Why an event cannot be resolved.

use std::fmt::Display;

use perfpipe_formats::text::{nearest, nearest_line};

/// Says which event was refused, why, and what cures it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub(super) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    /// There is no `what` called `name`. `otherwise` is the advice when nothing resembles it.
    pub(super) fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        known: &[S],
        otherwise: &str,
    ) -> Self {
        match nearest(name, known.iter().map(AsRef::as_ref)).as_slice() {
            [] => Self(format!("there is no {what} {name}; {otherwise}")),
            near => {
                Self(format!("there is no {what} {name}; {}", nearest_line(near.iter().copied())))
            }
        }
    }

    pub(super) fn about(self, event: &str) -> Self {
        Self(format!("cannot use {event:.200}: {}", self.0))
    }
}

/// Returns early with an [`Error`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::events::Error::new(format_args!($($message)*)))
    };
}
pub(super) use refuse;
