//! The threads that empty the rings. They wait for nothing but the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::{Backlog, CPUS_PER_THREAD, Message, RingKind, RingReader, WRITE_DELAY_NS};
use crate::Clock;
use crate::embed::Prefetcher;

/// All rings are drained at least this often, which is how late a live view can be.
const ROUND: Duration = Duration::from_millis(200);
/// How soon a full queue is looked at again, and the shortest round in a hurry.
const RETRY: Duration = Duration::from_millis(10);
/// Each round wakes two threads, and has every running function of a virtual machine checked again.
/// So in a hurry, a round still lasts for some periods of a slow clock.
const PERIODS_IN_HURRIED_ROUND: u64 = 5;
const LONGEST_HURRIED_ROUND: Duration = Duration::from_millis(50);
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
    new_readers: Receiver<RingReader>,
    wakeup_fd: Arc<OwnedFd>,
    clock: Clock,
    hurried_round: Duration,
    backlog: Arc<Backlog>,
    prefetcher: Prefetcher,
    writer: Sender<Message>,
}

impl Drains {
    /// `period_ns` is the shortest time between two samples of one CPU, or 0.
    pub(crate) fn start(
        cpus: usize,
        (clock, period_ns): (Clock, u64),
        backlog: &Arc<Backlog>,
        prefetcher: &Prefetcher,
        writer: &Sender<Message>,
    ) -> io::Result<Self> {
        let mut drains = Self(Vec::new());
        let periods = Duration::from_nanos(period_ns.saturating_mul(PERIODS_IN_HURRIED_ROUND));
        for _ in 0..cpus.div_ceil(CPUS_PER_THREAD).max(1) {
            let (readers, new_readers) = crossbeam_channel::unbounded();
            let wakeup_fd = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
            let drain = Drain {
                readers: Vec::new(),
                new_readers,
                wakeup_fd: Arc::clone(&wakeup_fd),
                clock,
                hurried_round: periods.clamp(RETRY, LONGEST_HURRIED_ROUND),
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

    /// Whether a thread has ended early, which only a panic makes it do.
    pub(crate) fn has_failed(&self) -> bool {
        self.0.iter().any(|handle| handle.thread.is_finished())
    }

    /// Drains every ring one last time. Gives `false` if a thread has panicked, and so left records
    /// in its rings.
    pub(crate) fn finish(&mut self) -> bool {
        let mut is_whole = true;
        for Handle { readers, wakeup_fd, thread } in self.0.drain(..) {
            drop(readers);
            wake(&wakeup_fd);
            // A panic has printed its own message.
            is_whole &= thread.join().is_ok();
        }
        is_whole
    }

    /// Starts draining a ring, in place of the same CPU's earlier one.
    pub(crate) fn add(&self, reader: RingReader) {
        // Neighbours go to different threads, since load often sits on a range of CPUs.
        let handle = &self.0[reader.cpu as usize % self.0.len()];
        if handle.readers.send(reader).is_ok() {
            wake(&handle.wakeup_fd);
        }
    }
}

fn wake(wakeup_fd: &OwnedFd) {
    // A failed write delays the thread by one round.
    let _ = rustix::io::write(wakeup_fd, &1u64.to_ne_bytes());
}

impl Drop for Drains {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Drain {
    fn run(mut self) {
        // Without the privilege, the thread keeps the priority that it has.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
        let mut next_round = Instant::now() + ROUND;
        while self.take_new_readers() {
            if self.prefetcher.is_hurried() {
                next_round = next_round.min(Instant::now() + self.hurried_round);
            }
            let ready = self.wait(next_round);
            let is_due = Instant::now() >= next_round;
            if is_due || ready.iter().any(|&reader| self.readers[reader].kind == RingKind::Samples)
            {
                let is_whole = self.drain(0..self.readers.len(), false);
                next_round = Instant::now() + if is_whole { ROUND } else { RETRY };
                self.wake_writer();
            } else {
                self.drain(ready, false);
            }
        }
        self.drain(0..self.readers.len(), true);
    }

    /// A writer thread with unread messages needs no other, and one that has gone ends the recording.
    fn wake_writer(&self) {
        if self.writer.is_empty() {
            let _ = self.writer.send(Message::Round);
        }
    }

    /// Gives `false` once the recording is over.
    fn take_new_readers(&mut self) -> bool {
        loop {
            let reader = match self.new_readers.try_recv() {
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
        let wakeup_fds =
            self.readers.iter().map(|reader| &reader.wakeup_fd).chain([&*self.wakeup_fd]);
        let mut fds: Vec<PollFd<'_>> =
            wakeup_fds.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = deadline.saturating_duration_since(Instant::now()).try_into().ok();
        // A signal ends the wait early, which does no harm.
        let _ = poll(&mut fds, timeout.as_ref());
        let is_ready = |index: &usize| fds[*index].revents().contains(PollFlags::IN);
        if is_ready(&self.readers.len()) {
            let _ = rustix::io::read(&*self.wakeup_fd, &mut [0; 8]);
        }
        (0..self.readers.len()).filter(is_ready).collect()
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
