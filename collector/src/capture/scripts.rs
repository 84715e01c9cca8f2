//! Gives each sample the script frames that BPF has read for it.

use perfpipe_formats::raw::Sample;

use crate::bpf::records::Fragment;
use crate::runtimes::{Object, Objects};

/// More than this are left over from hits that gave no sample.
const MOST_WAITING: usize = 16;

struct Waiting {
    tid: u32,
    stack_pointer: u64,
    script: Vec<u64>,
    end: i32,
}

/// Follows one ring.
#[derive(Default)]
pub(crate) struct ScriptFrames {
    objects: Objects,
    /// The events at whose samples BPF follows recipes.
    events: Vec<u32>,
    /// The latest last.
    waiting: Vec<Waiting>,
}

impl ScriptFrames {
    pub(crate) fn new(objects: Objects, events: Vec<u32>) -> Self {
        Self { objects, events, waiting: Vec::new() }
    }

    /// Takes `fragment` if a recipe has sent it, and says whether one has.
    pub(super) fn accept(&mut self, fragment: &Fragment, fresh: &[u8], tid: u32) -> bool {
        let &Fragment { stack_pointer, low, high, address, flags, .. } = fragment;
        if flags == Fragment::OBJECT {
            let bytes = fresh.to_vec();
            self.objects.add(Object { id: address, replaces: low, number: high, bytes });
        } else if flags == Fragment::SCRIPT {
            if self.waiting.len() == MOST_WAITING {
                self.waiting.remove(0);
            }
            let script = fresh.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
            self.waiting.push(Waiting { tid, stack_pointer, script, end: high as i32 });
        }
        flags & (Fragment::OBJECT | Fragment::SCRIPT) != 0
    }

    /// The ring has dropped records, so what waits may be from other hits than the next samples.
    pub(super) fn clear(&mut self) {
        self.waiting.clear();
    }

    /// Earlier frames of the same thread are from hits that a filter or a period has passed over.
    pub(super) fn complete(&mut self, sample: &mut Sample, stack_pointer: Option<u64>) {
        if self.waiting.is_empty() || !self.events.contains(&sample.event) {
            return;
        }
        let tid = sample.tid;
        let latest = self.waiting.extract_if(.., |it| it.tid == tid).last();
        if let Some(latest) = latest.filter(|it| Some(it.stack_pointer) == stack_pointer) {
            (sample.script, sample.script_end) = (latest.script, latest.end);
        }
    }
}
