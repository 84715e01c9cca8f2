//! Bounds what one sample spells out. Frames and names are given by number, so within the limits
//! of the stream a few kilobytes can stand for a stack of terabytes.

use perfpipe_formats::limits::STACK_DEPTH;
use perfpipe_formats::named::{FrameId, Sample, Tables};

/// Calls in one sample, inlined ones included.
const CALLS: usize = 4 * STACK_DEPTH;
/// Bytes in the names and paths of those calls.
const TEXT_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Default)]
struct Size {
    calls: usize,
    bytes: usize,
}

impl Size {
    fn of(id: FrameId, tables: &Tables) -> Self {
        let frame = tables.frame(id);
        let (module, length) = (tables.module(frame.module), |id| tables.string(id).len());
        let shared = length(module.name) + module.path.len() + module.build_id.len();
        let each = frame.locations.iter().map(|at| shared + length(at.function) + length(at.file));
        Self { calls: frame.locations.len(), bytes: each.sum() }
    }

    fn fits(self, times: usize) -> bool {
        self.calls.saturating_mul(times) <= CALLS && self.bytes.saturating_mul(times) <= TEXT_BYTES
    }
}

/// Knows the largest frame since the definitions were last dropped, which spares nearly every
/// sample a walk.
#[derive(Default)]
pub(crate) struct Expansion {
    measured_frames: usize,
    largest: Size,
}

impl Expansion {
    /// Says why, if `sample` is too large.
    pub(crate) fn check(&mut self, sample: &Sample, tables: &Tables) -> Result<(), String> {
        for id in self.measured_frames..tables.frame_count() {
            let Size { calls, bytes } = Size::of(id as FrameId, tables);
            self.largest.calls = self.largest.calls.max(calls);
            self.largest.bytes = self.largest.bytes.max(bytes);
        }
        self.measured_frames = tables.frame_count();
        let waker = sample.waker.map_or(0, |waker| waker.stack);
        if self
            .largest
            .fits(tables.depth(sample.stack) + tables.depth(waker) + 2 * sample.branches.len())
        {
            return Ok(());
        }
        let branches = sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        let mut total = Size::default();
        for Size { calls, bytes } in tables
            .frames(sample.stack)
            .chain(tables.frames(waker))
            .chain(branches)
            .map(|id| Size::of(id, tables))
        {
            total = Size { calls: total.calls + calls, bytes: total.bytes + bytes };
            if !total.fits(1) {
                let size = TEXT_BYTES >> 20;
                return Err(format!(
                    "a sample is over the limit of {CALLS} calls or {size} MiB of names"
                ));
            }
        }
        Ok(())
    }
}
