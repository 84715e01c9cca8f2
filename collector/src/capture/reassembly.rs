//! Puts the fragments in one CPU's ring together into stacks and script frames.

use std::ops::Range;

use bytes::Bytes;
use perf_event_open_sys::bindings as abi;
use perfpipe_formats::kernel::Head;
use perfpipe_formats::raw::{Region, Sample};
use perfpipe_formats::{EventKind, limits};

use super::copies::{Content, Copied, Copies, STACK_POINTER, Wanted};
use crate::bpf::records::Fragment;
use crate::runtimes::{Object, Objects};
use crate::trim::trim;

/// Where the programs' copies go.
pub(crate) struct Recipients {
    /// By index, each event's kind and what its samples are to get.
    pub(crate) events: Vec<(EventKind, Wanted)>,
    pub(crate) objects: Objects,
}

/// What a ring's record was.
pub(crate) enum Accepted {
    /// None of the programs'.
    No,
    /// A fragment, which is of no use to anyone else.
    Fragment,
    /// The end of a probe's copy, whose sample may be in any ring.
    Copied(Copied),
}

/// Follows one ring. It must see every record, in order, since it mirrors the program's shadows.
pub(crate) struct Reassembler {
    output_id: u64,
    /// Where the fragment starts in one of the BPF output event's samples.
    fragment_offset: usize,
    workspaces: Vec<Workspace>,
    recipients: Recipients,
    /// The copies for counters.
    copies: Copies,
    /// The ring has dropped records since the last whole stack, and since the last script frames.
    has_lost_stack: bool,
    has_lost_script: bool,
}

impl Reassembler {
    /// `shadows` has what each of the CPU's workspaces holds now.
    pub(super) fn new(
        output_id: u64,
        fragment_offset: usize,
        shadows: Vec<Vec<u8>>,
        recipients: Recipients,
    ) -> Self {
        Self {
            output_id,
            fragment_offset,
            workspaces: shadows.into_iter().map(Workspace::new).collect(),
            recipients,
            copies: Copies::default(),
            has_lost_stack: false,
            has_lost_script: false,
        }
    }

    /// Looks at the ring's next record, head included.
    pub(crate) fn accept(&mut self, record: &[u8]) -> Accepted {
        let word =
            |index: usize| Some(u64::from_le_bytes(*record.get(8 * index..)?.first_chunk()?));
        let kind = Head::of(record).map(|head| head.kind);
        if kind == Some(abi::PERF_RECORD_LOST) {
            self.copies = Copies::default();
            (self.has_lost_stack, self.has_lost_script) = (true, true);
        }
        if kind != Some(abi::PERF_RECORD_SAMPLE) || word(1) != Some(self.output_id) {
            return Accepted::No;
        }
        let fragment = record.get(self.fragment_offset..).and_then(Fragment::parse);
        let (Some((fragment, fresh)), Some(task), Some(time_ns)) = (fragment, word(2), word(3))
        else {
            return Accepted::Fragment;
        };
        self.add(&fragment, fresh, (task >> 32) as u32, time_ns)
    }

    /// Gives a counter's `sample` its copies, and says which copies a probe's sample is still to
    /// get. Gives `None` if the stack did not fit in the ring.
    pub(crate) fn complete(&mut self, sample: &mut Sample) -> Option<Wanted> {
        let Some(&(kind, mut wanted)) = self.recipients.events.get(sample.event as usize) else {
            return Some(Wanted::default());
        };
        let mut lacks_stack = wanted.stack;
        if matches!(kind, EventKind::Counter | EventKind::Breakpoint | EventKind::OffCpu) {
            lacks_stack &= !self.copies.complete(sample, std::mem::take(&mut wanted));
        }
        // The thread's frames from before a loss may be those of another hit.
        wanted.script &= !self.has_lost_script;
        let is_lost = lacks_stack && std::mem::take(&mut self.has_lost_stack);
        (!is_lost || sample.register(STACK_POINTER).is_none()).then_some(wanted)
    }

