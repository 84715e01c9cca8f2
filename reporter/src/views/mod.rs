//! The views of preport. Each is a [`perfpipe_profile::Visitor`] that keeps aggregates while a scan reads, and then
//! turns them into a table.

mod annotate;
mod c2c;
mod calls;
mod coverage;
mod hist;
mod keys;
mod latency;
mod outline;
mod path;
mod report;
mod roster;
mod sched;
mod script;
mod slowest;
mod summary;
mod syscalls;
#[cfg(test)]
mod tests;
mod timed_calls;
mod timing;
mod top;
mod tree;
mod view;
mod waits;
mod wakeups;

pub use annotate::{Annotate, AnnotateOptions};
pub use c2c::C2c;
pub use coverage::Coverage;
pub use hist::{Hist, HistOptions};
pub use keys::Key;
pub use latency::Latency;
pub use path::Path;
pub use report::{Report, ReportOptions};
pub use roster::Per;
pub use sched::Sched;
pub use script::Script;
pub use summary::Account;
pub use syscalls::Syscalls;
pub use top::{Browser, Feed, TopOptions};
pub use tree::{Tree, TreeOptions};
pub use view::{Unanswerable, View};
pub use waits::Waits;
