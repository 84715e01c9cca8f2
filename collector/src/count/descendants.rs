//! Tells apart the counts of a command's threads and children.
//!
//! An inherited counter reads only their sum. With `inherit_stat`, the kernel also writes each
//! task's own reading to a ring as it exits, and what remains of the sum is the first thread's.

use std::collections::{BTreeMap, HashMap};
use std::io;

use perf_event_open_sys::bindings as abi;
use perfpipe_formats::kernel::{Layout, Parser};
use perfpipe_formats::raw::Record;

use super::measurement::{Part, Reading};
use super::open_counter::OpenCounter;
use crate::privilege::dummy;
use crate::sys::perf::{EventFd, attr_bytes};
use crate::sys::ring::Ring;
use crate::target::Subject;

/// Room for 800 exits between two looks.
const RING_BYTES: usize = 32 << 10;

pub(super) struct Descendants {
    first_thread: u32,
    /// With the index of its counter. The kernel serialises exits only within one counter, so each
    /// has a ring of its own.
    exits: Vec<(usize, Ring)>,
    /// Forks and renamings, one ring for each CPU.
    tasks: Vec<Ring>,
    parser: Parser,
    /// With their times.
    changes: Vec<(u64, Record)>,
    /// For each exit: the counter, the thread and its reading.
    readings: Vec<(usize, u32, Reading)>,
    /// An event that is not inherited keeps the kernel from swapping the first thread's counters
    /// with a child's, which it would pair up in the wrong order.
    _anchor: EventFd,
}

impl Descendants {
    /// `open_counters` are open on `first_thread`, with a counter for each CPU.
    pub(super) fn follow(
        first_thread: u32,
        open_counters: &[OpenCounter],
        cpus: &[u32],
    ) -> io::Result<Self> {
        let subject = Subject::Thread(first_thread);
        let ring_bytes = RING_BYTES.max(rustix::param::page_size());
        let mut exits = Vec::new();
        for (index, counter) in
            open_counters.iter().enumerate().filter(|(_, counter)| counter.part != Part::Whole)
        {
            for counter in &counter.fds {
                exits.push((index, Ring::map(&counter.fd, ring_bytes)?));
            }
        }
        let mut attr = dummy();
        attr.sample_type = abi::PERF_SAMPLE_TIME.into();
        attr.set_sample_id_all(1);
        attr.set_inherit(1);
        attr.set_comm(1);
        attr.set_task(1);
        // A mapping keeps its event open.
        let ring = |&cpu| Ring::map(EventFd::open(&attr, &subject, Some(cpu), None)?, ring_bytes);
        Ok(Self {
            first_thread,
            exits,
            tasks: cpus.iter().map(ring).collect::<io::Result<_>>()?,
            parser: Parser::new(vec![Layout::new(attr_bytes(&attr), None)]),
            changes: Vec::new(),
            readings: Vec::new(),
            _anchor: EventFd::open(&dummy(), &subject, None, None)?,
        })
    }

    pub(super) fn drain(&mut self) {
        for (counter, ring) in &mut self.exits {
            ring.drain(|head, record| {
                let words = record.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
                if let (abi::PERF_RECORD_READ, &[_, ids, count, enabled_ns, running_ns]) =
                    (head.kind, &words.collect::<Vec<_>>()[..])
                {
                    let reading = Reading { count, enabled_ns, running_ns };
                    self.readings.push((*counter, (ids >> 32) as u32, reading));
                }
            });
        }
        for ring in &mut self.tasks {
            ring.drain(|_, record| {
                let parsed = self.parser.parse(record).ok().flatten();
                self.changes.extend(parsed.map(|parsed| (parsed.time_ns, parsed.record)));
            });
        }
    }

    /// Splits each counter's reading in `totals` by thread. Also gives the number of threads that
    /// have no reading of their own, and so are in the first thread's.
    pub(super) fn split(&mut self, totals: &[Reading]) -> (Vec<(usize, Part, Reading)>, usize) {
        self.drain();
        let mut own = BTreeMap::<_, Reading>::new();
        for &(counter, tid, reading) in &self.readings {
            own.entry((counter, tid))
                .and_modify(|sum| *sum = sum.or_elsewhere(reading))
                .or_insert(reading);
        }
        let mut rests = totals.to_vec();
        for (&(counter, _), &reading) in &own {
            rests[counter] = rests[counter].since(reading);
        }
        let names = self.names();
        let first_counter = self.exits.first().map_or(0, |(counter, _)| *counter);
        let is_merged =
            |tid: &&u32| **tid != self.first_thread && !own.contains_key(&(first_counter, **tid));
        let merged = names.keys().filter(is_merged).count();
        let rests = rests
            .into_iter()
            .enumerate()
            .map(|(counter, rest)| ((counter, self.first_thread), rest));
        let part = |tid| Part::Thread(tid, names.get(&tid).cloned().unwrap_or_default());
        (
            own.into_iter()
                .chain(rests)
                .map(|((counter, tid), reading)| (counter, part(tid), reading))
                .collect(),
            merged,
        )
    }

    /// Each thread's last name.
    fn names(&mut self) -> HashMap<u32, String> {
        self.changes.sort_by_key(|(time_ns, _)| *time_ns);
        let mut names = HashMap::<u32, String>::new();
        for (_, change) in &self.changes {
            let (tid, name) = match change {
                Record::Comm(comm) => (comm.tid, String::from_utf8_lossy(&comm.name).into_owned()),
                Record::Fork(fork) => {
                    (fork.tid, names.get(&fork.parent_tid).cloned().unwrap_or_default())
                }
                _ => continue,
            };
            names.insert(tid, name);
        }
        names
    }
}
