//! The system calls that need `unsafe`, behind safe types.

#![allow(unsafe_code)]

pub(crate) mod bpf;
pub(crate) mod memory;
pub(crate) mod perf;
pub(crate) mod probe_cleanup;
pub(crate) mod ptrace;
pub(crate) mod ring;
pub(crate) mod spawn;
pub(crate) mod subject;
pub(crate) mod usage;
pub(crate) mod vdso;
