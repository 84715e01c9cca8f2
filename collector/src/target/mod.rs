//! What is watched, and for how long: a command, running tasks, CPUs or cgroups.

pub(crate) mod cgroup;
mod command;
pub mod cpus;
mod forks;
pub(crate) mod newcomers;
pub(crate) mod own_pipeline;
mod placeholder;
mod query;
mod run;
mod signals;
mod spec;
pub(crate) mod survivors;
pub(crate) mod tasks;

pub use command::{Command, CommandOutput};
pub use query::Query;
pub use run::Run;
pub(crate) use run::Stop;
pub use spec::Target;

pub(crate) use crate::sys::subject::Subject;
