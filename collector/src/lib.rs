//! Records and counts events with perf_event_open.

#![deny(unsafe_code)]

mod bpf;
mod btf;
mod capture;
mod clock;
pub mod count;
mod directory;
pub mod embed;
mod error;
pub mod events;
mod open_error;
mod privilege;
pub mod record;
mod runtimes;
mod stack_method;
mod sys;
pub mod target;
mod trim;

pub use clock::Clock;
pub use error::Error;
pub use runtimes::decode_every_object;
pub use stack_method::StackMethod;
pub use sys::memory::ProcessMemory;
