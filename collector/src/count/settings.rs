//! How to count, as the user asked for it.

use std::time::Duration;

/// How to count.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// What gets a row of its own.
    pub split: Split,
    /// How long to wait before counting.
    pub delay: Option<Duration>,
    /// How long to count at most.
    pub duration: Option<Duration>,
    /// Report this often, and not once at the end.
    pub interval: Option<Duration>,
    /// How many runs to make after the first.
    pub repeats: u32,
    /// Leave out the threads and children that the target starts.
    pub no_inherit: bool,
}

/// What gets a row of its own for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    /// The whole target.
    #[default]
    None,
    /// Each CPU.
    Cpu,
    /// Each thread.
    Thread,
}
