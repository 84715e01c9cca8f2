//! Decides whether a stack that is in memory is walked at once, or handed to another core.
//!
//! Handing it over costs a copy, since the reader cannot patch the next one into it, and a cache
//! miss for each frame. That pays only for a large stack that is dense with frames.

const LARGE_BYTES: usize = 48 << 10;
const DENSE_BYTES_PER_FRAME: usize = 256;
/// After this many, one stack is walked at once, to see whether the thread's are still dense.
const IN_A_ROW: u8 = 63;

/// The state of that decision for one thread.
#[derive(Default)]
pub(super) struct Handover {
    left: u8,
}

impl Handover {
    pub(super) fn pays(&mut self, stack_bytes: usize) -> bool {
        let pays = stack_bytes >= LARGE_BYTES && self.left > 0;
        self.left -= u8::from(pays);
        pays
    }

    pub(super) fn note_walk(&mut self, stack_bytes: usize, frames: usize) {
        if stack_bytes >= LARGE_BYTES && stack_bytes < frames * DENSE_BYTES_PER_FRAME {
            self.left = IN_A_ROW;
        }
    }
}
