//! Records and counts events with perf_event_open.

#![deny(unsafe_code)]

mod capture;
pub mod count;
pub mod events;
pub mod keeper;
mod sys;
