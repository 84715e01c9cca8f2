//! The threads that empty the rings. They wait for nothing but the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::{Backlog, Carries, Message, Tap};
use crate::keeper::Catcher;
use crate::record::Clock;

const CPUS_PER_THREAD: usize = 16;
/// All rings are drained at least this often, which is how late a live view can be.
const ROUND: Duration = Duration::from_millis(200);
/// How soon a full queue is looked at again.
const RETRY: Duration = Duration::from_millis(10);
/// The kernel stamps a record and writes it without yielding the CPU, so only a hypervisor can
/// put more than this between the two.
const WRITE_DELAY_NS: u64 = 20_000_000;
/// A drain that waits its turn behind the target loses records.
const NICENESS: i32 = -15;

/// The running threads. Dropping them drains every ring one last time.
pub(crate) struct Drains(Vec<Handle>);

struct Handle {
    taps: Sender<Tap>,
    bell: Arc<OwnedFd>,
    thread: JoinHandle<()>,
}

struct Drain {
    taps: Vec<Tap>,
    new_taps: Receiver<Tap>,
    bell: Arc<OwnedFd>,
    clock: Clock,
    backlog: Arc<Backlog>,
    catcher: Catcher,
    scribe: Sender<Message>,
}

impl Drains {
    pub(crate) fn start(
        cpus: usize,
        clock: Clock,
        backlog: &Arc<Backlog>,
        catcher: &Catcher,
        scribe: &Sender<Message>,
    ) -> io::Result<Self> {
        let mut drains = Self(Vec::new());
        for _ in 0..cpus.div_ceil(CPUS_PER_THREAD).max(1) {
            let (taps, new_taps) = crossbeam_channel::unbounded();
            let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
            let drain = Drain {
                taps: Vec::new(),
                new_taps,
                bell: Arc::clone(&bell),
                clock,
                backlog: Arc::clone(backlog),
                catcher: catcher.clone(),
                scribe: scribe.clone(),
            };
            let thread = std::thread::Builder::new().name("drain".into()).spawn(|| drain.run())?;
            drains.0.push(Handle { taps, bell, thread });
        }
        Ok(drains)
    }

    #[cfg(test)]
    pub(super) fn threads(&self) -> usize {
        self.0.len()
    }

    /// Starts draining a ring, in place of the same CPU's earlier one.
    pub(crate) fn add(&self, tap: Tap) {
        // Neighbours go to different threads, since load often sits on a range of CPUs.
        let handle = &self.0[tap.cpu as usize % self.0.len()];
        if handle.taps.send(tap).is_ok() {
            ring_bell(&handle.bell);
        }
    }
}

fn ring_bell(bell: &OwnedFd) {
    // Unheard, it delays the thread by one round.
    let _ = rustix::io::write(bell, &1u64.to_ne_bytes());
}

impl Drop for Drains {
    fn drop(&mut self) {
        for Handle { taps, bell, thread } in self.0.drain(..) {
            drop(taps);
            ring_bell(&bell);
            // A panic has printed its own message.
            let _ = thread.join();
        }
    }
}

impl Drain {
    fn run(mut self) {
        // Without the privilege, the thread keeps the priority that it has.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
        let mut next_round = Instant::now() + ROUND;
        while self.take_new_taps() {
            let rung = self.wait(next_round);
            let is_due = Instant::now() >= next_round;
            if is_due || rung.iter().any(|&tap| self.taps[tap].carries == Carries::Samples) {
                let is_whole = self.drain(0..self.taps.len(), false);
                next_round = Instant::now() + if is_whole { ROUND } else { RETRY };
                self.nudge_scribe();
            } else {
                self.drain(rung, false);
            }
        }
        self.drain(0..self.taps.len(), true);
    }

    /// One that is held up needs no more nudges, and one that has gone ends the recording.
    fn nudge_scribe(&self) {
        if self.scribe.is_empty() {
            let _ = self.scribe.send(Message::Round);
        }
    }

    /// Gives `false` once the recording is over.
    fn take_new_taps(&mut self) -> bool {
        loop {
            let tap = match self.new_taps.try_recv() {
                Ok(tap) => tap,
                Err(error) => return error == TryRecvError::Empty,
            };
            let is_same = |old: &Tap| (old.cpu, old.carries) == (tap.cpu, tap.carries);
            if let Some(old) = self.taps.iter().position(is_same) {
                self.drain([old], true);
                self.taps.remove(old);
            }
            self.taps.push(tap);
        }
    }

    /// The taps that ask for draining by `deadline`.
    fn wait(&self, deadline: Instant) -> Vec<usize> {
        let bells = self.taps.iter().map(|tap| &tap.bell).chain([&*self.bell]);
        let mut fds: Vec<PollFd<'_>> = bells.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = deadline.saturating_duration_since(Instant::now()).try_into().ok();
        // A signal ends the wait early, which does no harm.
        let _ = poll(&mut fds, timeout.as_ref());
        let has_rung = |index: &usize| fds[*index].revents().contains(PollFlags::IN);
        if has_rung(&self.taps.len()) {
            let _ = rustix::io::read(&*self.bell, &mut [0; 8]);
        }
        (0..self.taps.len()).filter(has_rung).collect()
    }

    /// Gives `false` if a full queue left records in a ring.
    fn drain(&mut self, taps: impl IntoIterator<Item = usize>, last: bool) -> bool {
        let horizon_ns = self.clock.now_ns().saturating_sub(WRITE_DELAY_NS);
        let mut is_whole = true;
        for tap in taps {
            is_whole &= self.taps[tap].drain(horizon_ns, &self.backlog, &self.catcher, last);
        }
        is_whole
    }
}
