//! `--pause`: reads an interpreter's frames without BPF, by stopping its thread at each sample.
//!
//! Only the processes that run an interpreter are traced. Each of their threads gets an event that
//! sends it a signal, at which the kernel stops it for its tracer. The tracer reads the registers,
//! the stack and the script's frames, and resumes the thread without the signal.

mod memory;
mod reader;
mod samples;
mod tracer;
mod triggers;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};

pub(super) use reader::read_sleeper;
pub(crate) use samples::PausedSamples;
use tracer::{Shared, Tracer};
pub(crate) use triggers::PausedEvent;

use super::objects::Objects;
use super::registry::Registry;
use crate::Clock;
use crate::sys::ptrace;

/// Starts tracers.
pub(crate) struct Pauser(Arc<Shared>);

impl Pauser {
    /// `registers` is the mask of a sample's registers, and the numbers of `sp` and `ip`.
    pub(crate) fn new(
        events: Vec<PausedEvent>,
        (mask, numbers): (u64, [u32; 2]),
        only_threads: Vec<u32>,
        clock: Clock,
    ) -> (Self, PausedSamples) {
        ptrace::keep_stops_quiet();
        let registers = (mask, numbers.map(|it| (mask & ((1 << it) - 1)).count_ones() as usize));
        let (queue, notices, is_over) = Default::default();
        let shared = Shared { events, registers, only_threads, clock, queue, notices, is_over };
        let samples = PausedSamples::new(shared.queue.clone());
        (Self(Arc::new(shared)), samples)
    }

    pub(super) fn trace(&self, pid: u32, is_fork: bool, registry: &Registry, objects: &Objects) {
        let (shared, registry, objects) = (Arc::clone(&self.0), registry.clone(), objects.clone());
        let tracer = Tracer { pid, shared, registry, objects };
        let thread = std::thread::Builder::new().name("tracer".into());
        // Without a thread, the process's samples are counted as `script_unread`.
        drop(thread.spawn(move || tracer.run(is_fork)));
    }

    pub(super) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.0.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Has each tracer let its process go at the next stop.
    pub(super) fn stop(&self) {
        self.0.is_over.store(true, Relaxed);
    }
}
