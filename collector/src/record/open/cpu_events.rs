//! The descriptors of one CPU, and what their counters say.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use perf_event_open_sys::bindings::perf_event_attr;
use perfpipe_formats::Lost;
use perfpipe_formats::kernel::{Layout, Parser};

use super::plan::is_clock;
use super::rings::OwnedRing;
use crate::events::ResolvedEvent;
use crate::record::pipeline::{LossSigns, QueueUpdate, RingKind, RingQueue, RingReader, channel};
use crate::sys::perf::EventFd;
use crate::sys::ring::Ring;

/// What a descriptor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    SideBand,
    Switches,
    /// Context switches that serve only to find gaps.
    GapSwitches,
    /// The user's event with this index.
    Event(u32),
    /// BPF writes stacks through it.
    Fragments,
    /// BPF writes wake-ups through it.
    Wakeups,
    /// Its samples are the stacks of wakers, and those that BPF takes for the off-CPU event.
    Wakers,
}

impl Purpose {
    fn ring(self) -> RingKind {
        match self {
            Self::SideBand => RingKind::SideBand,
            Self::Switches | Self::GapSwitches | Self::Wakeups => RingKind::Switches,
            Self::Event(_) | Self::Fragments | Self::Wakers => RingKind::Samples,
        }
    }

    /// Its index among the parser's layouts, which start with those of the `events`.
    fn layout(self, events: u32) -> Option<u32> {
        match self {
            Self::Event(event) => Some(event),
            Self::SideBand | Self::Switches | Self::GapSwitches => Some(events),
            Self::Wakeups => Some(events + 1),
            Self::Wakers => Some(events + 2),
            Self::Fragments => None,
        }
    }
}

/// What starts a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    /// [`CpuEvents::enable_from`].
    OnRequest,
    /// The command's `exec`.
    AtExec,
    /// [`OpenEvents::run_fast_clock`](super::OpenEvents::run_fast_clock).
    WhenFast,
    /// It runs from the outset, or whenever its leader does.
    Implied,
}

impl Start {
    pub(super) fn apply(self, attr: &mut perf_event_attr) {
        attr.set_disabled((self != Self::Implied).into());
        attr.set_enable_on_exec((self == Self::AtExec).into());
    }
}

pub(super) struct Descriptor {
    pub(super) fd: EventFd,
    pub(super) purpose: Purpose,
    pub(super) start: Start,
    /// How many events a read of it reports, if it reads as a group.
    pub(super) group_size: Option<usize>,
    /// It stops for good when its CPU goes offline, even if the target is threads.
    pub(super) is_on_whole_cpu: bool,
    /// The thread that it is for, if that joined the target during the recording.
    pub(super) late_thread: Option<u32>,
}

impl Descriptor {
    pub(super) fn new(fd: EventFd, purpose: Purpose, start: Start) -> Self {
        Self { fd, purpose, start, group_size: None, is_on_whole_cpu: false, late_thread: None }
    }

    pub(super) fn on_cpu(fd: EventFd, purpose: Purpose, start: Start) -> Self {
        Self { is_on_whole_cpu: true, ..Self::new(fd, purpose, start) }
    }
}

/// One descriptor's counter, or the sum of several.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) value: u64,
    pub(super) enabled_ns: u64,
    pub(super) running_ns: u64,
    /// In a sum, only what has not been reported as lost.
    pub(super) lost: u64,
}

fn read_count(fd: &EventFd, group_size: Option<usize>) -> Option<Count> {
    let words = fd.read(group_size.unwrap_or(1)).ok()?;
    let (value, lost) = if group_size.is_some() { (3, 5) } else { (0, 4) };
    Some(Count {
        value: *words.get(value)?,
        enabled_ns: *words.get(1)?,
        running_ns: *words.get(2)?,
        lost: words.get(lost).copied().unwrap_or(0),
    })
}

/// The event that owns a ring, and the way to tell the ring's queue of new descriptors.
struct RingOwner {
    kind: RingKind,
    fd: EventFd,
    /// Both are here until a drain takes them.
    ends: Option<(Ring, Receiver<QueueUpdate>)>,
    updates: Sender<QueueUpdate>,
}

