//! The stacks that sampled waits lend to their threads' other short waits at the same site.

use std::sync::Arc;

use perfpipe_formats::raw::Switch;
use rustc_hash::FxHashMap;

use crate::address::UnwoundFrame;
use crate::unwind::TrackedSample;

/// A sample of the off-CPU event, and its frames.
pub(super) type Stack = Arc<(TrackedSample, Vec<UnwoundFrame>)>;

/// By thread. The recorder keeps the same table, and asks only for what it holds.
#[derive(Default)]
pub(super) struct LentStacks(FxHashMap<u32, Vec<Stack>>);

fn site_of(stack: &Stack) -> u32 {
    stack.0.sample.lends_to
}

impl LentStacks {
    pub(super) fn add(&mut self, stack: &Stack) {
        if site_of(stack) != 0 {
            let stacks = self.0.entry(stack.0.thread.tid).or_default();
            stacks.retain(|it| site_of(it) % Switch::SITES != site_of(stack) % Switch::SITES);
            stacks.push(Arc::clone(stack));
        }
    }

    pub(super) fn get(&self, tid: u32, site: u32) -> Option<&Stack> {
        self.0.get(&tid)?.iter().find(|stack| site_of(stack) == site)
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Stack> {
        self.0.values().flatten()
    }
}
