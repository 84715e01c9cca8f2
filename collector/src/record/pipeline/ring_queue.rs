//! Holds the chunks that were read from one ring, and parses their records one at a time, as the
//! sorter asks for them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError};
use perfpipe_formats::Lost;
use perfpipe_formats::kernel::{Head, Malformed, Parsed, Parser};
use perfpipe_formats::raw::{Record, Switch, SwitchesLost};

use super::{Chunk, RingKind};
use crate::bpf::records::{self, StackOwner, WaitSite};
use crate::capture::{Accepted, Copied, Reassembler, Wanted};

/// The event of a `Lost` that says that a ring of samples was full from its time on, for `count`
/// nanoseconds. The events' counters tell the loss itself, but later.
pub(super) const FULL_RING: u32 = u32::MAX;

/// How to read the records of a descriptor that has been added to the ring.
pub(crate) enum QueueUpdate {
    /// The kernel's `id` has the parser's layout with this index.
    Id { id: u64, layout: u32 },
    /// BPF writes stacks through a new output.
    Reassembler(Reassembler),
}

/// What a queue gives the sorter.
pub(super) enum Entry {
    /// A record, and what it is still to get if it is a probe's sample.
    Record(Parsed, Wanted),
    Copied(Copied),
}

impl Entry {
    pub(super) fn time_ns(&self) -> u64 {
        match self {
            Self::Record(parsed, _) => parsed.time_ns,
            Self::Copied(copied) => copied.time_ns,
        }
    }
}

pub(crate) struct RingQueue {
    pub(super) cpu: u32,
    /// The kernel keeps no count of lost records, so its LOST records are the only word of them.
    pub(crate) passes_loss: bool,
    pub(crate) updates: Option<Receiver<QueueUpdate>>,
    /// The layout of wakers' samples, and the event that they are written as.
    pub(crate) wakers: Option<(u32, u32)>,
    reassembler: Option<Reassembler>,
    kind: RingKind,
    parser: Arc<Parser>,
    chunks: Receiver<Chunk>,
    /// Every record from before this time is in the queue, or has passed through it.
    pub(super) horizon_ns: Arc<AtomicU64>,
    /// The chunk being read, and where its next record starts.
    current: Option<(Chunk, usize)>,
    /// The time of the latest record.
    latest_ns: u64,
    /// A window of loss has followed that record.
    has_told_window: bool,
    /// The latest two that BPF has announced, unless their switches have come.
    sites: [WaitSite; 2],
    /// The thread and the direction of the latest switch, and its site.
    last_switch: ((u32, bool), u32),
    is_closed: bool,
    /// Records that could not be parsed.
    pub(super) malformed: u64,
}

impl RingQueue {
    pub(super) fn new(
        cpu: u32,
        kind: RingKind,
        parser: Arc<Parser>,
        chunks: Receiver<Chunk>,
        horizon_ns: Arc<AtomicU64>,
    ) -> Self {
        Self {
            cpu,
            passes_loss: false,
            updates: None,
            wakers: None,
            reassembler: None,
            kind,
            parser,
            chunks,
            horizon_ns,
            current: None,
            latest_ns: 0,
            has_told_window: false,
            sites: Default::default(),
            last_switch: Default::default(),
            is_closed: false,
            malformed: 0,
        }
    }

    /// Its ring reader has gone, and nothing is left.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The next entry, if one has arrived.
    pub(super) fn next(&mut self) -> Option<Entry> {
        loop {
            let Some((chunk, start)) = &mut self.current else {
                let chunk = self.chunks.try_recv();
                self.is_closed = matches!(chunk, Err(TryRecvError::Disconnected));
                self.current = Some((chunk.ok()?, 0));
                // A probe's sample can come before the ring's first fragment.
                while self.reassembler.is_none()
                    && let Some(update) = self.updates.as_ref().and_then(|it| it.try_recv().ok())
                {
                    self.apply(update);
                }
                continue;
            };
            let Some(head) = Head::of(&chunk.bytes[*start..]) else {
                let full_until_ns = chunk.full_until_ns;
                self.current = None;
                match full_until_ns {
                    Some(until_ns) => {
                        self.has_told_window = true;
                        return Some(self.window_of_loss(until_ns));
                    }
                    None => continue,
                }
            };
            let record = &chunk.bytes[*start..][..head.size.into()];
            *start += record.len();
            match self.reassembler.as_mut().map_or(Accepted::No, |it| it.accept(record)) {
                Accepted::No => {}
                Accepted::Fragment => continue,
                Accepted::Copied(copied) => return Some(Entry::Copied(copied)),
            }
            match self.parser.parse(record) {
                Ok(Some(parsed)) => {
                    let window = self.unnoticed_loss(&parsed);
                    (self.latest_ns, self.has_told_window) = (parsed.time_ns, false);
                    if let Some(entry) = window.or_else(|| self.completed(parsed)) {
                        return Some(entry);
                    }
                }
                Ok(None) => {}
                // The first record of a new descriptor is the cue for its update.
                Err(Malformed::UnknownId(_)) => {
                    let Some(update) = await_update(&mut self.updates) else {
                        self.malformed += 1;
                        continue;
                    };
                    *start -= record.len();
                    self.apply(update);
                }
                Err(_) => self.malformed += 1,
            }
        }
    }

