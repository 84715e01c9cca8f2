//! The threads that match `--name` and `-u` but exit before they are found, as the kernel reports
//! them. They have no samples, but their time must be in the profile.

use std::os::fd::OwnedFd;

use super::records::MissedThread;
use super::{Builder, Programs};
use crate::target::Query;

/// Threads that may wait to be reaped, and to be read.
const MOST_THREADS: u32 = 8192;
/// As in `collector/bpf/missed.bpf.c`.
const MOST_USERS: usize = 16;

/// The reports come until this is dropped.
pub(crate) struct Missed {
    _links: [OwnedFd; 2],
}

impl Missed {
    pub(crate) fn configure(builder: &mut Builder) {
        builder.map("exiting").set_max_entries(MOST_THREADS);
        builder.map("missed").set_max_entries(MOST_THREADS);
    }

    /// `None` if the query is too long for the kernel's copy of it, or the programs are refused.
    pub(crate) fn new(programs: &Programs, query: &Query) -> Option<Self> {
        programs.map("query").set(0, &encoded(query)?).ok()?;
        let attach =
            |name, tracepoint| programs.load(name).ok()?.attach_to_tracepoint(tracepoint).ok();
        let report = attach("report_missed", c"sched_process_free")?;
        Some(Self { _links: [attach("note_exit", c"sched_process_exit")?, report] })
    }

    pub(crate) fn take(&self, programs: &Programs) -> Vec<MissedThread> {
        let pop = || MissedThread::parse(&programs.map("missed").pop().ok()?);
        std::iter::from_fn(pop).take(MOST_THREADS as usize).collect()
    }
}

/// `struct query`. Each pattern has a first state, and then one for each byte or `?` that it has
/// matched so far. A `*` makes the state before it loop.
fn encoded(query: &Query) -> Option<Vec<u8>> {
    let (mut entered_by, [mut first, mut looping, mut last]) = ([0u64; 256], [0u64; 3]);
    let mut states = (0..u64::BITS).map(|state| 1 << state);
    for pattern in query.kernel_patterns() {
        let mut state = states.next()?;
        first |= state;
        for &byte in pattern {
            if byte == b'*' {
                looping |= state;
                continue;
            }
            state = states.next()?;
            let bytes = if byte == b'?' { 0..=255 } else { byte.into()..=byte.into() };
            entered_by[bytes].iter_mut().for_each(|entered| *entered |= state);
        }
        last |= state;
    }
    let mut users = [0; MOST_USERS];
    users.get_mut(..query.users.len())?.copy_from_slice(&query.users);
    let names = entered_by.into_iter().chain([first, looping, last]).flat_map(u64::to_ne_bytes);
    let users = users.into_iter().flat_map(u32::to_ne_bytes);
    Some(names.chain(users).chain((query.users.len() as u64).to_ne_bytes()).collect())
}
