//! Reads the waits of `perf record --off-cpu`.
//!
//! perf's BPF program times each sleep until the thread runs again, and adds the times up by thread
//! and user stack. perf writes these totals last, as samples with a made-up time. Later versions
//! also write each long wait when it ends, and keep the fields of both in the sample's raw data.

use super::attr::Attr;
use super::fields::Fields;
use crate::raw::{Mode, Sample};
use crate::{CallGraph, Event, EventKind};

/// The least of the made-up times.
pub(super) const TIME_OF_TOTALS: u64 = u64::MAX << 32;

/// The most frames that perf's BPF program keeps.
const CHAIN_LIMIT: u32 = 32;

pub(super) fn is_event(attr: &Attr, event: &Event) -> bool {
    attr.is_bpf_output() && event.name == "offcpu-time"
}

/// Makes `event` one whose samples are whole waits.
pub(super) fn describe(event: &mut Event) {
    event.set_kind(EventKind::OffCpu);
    event.set_call_graph(CallGraph::FramePointers);
    Event::NANOSECONDS.clone_into(&mut event.unit);
    (event.frequency, event.period, event.chain_limit) = (0, 0, CHAIN_LIMIT);
}

/// Gives `sample` the thread, length, stack and start of its wait. A total has no start of its own,
/// and gets the recording's.
pub(super) fn make_wait(sample: &mut Sample, start_ns: u64) {
    let raw_data = std::mem::take(&mut sample.fields);
    unpack(Fields(&raw_data), sample);
    sample.set_mode(Mode::User);
    sample.ip = sample.user_chain.first().copied().unwrap_or(0);
    sample.kernel_chain.clear();
    if sample.time_ns >= TIME_OF_TOTALS {
        (sample.time_ns, sample.cpu) = (start_ns, None);
    } else {
        sample.time_ns = sample.time_ns.saturating_sub(sample.period);
    }
}

/// The kernel's own fields are those of the thread that left the CPU, not of the one that waited.
fn unpack(mut fields: Fields<'_>, sample: &mut Sample) -> Option<()> {
    let (pid, tid, period, count) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
    let chain = fields.bytes(count.checked_mul(8)?)?.as_chunks().0.iter();
    (sample.pid, sample.tid, sample.period) = (pid, tid, period);
    // The first entry is the marker of user mode.
    sample.user_chain = chain.skip(1).map(|word| u64::from_le_bytes(*word)).collect();
    Some(())
}