/// All that is open on one CPU.
pub(super) struct CpuEvents {
    pub(super) cpu: u32,
    pub(super) descriptors: Vec<Descriptor>,
    rings: Vec<RingOwner>,
    /// How many events the header has, once the rings have been handed over.
    events: Option<u32>,
    signs: Arc<LossSigns>,
    /// For each descriptor, the loss that is in the stream already.
    reported_lost: Vec<u64>,
    /// By event, the counts of the descriptors that have been closed.
    closed: Vec<Count>,
    last_enabled_ns: u64,
}

impl CpuEvents {
    pub(super) fn new(cpu: u32, rings: Vec<OwnedRing>) -> Self {
        let owner = |OwnedRing { kind, owner, ring }| {
            let (updates, receiver) = crossbeam_channel::unbounded();
            RingOwner { kind, fd: owner, ends: Some((ring, receiver)), updates }
        };
        Self {
            cpu,
            descriptors: Vec::new(),
            rings: rings.into_iter().map(owner).collect(),
            events: None,
            signs: Arc::default(),
            reported_lost: Vec::new(),
            closed: Vec::new(),
            last_enabled_ns: 0,
        }
    }

    fn ring(&self, kind: RingKind) -> &RingOwner {
        self.rings.iter().find(|ring| ring.kind == kind).expect("each descriptor has its ring")
    }

    /// Sends the descriptor's records to its ring.
    pub(super) fn add(&mut self, descriptor: Descriptor) -> io::Result<&EventFd> {
        let kind = descriptor.purpose.ring();
        descriptor.fd.redirect_to(&self.ring(kind).fd)?;
        if let Some(layout) = self.events.and_then(|events| descriptor.purpose.layout(events)) {
            self.update_queue(kind, QueueUpdate::Id { id: descriptor.fd.id()?, layout });
        }
        self.descriptors.push(descriptor);
        self.reported_lost.push(0);
        Ok(&self.descriptors[self.descriptors.len() - 1].fd)
    }

    /// Tells a ring's queue how to read the records of a new descriptor.
    pub(super) fn update_queue(&self, kind: RingKind, update: QueueUpdate) {
        // Without a queue, the recording is about to end.
        let _ = self.ring(kind).updates.send(update);
    }

    /// Hands over the rings. See [`Opener::layouts`](super::opener::Opener::layouts).
    pub(super) fn connect(
        &mut self,
        layouts: Vec<Layout>,
        counts_lost: bool,
    ) -> io::Result<Vec<(RingReader, RingQueue)>> {
        let events = *self.events.insert(layouts.len() as u32 - 3);
        let mut parser = Parser::new(layouts);
        for descriptor in &self.descriptors {
            if let Some(layout) = descriptor.purpose.layout(events) {
                parser.add_id(descriptor.fd.id()?, layout);
            }
        }
        let parser = Arc::new(parser);
        let connect = |owner: &mut RingOwner| {
            let (ring, updates) = owner.ends.take().ok_or(io::ErrorKind::AlreadyExists)?;
            let wakeup_fd = owner.fd.as_fd().try_clone_to_owned()?;
            let (reader, mut queue) =
                channel(self.cpu, ring, wakeup_fd, owner.kind, &parser, &self.signs);
            (queue.passes_loss, queue.updates) = (!counts_lost, Some(updates));
            // The off-CPU event comes last.
            queue.wakers = Purpose::Wakers.layout(events).map(|layout| (layout, events - 1));
            Ok((reader, queue))
        };
        self.rings.iter_mut().map(connect).collect()
    }

    /// Starts the descriptors from the index `first` on.
    pub(super) fn enable_from(&self, first: usize) -> io::Result<()> {
        let waiting = self.descriptors[first..].iter().filter(|d| d.start == Start::OnRequest);
        waiting.map(|descriptor| &descriptor.fd).try_for_each(EventFd::enable)
    }

    pub(super) fn disable(&self) {
        for descriptor in self.descriptors.iter().filter(|d| d.start != Start::Implied) {
            // This fails only for an event that the kernel has stopped already.
            let _ = descriptor.fd.disable();
        }
    }

