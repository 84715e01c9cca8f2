//! What is watched, and for how long: a command, running tasks, CPUs or cgroups.

mod cgroup;
mod command;
pub mod cpus;
pub(crate) mod own_pipeline;
mod run;
mod signals;
mod spec;
pub(crate) mod survivors;
pub(crate) mod tasks;

pub use command::{Command, CommandOutput};
pub use run::Run;
pub(crate) use run::Stop;
pub use spec::Target;

pub(crate) use crate::sys::subject::Subject;