    fn add(&mut self, fragment: &Fragment, fresh: &[u8], tid: u32, time_ns: u64) -> Accepted {
        let Some(content) = self.content(fragment, fresh) else { return Accepted::Fragment };
        let copied = Copied { time_ns, tid, stack_pointer: fragment.stack_pointer, content };
        if fragment.is_probe != 0 {
            return Accepted::Copied(copied);
        }
        self.copies.add(copied);
        Accepted::Fragment
    }

    /// Takes in `fragment`, and gives what it completes.
    fn content(&mut self, fragment: &Fragment, fresh: &[u8]) -> Option<Content> {
        let &Fragment { low, high, address, flags, .. } = fragment;
        if flags == Fragment::OBJECT {
            let bytes = fresh.to_vec();
            self.recipients.objects.add(Object { id: address, replaces: low, number: high, bytes });
            return None;
        } else if flags == Fragment::SCRIPT {
            self.has_lost_script = false;
            let words = fresh.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
            return Some(Content::Script { words, end: high as i32 });
        }
        let workspace = self.workspaces.get_mut(fragment.workspace as usize)?;
        workspace.add(fragment, fresh);
        (flags & Fragment::LAST != 0).then(|| {
            self.has_lost_stack = false;
            let regions = std::mem::take(&mut workspace.stack).into_regions();
            Content::Stack { regions, is_full: flags & Fragment::FULL != 0 }
        })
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
        let events = vec![(EventKind::Counter, Wanted { stack: true, script: true })];
        let recipients = Recipients { events, objects: Objects::default() };
        Reassembler::new(0, 0, vec![vec![0; 16]; 2], recipients)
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
        reassembler.add(&fragment(FIRST, 12, 0, 12..40), b"abcd", 1, 0);
        reassembler.add(&fragment(0, 16, 0, 12..40), b"efgh", 1, 0);
        reassembler.add(&fragment(FIRST | LAST, 28, 8, 29..38), b"ijkl", 2, 0);
        assert_eq!(stack_of(&mut reassembler, 1), []);
        assert_eq!(stack_of(&mut reassembler, 2), [(29, b"bcdefghij".into())]);
    }

    #[test]
    fn a_range_inside_the_next_is_not_repeated() {
        let mut reassembler = reassembler();
        reassembler.add(&fragment(FIRST, 4, 0, 4..6), b"ef", 1, 0);
        reassembler.add(&fragment(LAST, 0, 0, 0..8), b"abcdefgh", 1, 0);
        let expected = [(4, b"ef".into()), (0, b"abcd".into()), (6, b"gh".into())];
        assert_eq!(stack_of(&mut reassembler, 1), expected);
    }

    #[test]
    fn interleaved_workspaces_stay_apart_and_each_stack_is_given_once() {
        let mut reassembler = reassembler();
        let probe = |fragment| Fragment { workspace: 1, ..fragment };
        reassembler.add(&probe(fragment(FIRST, 0, 0, 0..4)), b"ab", 1, 0);
        reassembler.add(&fragment(FIRST | LAST, 0, 0, 0..2), b"xy", 2, 0);
        reassembler.add(&probe(fragment(LAST, 2, 0, 0..4)), b"cd", 1, 0);
        assert_eq!(stack_of(&mut reassembler, 2), [(0, b"xy".into())]);
        assert_eq!(stack_of(&mut reassembler, 1), [(0, b"abcd".into())]);
        assert_eq!(stack_of(&mut reassembler, 1), []);
    }

    #[test]
    fn a_stack_whose_sample_was_lost_goes_to_no_other() {
        let mut reassembler = reassembler();
        reassembler.add(&fragment(FIRST | LAST, 0, 0, 0..2), b"ab", 1, 0);
        let lost = u64::from(abi::PERF_RECORD_LOST).to_le_bytes();
        assert!(matches!(reassembler.accept(&lost), Accepted::No));
        assert_eq!(stack_of(&mut reassembler, 1), []);
    }
}
