//! Joins samples to their deferred user chains.
//!
//! With `defer_callchain`, a sample has only a cookie in place of its user chain. The kernel writes
//! the chain when the thread next returns to user mode, which can be after a long sleep. Until then
//! the sample waits here, and so do all later records, which keeps them in time order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::records::StackExtent;
use crate::kernel::{DeferredChain, Parsed};
use crate::raw::Record;

/// The memory for records that wait. Past it, the oldest sample goes without its user chain.
const WAIT_BYTES: usize = 64 << 20;

type Ready = (Parsed, Option<StackExtent>);

struct Entry {
    /// It has a cookie for as long as it waits.
    parsed: Parsed,
    stack: Option<StackExtent>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct DeferredChains {
    queue: VecDeque<Entry>,
    /// How many entries have left the queue, which is the serial number of its first.
    popped: u64,
    bytes: usize,
    /// By thread: the cookie that its samples wait for, and their serial numbers.
    waiting: FxHashMap<u32, (u64, VecDeque<u64>)>,
}

impl DeferredChains {
    /// Gives the record back at once, unless it or an earlier one has to wait.
    pub(super) fn pass(
        &mut self,
        parsed: Parsed,
        stack: Option<StackExtent>,
        bytes: usize,
    ) -> Option<Ready> {
        if self.queue.is_empty() && parsed.cookie.is_none() {
            return Some((parsed, stack));
        }
        if let Some(cookie) = parsed.cookie {
            // A new cookie means that the thread has been in user mode, so the old chain is lost.
            if self.waiting.get(&parsed.tid).is_some_and(|(awaited, _)| *awaited != cookie) {
                self.resolve(parsed.tid, None);
            }
            let (_, serials) = self.waiting.entry(parsed.tid).or_insert((cookie, VecDeque::new()));
            serials.push_back(self.popped + self.queue.len() as u64);
        } else if let Record::Exit(exit) = &parsed.record {
            self.resolve(exit.tid, None);
        }
        self.bytes += bytes;
        self.queue.push_back(Entry { parsed, stack, bytes });
        None
    }

    /// Completes the samples that wait for `chain`. Each event writes a copy, and the first counts.
    pub(super) fn attach(&mut self, chain: &DeferredChain) {
        if self.waiting.get(&chain.tid).is_some_and(|(cookie, _)| *cookie == chain.cookie) {
            self.resolve(chain.tid, Some(&chain.addresses));
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        self.queue.front().is_some_and(|it| it.parsed.cookie.is_none() || self.bytes > WAIT_BYTES)
    }

    pub(super) fn pop(&mut self) -> Option<Ready> {
        if !self.has_ready() {
            return None;
        }
        let mut entry = self.queue.pop_front()?;
        (self.popped, self.bytes) = (self.popped + 1, self.bytes - entry.bytes);
        if entry.parsed.cookie.is_some() {
            entry.complete(None);
            let tid = entry.parsed.tid;
            if let Some((_, serials)) = self.waiting.get_mut(&tid) {
                serials.pop_front();
                if serials.is_empty() {
                    self.waiting.remove(&tid);
                }
            }
        }
        Some((entry.parsed, entry.stack))
    }

    /// Gives up on all chains, and tells whether any record is left.
    pub(super) fn stop_waiting(&mut self) -> bool {
        let waiting = self.queue.iter_mut().filter(|entry| entry.parsed.cookie.is_some());
        waiting.for_each(|entry| entry.complete(None));
        self.waiting.clear();
        !self.queue.is_empty()
    }

    fn resolve(&mut self, tid: u32, chain: Option<&[u64]>) {
        for serial in self.waiting.remove(&tid).into_iter().flat_map(|(_, serials)| serials) {
            let entry = &mut self.queue[(serial - self.popped) as usize];
            // One long chain for very many samples must not multiply the memory without bound.
            let chain = chain.filter(|_| self.bytes <= 2 * WAIT_BYTES);
            let added = chain.map_or(0, size_of_val);
            entry.complete(chain);
            (entry.bytes, self.bytes) = (entry.bytes + added, self.bytes + added);
        }
    }
}

impl Entry {
    fn complete(&mut self, chain: Option<&[u64]>) {
        self.parsed.cookie = None;
        if let Record::Sample(sample) = &mut self.parsed.record {
            sample.user_chain = chain.unwrap_or_default().to_vec();
            sample.user_chain_lost = sample.user_chain.is_empty();
        }
    }
}
