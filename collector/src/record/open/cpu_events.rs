//! The descriptors of one CPU, and what their counters say.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use perf_event_open_sys::bindings::perf_event_attr;
use perfpipe_formats::Lost;
use perfpipe_formats::kernel::{Layout, Parser};

use super::plan::is_clock;
use super::rings::RingPair;
use crate::capture::Reassembler;
use crate::events::ResolvedEvent;
use crate::record::pipeline::{LossSigns, RingKind, RingQueue, RingReader, channel};
use crate::sys::perf::EventFd;
use crate::sys::ring::Ring;

/// What a descriptor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    SideBand,
    Switches,
    /// The user's event with this index.
    Event(u32),
    /// BPF writes stacks through it, for the event with this index among others.
    BpfOutput(u32),
}

/// What starts a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    /// [`CpuEvents::enable`].
    OnRequest,
    /// The command's `exec`.
    AtExec,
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

/// All that is open on one CPU.
pub(super) struct CpuEvents {
    pub(super) cpu: u32,
    pub(super) descriptors: Vec<Descriptor>,
    samples_owner: EventFd,
    side_band_owner: EventFd,
    /// The sample ring and the side-band ring, until a drain takes them.
    rings: Option<(Ring, Ring)>,
    signs: Arc<LossSigns>,
    /// For each descriptor, the loss that is in the stream already.
    reported_lost: Vec<u64>,
    last_enabled_ns: u64,
    reassemblers: (Sender<Reassembler>, Receiver<Reassembler>),
}

impl CpuEvents {
    pub(super) fn new(rings: RingPair) -> Self {
        Self {
            cpu: rings.cpu,
            descriptors: Vec::new(),
            samples_owner: rings.samples.owner,
            side_band_owner: rings.side_band.owner,
            rings: Some((rings.samples.ring, rings.side_band.ring)),
            signs: Arc::default(),
            reported_lost: Vec::new(),
            last_enabled_ns: 0,
            reassemblers: crossbeam_channel::unbounded(),
        }
    }

    pub(super) fn add(&mut self, descriptor: Descriptor) -> io::Result<()> {
        let is_side_band = descriptor.purpose == Purpose::SideBand;
        let owner = if is_side_band { &self.side_band_owner } else { &self.samples_owner };
        descriptor.fd.redirect_to(owner)?;
        self.descriptors.push(descriptor);
        self.reported_lost.push(0);
        Ok(())
    }

    /// Tells the sample ring's queue how to read the records of a new BPF output event.
    pub(super) fn reassemble_with(&self, reassembler: Reassembler) {
        // This CPU holds a receiver itself.
        let _ = self.reassemblers.0.send(reassembler);
    }

    /// Hands over the rings, once all descriptors are open. The last layout is that of the events
    /// that take no samples.
    pub(super) fn connect(
        &mut self,
        layouts: Vec<Layout>,
        counts_lost: bool,
    ) -> io::Result<[(RingReader, RingQueue); 2]> {
        let last = layouts.len() as u32 - 1;
        let mut parser = Parser::new(layouts);
        for descriptor in &self.descriptors {
            let event = match descriptor.purpose {
                Purpose::Event(event) => event,
                Purpose::BpfOutput(_) => continue,
                Purpose::SideBand | Purpose::Switches => last,
            };
            parser.add_id(descriptor.fd.id()?, event);
        }
        let parser = Arc::new(parser);
        let (samples, side_band) = self.rings.take().ok_or(io::ErrorKind::AlreadyExists)?;
        let connect = |ring, owner: &EventFd, kind| {
            let wakeup_fd = owner.as_fd().try_clone_to_owned()?;
            let (reader, mut queue) =
                channel(self.cpu, ring, wakeup_fd, kind, &parser, &self.signs);
            queue.passes_loss = !counts_lost;
            queue.reassemblers = (kind == RingKind::Samples).then(|| self.reassemblers.1.clone());
            io::Result::Ok((reader, queue))
        };
        Ok([
            connect(side_band, &self.side_band_owner, RingKind::SideBand)?,
            connect(samples, &self.samples_owner, RingKind::Samples)?,
        ])
    }

    pub(super) fn enable(&self) -> io::Result<()> {
        let waiting = self.descriptors.iter().filter(|d| d.start == Start::OnRequest);
        waiting.map(|descriptor| &descriptor.fd).try_for_each(EventFd::enable)
    }

    pub(super) fn disable(&self) {
        for descriptor in self.descriptors.iter().filter(|d| d.start != Start::Implied) {
            // This fails only for an event that the kernel has stopped already.
            let _ = descriptor.fd.disable();
        }
    }

    /// The latest event through which BPF writes to the ring.
    pub(super) fn bpf_output(&self) -> Option<&EventFd> {
        let bpf_output =
            self.descriptors.iter().rfind(|d| matches!(d.purpose, Purpose::BpfOutput(_)));
        bpf_output.map(|bpf_output| &bpf_output.fd)
    }

    /// Whether the clock of the latest BPF output event, or else of the ring's owner, has advanced
    /// since the last call.
    pub(super) fn clock_has_advanced(&mut self) -> bool {
        let event = self.bpf_output().unwrap_or(&self.samples_owner);
        let enabled_ns = read_count(event, None).map_or(0, |count| count.enabled_ns);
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
            let total = read_count(&descriptor.fd, descriptor.group_size).map_or(0, |c| c.lost);
            let count = total.saturating_sub(*reported);
            *reported += count;
            let (event, side_band) = match descriptor.purpose {
                Purpose::Event(event) | Purpose::BpfOutput(event) => (event, false),
                _ => (0, true),
            };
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
        let mut sums = vec![Count::default(); events];
        for (descriptor, reported) in self.descriptors.iter().zip(&self.reported_lost) {
            let Purpose::Event(event) = descriptor.purpose else { continue };
            let count = read_count(&descriptor.fd, descriptor.group_size).unwrap_or_default();
            let sum = &mut sums[event as usize];
            sum.value = sum.value.saturating_add(count.value);
            sum.enabled_ns += count.enabled_ns;
            sum.running_ns += count.running_ns;
            sum.lost += count.lost.saturating_sub(*reported);
        }
        sums
    }
}