    fn apply(&mut self, update: QueueUpdate) {
        match update {
            QueueUpdate::Reassembler(new) => self.reassembler = Some(new),
            QueueUpdate::Id { id, layout } => Arc::make_mut(&mut self.parser).add_id(id, layout),
        }
    }

    /// A record that is smaller than those before it may still fit in a full ring, and a ring may
    /// fill up while it is being read. Then only the kernel's LOST record tells of the window.
    fn unnoticed_loss(&self, parsed: &Parsed) -> Option<Entry> {
        let has_windows = match self.kind {
            RingKind::Samples => !self.passes_loss,
            RingKind::Switches => true,
            RingKind::SideBand => false,
        };
        (matches!(parsed.record, Record::Lost(_)) && has_windows && !self.has_told_window)
            .then(|| self.window_of_loss(parsed.time_ns))
    }

    /// Says that the ring was full from its latest record on.
    fn window_of_loss(&self, until_ns: u64) -> Entry {
        let time_ns = self.latest_ns;
        let record = if self.kind == RingKind::Switches {
            Record::SwitchesLost(SwitchesLost { time_ns, until_ns })
        } else {
            let count = until_ns.saturating_sub(time_ns);
            Record::Lost(Lost { time_ns, event: FULL_RING, count, ..Lost::default() })
        };
        Entry::Record(Parsed::new(record, time_ns), Wanted::default())
    }

    /// Gives a switch the site that was announced for it. With two events on one thread each switch
    /// comes twice, so a site stands until the thread switches the other way, or another one does.
    fn add_site(&mut self, switch: &mut Switch) {
        let key = (switch.tid, switch.out);
        if self.last_switch.0 != key {
            let announced = self.sites.iter_mut().find(|it| it.tid == switch.tid);
            self.last_switch = (key, announced.map_or(0, |it| std::mem::take(it).site));
        }
        switch.site = self.last_switch.1;
    }

    fn completed(&mut self, mut parsed: Parsed) -> Option<Entry> {
        let (time_ns, mut wanted) = (parsed.time_ns, Wanted::default());
        let lost = |event| Record::Lost(Lost { time_ns, event, count: 1, ..Lost::default() });
        match (&mut parsed.record, self.kind) {
            (Record::Sample(sample), RingKind::Switches) => {
                // A wake-up is the longer of the two records that BPF writes to this ring.
                let Some(wakeup) = records::Wakeup::parse(&sample.fields, time_ns) else {
                    self.sites = [self.sites[1], WaitSite::parse(&sample.fields)?];
                    return None;
                };
                parsed.record = Record::Wakeup(wakeup);
            }
            (Record::Switch(switch), _) => self.add_site(switch),
            (Record::Sample(sample), _) if self.wakers.is_some_and(|it| it.0 == sample.event) => {
                let owner = StackOwner::parse(&std::mem::take(&mut sample.fields))?;
                (sample.event, sample.wakes, sample.lends_to) =
                    (self.wakers?.1, owner.wakes, owner.lends_to);
                if self.reassembler.as_mut().is_some_and(|it| it.complete(sample).is_none()) {
                    // Without its stack, a waker is still known from the wake-up.
                    (owner.wakes == 0 || owner.wakes == sample.tid).then_some(())?;
                    parsed.record = lost(sample.event);
                }
            }
            (Record::Sample(sample), _) => {
                let rest = self.reassembler.as_mut().map_or(Some(wanted), |it| it.complete(sample));
                wanted = rest.unwrap_or_default();
                if rest.is_none() {
                    parsed.record = lost(sample.event);
                }
            }
            (Record::Lost(_), RingKind::Switches) => return None,
            (Record::Lost(lost), RingKind::SideBand) if self.passes_loss => lost.side_band = true,
            (Record::Lost(_), RingKind::SideBand) => return None,
            (Record::Lost(_), RingKind::Samples) if !self.passes_loss => return None,
            _ => {}
        }
        Some(Entry::Record(parsed, wanted))
    }
}

/// An update is sent just after its descriptor is connected, so it is at most a moment late.
fn await_update(updates: &mut Option<Receiver<QueueUpdate>>) -> Option<QueueUpdate> {
    let update = updates.as_ref()?.recv_timeout(Duration::from_secs(1)).ok();
    updates.take_if(|_| update.is_none());
    update
}
