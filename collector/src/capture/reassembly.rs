//! Puts the fragments in one CPU's ring together into stacks, and gives each to its sample.

use std::ops::Range;

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;
use perfpipe_formats::kernel::Head;
use perfpipe_formats::limits;
use perfpipe_formats::raw::{Region, Sample};

use super::scripts::ScriptFrames;
use crate::bpf::records::Fragment;
use crate::trim::trim;

/// The kernel's number of the stack pointer among the sampled registers.
const STACK_POINTER: u32 = if cfg!(target_arch = "aarch64") { 31 } else { 7 };
/// A few stacks wait at once when samples interrupt each other. More than this are left over from
/// hits that gave no sample.
const MOST_WAITING: usize = 16;

/// Follows one ring. It must see every record, in order, since it mirrors the program's shadows.
pub(crate) struct Reassembler {
    output_id: u64,
    /// Where the fragment starts in one of the BPF output event's samples.
    fragment_offset: usize,
    workspaces: Vec<Workspace>,
    /// Whole stacks whose samples are still to come, the latest last.
    waiting: Vec<Stack>,
    /// The events whose stacks the program copies.
    served: Vec<u32>,
    /// The ring has dropped records since the last whole stack.
    has_overflowed: bool,
    pub(crate) scripts: ScriptFrames,
}

struct Stack {
    tid: u32,
    stack_pointer: u64,
    regions: Vec<Region>,
    is_full: bool,
}

impl Reassembler {
    /// `shadows` has what each of the CPU's workspaces holds now.
    pub(super) fn new(
        output_id: u64,
        fragment_offset: usize,
        shadows: Vec<Vec<u8>>,
        served: Vec<u32>,
    ) -> Self {
        let workspaces = shadows.into_iter().map(Workspace::new).collect();
        Self {
            output_id,
            fragment_offset,
            workspaces,
            waiting: Vec::new(),
            served,
            has_overflowed: false,
            scripts: ScriptFrames::default(),
        }
    }

    /// Looks at the ring's next record, head included. Returns whether it was a fragment of a
    /// stack, which is of no use to anyone else.
    pub(crate) fn accept(&mut self, record: &[u8]) -> bool {
        let word =
            |index: usize| Some(u64::from_le_bytes(*record.get(8 * index..)?.first_chunk()?));
        let kind = Head::of(record).map(|head| head.kind);
        if kind == Some(abi::PERF_RECORD_LOST) {
            self.waiting.clear();
            self.scripts.clear();
            self.has_overflowed = true;
        }
        if kind != Some(abi::PERF_RECORD_SAMPLE) || word(1) != Some(self.output_id) {
            return false;
        }
        let fragment = record.get(self.fragment_offset..).and_then(Fragment::parse);
        if let (Some((fragment, fresh)), Some(task)) = (fragment, word(2)) {
            self.add(&fragment, fresh, (task >> 32) as u32);
        }
        true
    }

    /// Gives `sample` the stack that was copied for it, if one was. Gives `false` if that stack did
    /// not fit in the ring.
    pub(crate) fn complete(&mut self, sample: &mut Sample) -> bool {
        self.scripts.complete(sample, sample.register(STACK_POINTER));
        if !self.served.contains(&sample.event) {
            return true;
        }
        let (tid, stack_pointer) = (sample.tid, sample.register(STACK_POINTER));
        let is_its_own =
            |stack: &Stack| stack.tid == tid && Some(stack.stack_pointer) == stack_pointer;
        if let Some(index) = self.waiting.iter().rposition(is_its_own) {
            let stack = self.waiting.remove(index);
            (sample.stack, sample.stack_full) = (stack.regions, stack.is_full);
            return true;
        }
        !std::mem::take(&mut self.has_overflowed) || stack_pointer.is_none()
    }

    fn add(&mut self, fragment: &Fragment, fresh: &[u8], tid: u32) {
        if self.scripts.accept(fragment, fresh, tid) {
            return;
        }
        let Some(workspace) = self.workspaces.get_mut(fragment.workspace as usize) else { return };
        workspace.add(fragment, fresh);
        if fragment.flags & Fragment::LAST != 0 {
            self.has_overflowed = false;
            if self.waiting.len() == MOST_WAITING {
                self.waiting.remove(0);
            }
            let regions = std::mem::take(&mut workspace.stack).into_regions();
            let is_full = fragment.flags & Fragment::FULL != 0;
            self.waiting.push(Stack {
                tid,
                stack_pointer: fragment.stack_pointer,
                regions,
                is_full,
            });
        }
    }
}

/// The reader's side of one of the program's workspaces.
struct Workspace {
    shadow: Vec<u8>,
    stack: PartialStack,
}

impl Workspace {
    fn new(shadow: Vec<u8>) -> Self {
        Self { shadow, stack: PartialStack::default() }
    }

    fn add(&mut self, fragment: &Fragment, fresh: &[u8]) {
        if fragment.flags & Fragment::FIRST != 0 {
            self.stack = PartialStack::default();
        }
        let wanted = fragment.low..fragment.high;
        let mask = self.shadow.len() - 1;
        let slot = |address: u64| address.wrapping_add(fragment.bias.into()) as usize & mask;
        let (mut address, mut same) = (fragment.address, fragment.same as usize);
        while same > 0 {
            let known = &self.shadow[slot(address)..];
            let known = &known[..known.len().min(same)];
            self.stack.append(address, known, &wanted);
            (address, same) = (address.wrapping_add(known.len() as u64), same - known.len());
        }
        self.stack.append(address, fresh, &wanted);
        self.shadow[slot(address)..][..fresh.len()].copy_from_slice(fresh);
    }
}

