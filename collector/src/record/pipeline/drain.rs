//! The threads that empty the rings. They wait for nothing but the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::{Backlog, Message, RingKind, RingReader};
use crate::Clock;
use crate::embed::Prefetcher;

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
    readers: Sender<RingReader>,
    wakeup_fd: Arc<OwnedFd>,
    thread: JoinHandle<()>,
}

struct Drain {
    readers: Vec<RingReader>,
    new_taps: Receiver<RingReader>,
    wakeup_fd: Arc<OwnedFd>,
    clock: Clock,
    backlog: Arc<Backlog>,
    prefetcher: Prefetcher,
    writer: Sender<Message>,
}

impl Drains {
    pub(crate) fn start(
        cpus: usize,
        clock: Clock,
        backlog: &Arc<Backlog>,
        prefetcher: &Prefetcher,
        writer: &Sender<Message>,
    ) -> io::Result<Self> {
        let mut drains = Self(Vec::new());
        for _ in 0..cpus.div_ceil(CPUS_PER_THREAD).max(1) {
            let (readers, new_taps) = crossbeam_channel::unbounded();
            let wakeup_fd = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
            let drain = Drain {
                readers: Vec::new(),
                new_taps,
                wakeup_fd: Arc::clone(&wakeup_fd),
                clock,
                backlog: Arc::clone(backlog),
                prefetcher: prefetcher.clone(),
                writer: writer.clone(),
            };
            let thread = std::thread::Builder::new().name("drain".into()).spawn(|| drain.run())?;
            drains.0.push(Handle { readers, wakeup_fd, thread });
        }
        Ok(drains)
    }

    #[cfg(test)]
    pub(super) fn threads(&self) -> usize {
        self.0.len()
    }

    /// Starts draining a ring, in place of the same CPU's earlier one.
    pub(crate) fn add(&self, reader: RingReader) {
        // Neighbours go to different threads, since load often sits on a range of CPUs.
        let handle = &self.0[reader.cpu as usize % self.0.len()];
        if handle.readers.send(reader).is_ok() {
            ring_bell(&handle.wakeup_fd);
        }
    }
}

fn ring_bell(wakeup_fd: &OwnedFd) {
    // Unheard, it delays the thread by one round.
    let _ = rustix::io::write(wakeup_fd, &1u64.to_ne_bytes());
}

impl Drop for Drains {
    fn drop(&mut self) {
        for Handle { readers, wakeup_fd, thread } in self.0.drain(..) {
            drop(readers);
            ring_bell(&wakeup_fd);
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
            if is_due || rung.iter().any(|&reader| self.readers[reader].kind == RingKind::Samples) {
                let is_whole = self.drain(0..self.readers.len(), false);
                next_round = Instant::now() + if is_whole { ROUND } else { RETRY };
                self.nudge_scribe();
            } else {
                self.drain(rung, false);
            }
        }
        self.drain(0..self.readers.len(), true);
    }

    /// One that is held up needs no more nudges, and one that has gone ends the recording.
    fn nudge_scribe(&self) {
        if self.writer.is_empty() {
            let _ = self.writer.send(Message::Round);
        }
    }

    /// Gives `false` once the recording is over.
    fn take_new_taps(&mut self) -> bool {
        loop {
            let reader = match self.new_taps.try_recv() {
                Ok(reader) => reader,
                Err(error) => return error == TryRecvError::Empty,
            };
            let is_same = |old: &RingReader| (old.cpu, old.kind) == (reader.cpu, reader.kind);
            if let Some(old) = self.readers.iter().position(is_same) {
                self.drain([old], true);
                self.readers.remove(old);
            }
            self.readers.push(reader);
        }
    }

    /// The ring readers that ask for draining by `deadline`.
    fn wait(&self, deadline: Instant) -> Vec<usize> {
        let bells = self.readers.iter().map(|reader| &reader.wakeup_fd).chain([&*self.wakeup_fd]);
        let mut fds: Vec<PollFd<'_>> = bells.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = deadline.saturating_duration_since(Instant::now()).try_into().ok();
        // A signal ends the wait early, which does no harm.
        let _ = poll(&mut fds, timeout.as_ref());
        let has_rung = |index: &usize| fds[*index].revents().contains(PollFlags::IN);
        if has_rung(&self.readers.len()) {
            let _ = rustix::io::read(&*self.wakeup_fd, &mut [0; 8]);
        }
        (0..self.readers.len()).filter(has_rung).collect()
    }

    /// Gives `false` if a full queue left records in a ring.
    fn drain(&mut self, readers: impl IntoIterator<Item = usize>, last: bool) -> bool {
        let horizon_ns = self.clock.now_ns().saturating_sub(WRITE_DELAY_NS);
        let mut is_whole = true;
        for reader in readers {
            is_whole &=
                self.readers[reader].drain(horizon_ns, &self.backlog, &self.prefetcher, last);
        }
        is_whole
    }
}
