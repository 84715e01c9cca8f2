//! Takes the samples of stopped threads into the stream, in place of the kernel's own.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfpipe_formats::raw::{Mode, Record, Sample};
use rustc_hash::FxHashMap;

use crate::Clock;

/// While this much waits for the stream's reader, threads are left to the kernel's samples.
const MOST_BYTES: usize = 128 << 20;
/// A thread that has had this many of the kernel's samples without a stop no longer stops, as when
/// it blocks the signal. Each CPU has a clock of its own for it, so a few can come in a row.
const SAMPLES_WITHOUT_STOP: u8 = 8;

/// The samples in order of time, and the size of their stacks.
type Queue = (VecDeque<Box<Sample>>, usize);

/// Clones share the queue.
#[derive(Clone, Default)]
pub(super) struct SampleQueue(Arc<Mutex<Queue>>);

fn size(sample: &Sample) -> usize {
    sample.stack.iter().map(|region| region.bytes.len()).sum::<usize>() + 8 * sample.script.len()
}

impl SampleQueue {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The sample gets its time here, which keeps the queue in order.
    pub(super) fn push(&self, sample: Sample, clock: Clock) {
        let (samples, bytes) = &mut *self.queue();
        if *bytes < MOST_BYTES {
            *bytes += size(&sample);
            samples.push_back(Box::new(Sample { time_ns: clock.now_ns(), ..sample }));
        }
    }
}

/// The end of the queue that the stream reads.
pub(crate) struct PausedSamples {
    queue: SampleQueue,
    /// By thread and event, how many of the kernel's samples have come since the last stop.
    since_stop: FxHashMap<(u32, u32), u8>,
    events: u32,
}

impl PausedSamples {
    pub(super) fn new(queue: SampleQueue) -> Self {
        Self { queue, since_stop: FxHashMap::default(), events: 0 }
    }

    /// The next sample, if it is no later than `time_ns`.
    pub(crate) fn next_until(&mut self, time_ns: u64) -> Option<Box<Sample>> {
        let (samples, bytes) = &mut *self.queue.queue();
        let sample = samples.pop_front_if(|sample| sample.time_ns <= time_ns)?;
        *bytes -= size(&sample);
        self.since_stop.insert((sample.tid, sample.event), 0);
        self.events = self.events.max(sample.event + 1);
        Some(sample)
    }

    /// Whether stops stand in for this record of the kernel's.
    pub(crate) fn replaces(&mut self, record: &Record) -> bool {
        match record {
            Record::Sample(sample) if sample.mode() == Mode::User => {
                self.since_stop.get_mut(&(sample.tid, sample.event)).is_some_and(|count| {
                    *count = count.saturating_add(1);
                    *count <= SAMPLES_WITHOUT_STOP
                })
            }
            Record::Exit(exit) => self.forget(exit.tid),
            Record::Comm(comm) if comm.exec => self.forget(comm.tid),
            _ => false,
        }
    }

    fn forget(&mut self, tid: u32) -> bool {
        (0..self.events).for_each(|event| _ = self.since_stop.remove(&(tid, event)));
        false
    }
}
