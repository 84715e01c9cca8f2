//! Knows which threads have the events: those that they were opened for, and all that these start.
//!
//! `/proc` cannot tell, since a daemon's parent is gone before anyone looks. So one more inherited
//! event reports each fork. A thread that got the events twice would be counted twice.

use std::io;

use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::tasks::Stat;
use super::{Subject, cpus};
use crate::privilege::dummy;
use crate::sys::perf::EventFd;
use crate::sys::ring::Ring;

/// Room for 500 short lives on each CPU between two looks.
const RING_BYTES: usize = 32 << 10;

pub(super) struct Forks {
    /// For each CPU, the event that owns its ring.
    rings: Vec<(u32, EventFd, Ring)>,
    inherits: bool,
    /// Each thread that was added, with an event for each CPU.
    followed: Vec<(u32, Vec<EventFd>)>,
    threads: FxHashSet<u32>,
}

impl Forks {
    /// `inherits` says whether new threads and children get the events at all.
    pub(super) fn new(inherits: bool) -> io::Result<Self> {
        let ring = |cpu| {
            let owner = EventFd::open(&dummy(), &Subject::Thread(0), Some(cpu), None)?;
            let ring = Ring::map(&owner, RING_BYTES.max(rustix::param::page_size()))?;
            Ok((cpu, owner, ring))
        };
        let rings = cpus::present()?.into_iter().map(ring).collect::<io::Result<_>>()?;
        Ok(Self { rings, inherits, followed: Vec::new(), threads: FxHashSet::default() })
    }

    /// Says that the events have been opened for `tid`.
    pub(super) fn add(&mut self, tid: u32) -> io::Result<()> {
        let mut attr = dummy();
        attr.set_inherit(self.inherits.into());
        attr.set_task(self.inherits.into());
        let (subject, mut events) = (Subject::Thread(tid), Vec::new());
        self.threads.insert(tid);
        for (cpu, owner, _) in &self.rings {
            match EventFd::open(&attr, &subject, Some(*cpu), None) {
                Ok(event) => events.push(event.redirect_to(owner).map(|()| event)?),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        self.followed.push((tid, events));
        Ok(())
    }

    /// Whether `tid` has the events, as far as the last [`Forks::drain`] knew.
    pub(super) fn contains(&self, tid: u32) -> bool {
        self.threads.contains(&tid)
    }

    /// The kernel reports a fork before the new thread first runs.
    pub(super) fn drain(&mut self) {
        for (_, _, ring) in &mut self.rings {
            ring.drain(|head, record| {
                // After the head come the new process, its parent, and the new thread.
                let tid = record.as_chunks().0.get(4).map(|word| u32::from_ne_bytes(*word));
                self.threads.extend(tid.filter(|_| head.kind == abi::PERF_RECORD_FORK));
            });
        }
    }

    /// Forgets the threads that have gone. Gives the added ones that have left no descendant.
    pub(super) fn take_ended(&mut self) -> Vec<u32> {
        self.threads.retain(|&tid| Stat::of(tid).is_some());
        let has_ended = |event: &EventFd| {
            let mut fds = [PollFd::new(event, PollFlags::empty())];
            poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
        };
        let ended = self.followed.extract_if(.., |(_, events)| events.iter().all(has_ended));
        ended.map(|(tid, _)| tid).collect()
    }
}