/// The stack that is being put together.
#[derive(Default)]
struct PartialStack {
    bytes: Vec<u8>,
    /// The addresses of `bytes`, in the same order.
    spans: Vec<Range<u64>>,
    /// The program's latest range, and the parts of it that no earlier range covers.
    current: Range<u64>,
    uncovered: Vec<Range<u64>>,
    earlier: Vec<Range<u64>>,
}

impl PartialStack {
    /// Adds the part of `bytes` that lies in the range `wanted`. An alternate stack may be an array
    /// on the thread's own, and fibers lie side by side, so what an earlier range covers is left out.
    fn append(&mut self, address: u64, bytes: &[u8], wanted: &Range<u64>) {
        if self.current != *wanted {
            self.begin(wanted.clone());
        }
        if self.earlier.is_empty() {
            return self.append_within(address, bytes, wanted.clone());
        }
        for index in 0..self.uncovered.len() {
            self.append_within(address, bytes, self.uncovered[index].clone());
        }
    }

    fn begin(&mut self, range: Range<u64>) {
        let previous = std::mem::replace(&mut self.current, range);
        if previous.is_empty() {
            return;
        }
        let index = self.earlier.partition_point(|it| it.start < previous.start);
        self.earlier.insert(index, previous);
        self.uncovered.clear();
        let Range { mut start, end } = self.current;
        for covered in self.earlier.iter().chain([&(end..end)]) {
            self.uncovered.extend(Some(start..covered.start.min(end)).filter(|it| !it.is_empty()));
            start = start.max(covered.end);
        }
    }

    fn append_within(&mut self, address: u64, bytes: &[u8], wanted: Range<u64>) {
        let start = address.max(wanted.start);
        let end = address.saturating_add(bytes.len() as u64).min(wanted.end);
        if start >= end {
            return;
        }
        self.bytes.reserve(((wanted.end - start) as usize).min(limits::STACK_BYTES));
        self.bytes.extend_from_slice(&bytes[(start - address) as usize..(end - address) as usize]);
        match self.spans.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => self.spans.push(start..end),
        }
    }

    fn into_regions(mut self) -> Vec<Region> {
        trim(&mut self.bytes);
        let mut rest = Bytes::from(self.bytes);
        let region = |span: &Range<u64>| Region {
            address: span.start,
            bytes: rest.split_to((span.end - span.start) as usize),
        };
        self.spans.iter().map(region).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: u32 = Fragment::FIRST;
    const LAST: u32 = Fragment::LAST;

    fn reassembler() -> Reassembler {
        Reassembler::new(0, 0, vec![vec![0; 16]; 2], vec![0])
    }

    fn fragment(flags: u32, address: u64, same: u32, wanted: Range<u64>) -> Fragment {
        let (low, high) = (wanted.start, wanted.end);
        Fragment { flags, address, same, low, high, ..Fragment::default() }
    }

    fn stack_of(reassembler: &mut Reassembler, tid: u32) -> Vec<(u64, Vec<u8>)> {
        let mut sample = Sample {
            tid,
            register_mask: 1 << STACK_POINTER,
            registers: vec![0],
            ..Sample::default()
        };
        reassembler.complete(&mut sample);
        sample.stack.into_iter().map(|region| (region.address, region.bytes.into())).collect()
    }

    #[test]
    fn unchanged_memory_comes_from_the_shadow_even_of_an_abandoned_stack() {
        let mut reassembler = reassembler();
        reassembler.add(&fragment(FIRST, 12, 0, 12..40), b"abcd", 1);
        reassembler.add(&fragment(0, 16, 0, 12..40), b"efgh", 1);
        reassembler.add(&fragment(FIRST | LAST, 28, 8, 29..38), b"ijkl", 2);
        assert_eq!(stack_of(&mut reassembler, 1), []);
        assert_eq!(stack_of(&mut reassembler, 2), [(29, b"bcdefghij".into())]);
    }

    #[test]
    fn a_range_inside_the_next_is_not_repeated() {
        let mut reassembler = reassembler();
        reassembler.add(&fragment(FIRST, 4, 0, 4..6), b"ef", 1);
        reassembler.add(&fragment(LAST, 0, 0, 0..8), b"abcdefgh", 1);
        let expected = [(4, b"ef".into()), (0, b"abcd".into()), (6, b"gh".into())];
        assert_eq!(stack_of(&mut reassembler, 1), expected);
    }

    #[test]
    fn interleaved_workspaces_stay_apart_and_each_stack_is_given_once() {
        let mut reassembler = reassembler();
        let probe = |fragment| Fragment { workspace: 1, ..fragment };
        reassembler.add(&probe(fragment(FIRST, 0, 0, 0..4)), b"ab", 1);
        reassembler.add(&fragment(FIRST | LAST, 0, 0, 0..2), b"xy", 2);
        reassembler.add(&probe(fragment(LAST, 2, 0, 0..4)), b"cd", 1);
        assert_eq!(stack_of(&mut reassembler, 2), [(0, b"xy".into())]);
        assert_eq!(stack_of(&mut reassembler, 1), [(0, b"abcd".into())]);
        assert_eq!(stack_of(&mut reassembler, 1), []);
    }

    #[test]
    fn a_stack_whose_sample_was_lost_goes_to_no_other() {
        let mut reassembler = reassembler();
        reassembler.add(&fragment(FIRST | LAST, 0, 0, 0..2), b"ab", 1);
        assert!(!reassembler.accept(&u64::from(abi::PERF_RECORD_LOST).to_le_bytes()));
        assert_eq!(stack_of(&mut reassembler, 1), []);
    }
}
