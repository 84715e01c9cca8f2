//! The views of preport. Each is a [`Visitor`] that keeps aggregates while a scan reads, and then
//! turns them into a table.

mod annotate;
mod c2c;
mod calls;
mod coverage;
mod hist;
mod keys;
mod latency;
mod outline;
mod report;
mod roster;
mod sched;
mod script;
mod summary;
mod syscalls;
#[cfg(test)]
mod tests;
mod timing;
mod top;
mod tree;

use perfpipe_formats::text::nearest;
use perfpipe_profile::{Summary, Visitor};

pub use annotate::{Annotate, AnnotateOptions};
pub use c2c::C2c;
pub use coverage::Coverage;
pub use hist::{Hist, HistOptions};
pub use keys::Key;
pub use latency::Latency;
pub use report::{Report, ReportOptions};
pub use roster::Per;
pub use sched::Sched;
pub use script::Script;
pub use summary::Account;
pub use syscalls::Syscalls;
pub use top::{Browser, Feed, TopOptions};
pub use tree::{Tree, TreeOptions};

use crate::table::{Format, Table};

/// A way to look at a profile.
pub trait View: Visitor {
    /// The table of all that was visited, laid out for `format`, and which samples it shows.
    fn table(&self, summary: &Summary, format: Format) -> Result<(Table, Coverage), Unanswerable>;
}

/// The profile lacks what a view needs. The message names the cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswerable(String);

impl Unanswerable {
    /// Says `problem`, and which of `known` the user may have meant by `wanted`.
    fn with_nearest<'a>(
        problem: &str,
        wanted: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Self {
        const LISTED: usize = 12;
        let some: Vec<_> = known.clone().take(LISTED + 1).collect();
        Self(match nearest(wanted.trim_matches('*'), known) {
            near if !near.is_empty() => format!("{problem}; nearest: {}", near.join(", ")),
            _ if (1..=LISTED).contains(&some.len()) => {
                format!("{problem}; the input has {}", some.join(", "))
            }
            _ => problem.to_owned(),
        })
    }
}

/// `part` as a percentage of `whole`; 0 of nothing.
fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// An event's name without its subsystem or modifiers, if it is one of `subsystem`'s.
fn tracepoint<'a>(name: &'a str, subsystem: &str) -> Option<&'a str> {
    name.strip_prefix(subsystem)?.strip_prefix(':')?.split([':', '/']).next()
}
