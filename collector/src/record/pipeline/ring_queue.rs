//! The far end of a ring's queue: parses its records one at a time, as the sorter asks for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError};
use perf_event_open_sys::bindings::PERF_RECORD_LOST;
use perfpipe_formats::kernel::{Head, Malformed, Parsed, Parser};
use perfpipe_formats::raw::Record;

use super::{Chunk, RingKind};
use crate::capture::Reassembler;

pub(crate) struct RingQueue {
    pub(super) cpu: u32,
    /// The kernel keeps no count of lost records, so its LOST records are the only word of them.
    pub(crate) passes_loss: bool,
    /// One for each BPF output event through which BPF comes to write stacks to the ring.
    pub(crate) reassemblers: Option<Receiver<Reassembler>>,
    reassembler: Option<Reassembler>,
    kind: RingKind,
    parser: Arc<Parser>,
    chunks: Receiver<Chunk>,
    horizon_ns: Arc<AtomicU64>,
    /// The chunk being read, and where its next record starts.
    current: Option<(Chunk, usize)>,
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
            reassemblers: None,
            reassembler: None,
            kind,
            parser,
            chunks,
            horizon_ns,
            current: None,
            is_closed: false,
            malformed: 0,
        }
    }

    /// Every record from before this time is in the queue, or has passed through it.
    pub(super) fn horizon_ns(&self) -> u64 {
        if self.is_closed { u64::MAX } else { self.horizon_ns.load(Ordering::Acquire) }
    }

    /// Its ring reader has gone, and nothing is left.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The next record, if one has arrived.
    pub(super) fn next(&mut self) -> Option<Parsed> {
        loop {
            let Some((chunk, start)) = &mut self.current else {
                let chunk = self.chunks.try_recv();
                self.is_closed = matches!(chunk, Err(TryRecvError::Disconnected));
                self.current = Some((chunk.ok()?, 0));
                continue;
            };
            let Some(head) = Head::of(&chunk.bytes[*start..]) else {
                self.current = None;
                continue;
            };
            let record = &chunk.bytes[*start..][..head.size.into()];
            *start += record.len();
            let is_fragment = self.reassembler.as_mut().is_some_and(|stacks| stacks.accept(record));
            if is_fragment || head.kind == PERF_RECORD_LOST && !self.passes_loss {
                continue;
            }
            match self.parser.parse(record) {
                Ok(Some(parsed)) => return Some(self.completed(parsed)),
                Ok(None) => {}
                // The first fragment from a new BPF output event is the cue for its reassembler.
                Err(Malformed::UnknownId(_)) => match await_reassembler(&mut self.reassemblers) {
                    Some(reassembler) => {
                        self.reassembler = Some(reassembler);
                        *start -= record.len();
                    }
                    None => self.malformed += 1,
                },
                Err(_) => self.malformed += 1,
            }
        }
    }

    fn completed(&mut self, mut parsed: Parsed) -> Parsed {
        match (&mut parsed.record, &mut self.reassembler) {
            (Record::Sample(sample), Some(reassembler)) if sample.stack.is_empty() => {
                reassembler.complete(sample);
            }
            (Record::Lost(lost), _) => lost.side_band = self.kind == RingKind::SideBand,
            _ => {}
        }
        parsed
    }
}

/// A reassembler is sent just after its BPF output event is connected, so it is at most a moment
/// late.
fn await_reassembler(reassemblers: &mut Option<Receiver<Reassembler>>) -> Option<Reassembler> {
    let reassembler = reassemblers.as_ref()?.recv_timeout(Duration::from_secs(1)).ok();
    reassemblers.take_if(|_| reassembler.is_none());
    reassembler
}
