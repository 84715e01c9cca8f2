//! The command lines of perfpipe's tools. The libraries to build on are the `perfpipe-*` crates;
//! this one exists for the binaries, and is no stable interface.

#![doc(hidden)]
#![deny(unsafe_code)]

pub mod args;
pub mod shell;

pub mod flamegraph;

pub mod pcollect;

pub mod pconvert;

pub mod pdiff;

pub mod perfpipe;

pub mod pfold;

pub mod preport;

pub mod pstat;

pub mod psym;
