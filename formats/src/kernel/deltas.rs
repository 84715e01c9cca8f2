//! Turns the running totals that samples read from their group into advances.

use rustc_hash::FxHashMap;

use super::Parsed;
use crate::raw::Record;

/// Stands for the thread where a counter is not kept for each.
const ALL_THREADS: u32 = u32::MAX;

/// The last reading of each counter.
#[derive(Debug, Default)]
pub struct Deltas {
    /// By thread, then by the leader's id and the member's event.
    totals: FxHashMap<u32, FxHashMap<(u64, u32), u64>>,
}

impl Deltas {
    /// Finishes a record. Records must come in time order.
    pub fn apply(&mut self, mut parsed: Parsed) -> Record {
        match &mut parsed.record {
            Record::Sample(sample) if !sample.readings.is_empty() => {
                let thread = if parsed.reads_per_thread { sample.tid } else { ALL_THREADS };
                let totals = self.totals.entry(thread).or_default();
                for reading in &mut sample.readings {
                    let total = reading.delta;
                    let last = totals.insert((parsed.id, reading.event), total).unwrap_or(0);
                    // A total that falls belongs to a new thread whose predecessor's exit was lost.
                    reading.delta = total.checked_sub(last).unwrap_or(total);
                }
            }
            Record::Exit(exit) if exit.tid != ALL_THREADS => drop(self.totals.remove(&exit.tid)),
            _ => {}
        }
        parsed.record
    }
}
