//! Keeps the stacks and script frames that BPF has copied, until their samples come.
//!
//! A counter's sample follows its copies in the same ring. After a probe or a tracepoint has run
//! its program, the thread can move to another CPU before the kernel writes the sample. So those
//! copies meet their samples only once the records of all rings are in order.

use std::mem::discriminant;

use perfpipe_formats::raw::{Region, Sample};

/// The kernel's number of the stack pointer among the sampled registers.
pub(super) const STACK_POINTER: u32 = if cfg!(target_arch = "aarch64") { 31 } else { 7 };
/// More copies than this are left over from hits that gave no sample.
const MOST_WAITING: usize = 256;

/// One thing that a program has copied for a sample.
pub(crate) struct Copied {
    pub(crate) time_ns: u64,
    pub(super) tid: u32,
    pub(super) stack_pointer: u64,
    pub(super) content: Content,
}

pub(super) enum Content {
    Stack { regions: Vec<Region>, is_full: bool },
    Script { words: Vec<u64>, end: i32 },
}

impl Copied {
    pub(crate) fn stack(&self) -> &[Region] {
        match &self.content {
            Content::Stack { regions, .. } => regions,
            Content::Script { .. } => &[],
        }
    }
}

/// What a sample is to get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) stack: bool,
    pub(crate) script: bool,
}

/// The copies whose samples are still to come, the latest last.
#[derive(Default)]
pub(crate) struct Copies(Vec<Copied>);

impl Copies {
    /// Several copies of one thread wait at once when its samples interrupt each other.
    pub(super) fn add(&mut self, copied: Copied) {
        if self.0.len() == MOST_WAITING {
            self.0.remove(0);
        }
        self.0.push(copied);
    }

    /// Adds a probe's copy. The thread's last one is from a hit that a filter has passed over.
    pub(crate) fn replace(&mut self, copied: Copied) {
        let key = |it: &Copied| (it.tid, discriminant(&it.content));
        self.0.retain(|it| key(it) != key(&copied));
        self.add(copied);
    }

    /// Gives `sample` what it wants of its copies, and says whether that included a stack.
    pub(crate) fn complete(&mut self, sample: &mut Sample, mut wanted: Wanted) -> bool {
        let mut has_stack = false;
        while wanted != Wanted::default() {
            let own = (sample.tid, sample.register(STACK_POINTER));
            let is_wanted = |it: &Copied| match it.content {
                _ if (it.tid, Some(it.stack_pointer)) != own => false,
                Content::Stack { .. } => wanted.stack,
                Content::Script { .. } => wanted.script,
            };
            let Some(index) = self.0.iter().rposition(is_wanted) else { break };
            match self.0.remove(index).content {
                Content::Stack { regions, is_full } => {
                    (sample.stack, sample.stack_full) = (regions, is_full);
                    (wanted.stack, has_stack) = (false, true);
                }
                Content::Script { words, end } => {
                    (sample.script, sample.script_end, wanted.script) = (words, end, false);
                }
            }
        }
        has_stack
    }
}
