//! Runs file I/O on threads that can be left behind, so that a file system that has stopped
//! answering costs only its own files.
//!
//! A slow disk or a busy machine is no hang: a job is given up only when its thread has slept for
//! seconds without once being woken. Until that job returns, others on its mount fail at once.

#[allow(unsafe_code)]
mod canary;
mod job;
mod mounts;
mod pool;

pub use job::{Hung, Job, run, start};
pub(crate) use mounts::is_remote;
