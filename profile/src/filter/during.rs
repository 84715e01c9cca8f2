//! Decides which samples and waits lie inside the calls of a probed function.
//!
//! Whether a call is slow is known only once it has lasted long enough, so a thread's records are
//! held back until then, or until the call returns.

use perfpipe_formats::Header;
use perfpipe_formats::named::{Sample, State, Tables};
use rustc_hash::FxHashMap;

use crate::call_events::{is_paired, is_return, probed_function};
use crate::names::{Choice, NamePattern};

/// The kernel reports no return from the probes that are nested deeper than this.
const NESTING: u32 = 64;

/// A record with the time that it stands for, and whether it lies inside a wanted call.
pub(crate) type Verdict = (Sample, Option<u64>, bool);

pub(crate) struct During {
    functions: Choice,
    least_ns: u64,
    /// By event, whether it is the return from a wanted function, if it is about one.
    sides: Vec<Option<bool>>,
    /// By thread, its outermost open call.
    calls: FxHashMap<u32, Call>,
    has_probes: bool,
    longest_ns: u64,
    decided: Vec<Verdict>,
}

struct Call {
    since_ns: u64,
    depth: u32,
    held: Vec<(Sample, Option<u64>)>,
}

impl During {
    pub(crate) fn new(functions: &[NamePattern], least_ns: u64) -> Self {
        let functions = Choice::new("--during ", functions.to_vec());
        let (sides, calls, has_probes, longest_ns, decided) = Default::default();
        Self { functions, least_ns, sides, calls, has_probes, longest_ns, decided }
    }

    pub(crate) fn start(&mut self, header: &Header) {
        let side = |event| {
            let is_return = is_return(event).filter(|_| is_paired(event, &header.events))?;
            self.has_probes = true;
            self.functions.accepts_function(probed_function(&event.probe)).then_some(is_return)
        };
        self.sides = header.events.iter().map(side).collect();
    }

    /// Takes the next record, which stands for `time_ns`.
    pub(crate) fn add(&mut self, sample: &Sample, time_ns: Option<u64>, tables: &Tables) {
        let (tid, side) = (tables.thread(sample.thread).tid, self.sides[sample.event as usize]);
        if side == Some(false) {
            let call = Call { since_ns: sample.time_ns, depth: 0, held: Vec::new() };
            let call = self.calls.entry(tid).or_insert(call);
            call.depth = (call.depth + 1).min(NESTING);
        }
        let Some(call) = self.calls.get_mut(&tid).filter(|call| call.since_ns <= sample.time_ns)
        else {
            return self.decided.push((sample.clone(), time_ns, false));
        };
        let length_ns = if sample.state() == State::Cpu { 0 } else { sample.period };
        let elapsed_ns = (sample.time_ns - call.since_ns).saturating_add(length_ns);
        self.longest_ns = self.longest_ns.max(elapsed_ns);
        call.depth -= u32::from(side == Some(true));
        call.held.extend(side.is_none().then(|| (sample.clone(), time_ns)));
        let is_slow = elapsed_ns >= self.least_ns;
        if is_slow || call.depth == 0 {
            self.decided.extend(call.held.drain(..).map(|(sample, ns)| (sample, ns, is_slow)));
        }
        self.decided.extend(side.map(|_| (sample.clone(), time_ns, false)));
        if call.depth == 0 {
            self.calls.remove(&tid);
        }
    }

    /// Gives up on the records that are held, whose numbers are about to lose their meaning.
    pub(crate) fn release(&mut self) {
        let held = self.calls.values_mut().flat_map(|call| call.held.drain(..));
        self.decided.extend(held.map(|(sample, ns)| (sample, ns, false)));
    }

    /// Forgets the open calls, whose returns may never be seen.
    pub(crate) fn abandon(&mut self) {
        self.release();
        self.calls.clear();
    }

    pub(crate) fn take_decided(&mut self) -> Vec<Verdict> {
        std::mem::take(&mut self.decided)
    }

    pub(crate) fn complaints(&self) -> Vec<String> {
        let unmatched: Vec<_> = self.functions.complaints().collect();
        if !self.has_probes {
            let cure = "`pcollect -e cpu-clock,uprobe:./app:FUNCTION,uretprobe:./app:FUNCTION`";
            vec![format!("--during needs an entry and a return probe: record with {cure}")]
        } else if unmatched.is_empty() && self.longest_ns < self.least_ns {
            let ms = self.longest_ns as f64 / 1e6;
            vec![format!("--slower-than matches nothing; the slowest call took {ms:.3}ms")]
        } else {
            unmatched
        }
    }
}