    /// Whether the clock of the latest event on the whole CPU, or else of a ring's owner, has
    /// advanced since the last call. The rings of a target of threads belong to this process.
    pub(super) fn clock_has_advanced(&mut self, cpu_wide: bool) -> bool {
        let latest = self.descriptors.iter().rfind(|it| it.is_on_whole_cpu && !cpu_wide);
        let count = match latest {
            Some(descriptor) => read_count(&descriptor.fd, descriptor.group_size),
            None if cpu_wide => read_count(&self.rings[0].fd, None),
            None => return false,
        };
        let enabled_ns = count.map_or(0, |count| count.enabled_ns);
        std::mem::replace(&mut self.last_enabled_ns, enabled_ns) != enabled_ns
    }

    /// The losses since the last call. Reading every counter is slow, so unless `thorough` it is
    /// done only after a ring has shown signs of loss.
    ///
    /// Recent kernels also count there the ticks that a clock's timer skips. Without such signs,
    /// that is all that a clock's count can be, and it is left for [`CpuEvents::counts`].
    pub(super) fn new_losses(&mut self, thorough: bool, events: &[ResolvedEvent]) -> Vec<Lost> {
        let signs = self.signs.take();
        let Some(in_queue) = signs.or(thorough.then_some(false)) else { return Vec::new() };
        let mut losses: Vec<Lost> = Vec::new();
        for (descriptor, reported) in self.descriptors.iter().zip(&mut self.reported_lost) {
            if let (None, Purpose::Event(event)) = (signs, descriptor.purpose)
                && is_clock(&events[event as usize].description)
            {
                continue;
            }
            let (event, side_band) = match descriptor.purpose {
                Purpose::Event(event) => (event, false),
                Purpose::SideBand | Purpose::Switches | Purpose::Wakeups => (0, true),
                // A sample whose fragments were lost is counted under its own event.
                Purpose::Fragments | Purpose::GapSwitches | Purpose::Wakers => continue,
            };
            let total = read_count(&descriptor.fd, descriptor.group_size).map_or(0, |c| c.lost);
            let count = total.saturating_sub(*reported);
            *reported += count;
            match losses.iter_mut().find(|l| (l.event, l.side_band) == (event, side_band)) {
                Some(lost) => lost.count += count,
                None if count == 0 => {}
                None => losses.push(Lost { time_ns: 0, event, count, in_queue, side_band }),
            }
        }
        losses
    }

    /// The counters of each of the `events`, added up over this CPU's descriptors.
    pub(super) fn counts(&self, events: usize) -> Vec<Count> {
        let mut sums = self.closed.clone();
        sums.resize(events, Count::default());
        for (descriptor, &reported) in self.descriptors.iter().zip(&self.reported_lost) {
            add_count(&mut sums, descriptor, reported);
        }
        sums
    }

    /// Closes the descriptors of the late threads that have `ended`, and keeps their counts.
    pub(super) fn close_late(&mut self, ended: &[u32]) {
        self.closed.resize(self.events.unwrap_or(0) as usize, Count::default());
        let all = self.descriptors.drain(..).zip(self.reported_lost.drain(..));
        let (closing, open): (Vec<_>, Vec<_>) =
            all.partition(|(it, _)| it.late_thread.is_some_and(|tid| ended.contains(&tid)));
        closing.iter().for_each(|(it, reported)| add_count(&mut self.closed, it, *reported));
        (self.descriptors, self.reported_lost) = open.into_iter().unzip();
    }
}

fn add_count(sums: &mut [Count], descriptor: &Descriptor, reported_lost: u64) {
    let Purpose::Event(event) = descriptor.purpose else { return };
    let count = read_count(&descriptor.fd, descriptor.group_size).unwrap_or_default();
    let sum = &mut sums[event as usize];
    sum.value = sum.value.saturating_add(count.value);
    sum.enabled_ns += count.enabled_ns;
    sum.running_ns += count.running_ns;
    sum.lost += count.lost.saturating_sub(reported_lost);
}
