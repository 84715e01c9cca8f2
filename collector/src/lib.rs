//! Records and counts events with perf_event_open.

#![deny(unsafe_code)]

mod capture;
pub mod count;
mod error;
pub mod events;
pub mod keeper;
pub mod record;
mod refusal;
mod sys;
pub mod target;
mod trim;

pub use error::Error;
