//! The event names that mean the same on every machine: hardware, cache and software events.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};
use perfpipe_formats::Event;

/// Each event's spellings, at the index that is its `config`.
type Spellings = &'static [&'static [&'static str]];

const HARDWARE: Spellings = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

const SOFTWARE: Spellings = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

const CACHES: Spellings = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: Spellings = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: Spellings = &[&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// An event that the kernel maps to each processor's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generic {
    pub(crate) type_: u32,
    pub(crate) config: u64,
}

impl Generic {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let whole = |type_, table| {
            prefix(table, name, str::is_empty).map(|(config, _)| Self { type_, config })
        };
        whole(PERF_TYPE_HARDWARE, HARDWARE)
            .or_else(|| whole(PERF_TYPE_SOFTWARE, SOFTWARE))
            .or_else(|| cache_event(name))
    }

    pub(super) fn is_software(self) -> bool {
        self.type_ == PERF_TYPE_SOFTWARE
    }

    pub(super) fn kind(self) -> &'static str {
        match self.type_ {
            PERF_TYPE_HARDWARE => "hardware",
            PERF_TYPE_HW_CACHE => "cache",
            _ => "software",
        }
    }

    pub(crate) fn unit(self) -> &'static str {
        match (self.type_, self.config) {
            (PERF_TYPE_SOFTWARE, 0 | 1) => Event::NANOSECONDS,
            (PERF_TYPE_HARDWARE, 0 | 9) => Event::CYCLES,
            _ => Event::EVENTS,
        }
    }
}

/// Every event's usual name, with its other spellings.
pub(super) fn all() -> Vec<(String, &'static [&'static str])> {
    let plain = HARDWARE.iter().chain(SOFTWARE).map(|names| (names[0].to_owned(), &names[1..]));
    let mut all: Vec<_> = plain.collect();
    for cache in CACHES.iter().map(|names| names[0]) {
        for operation in OPERATIONS {
            all.push((format!("{cache}-{}", operation[1]), &[]));
            all.push((format!("{cache}-{}-misses", operation[0]), &[]));
        }
    }
    all
}

/// `CACHE[-OPERATION][-RESULT]`; without them, loads and all accesses.
fn cache_event(name: &str) -> Option<Generic> {
    fn part(table: Spellings, text: &str) -> Option<(u64, &str)> {
        let (index, rest) = prefix(table, text, |rest| rest.is_empty() || rest.starts_with('-'))?;
        Some((index, rest.strip_prefix('-').unwrap_or(rest)))
    }
    let (cache, rest) = part(CACHES, name)?;
    let (operation, rest) = part(OPERATIONS, rest).unwrap_or((0, rest));
    let (result, rest) = part(RESULTS, rest).unwrap_or((0, rest));
    let config = cache | operation << 8 | result << 16;
    rest.is_empty().then_some(Generic { type_: PERF_TYPE_HW_CACHE, config })
}

/// The index of the entry that starts `text`, in any case, and leaves a rest that `fits`.
fn prefix(table: Spellings, text: &str, fits: fn(&str) -> bool) -> Option<(u64, &str)> {
    let rest = |spelling: &&str| {
        let (start, rest) = text.split_at_checked(spelling.len())?;
        (start.eq_ignore_ascii_case(spelling) && fits(rest)).then_some(rest)
    };
    (0..).zip(table).find_map(|(index, names)| Some((index, names.iter().find_map(rest)?)))
}
