//! Gives back the unused end of a buffer.

/// glibc keeps smaller offcuts in a cache. There each would pin a hole that is just too short for
/// the next buffer, and the heap would grow by hundreds of buffers.
const LEAST_OFFCUT_BYTES: usize = 2048;

pub(crate) fn trim(buffer: &mut Vec<u8>) {
    if buffer.capacity() - buffer.len() >= LEAST_OFFCUT_BYTES {
        buffer.shrink_to_fit();
    }
}
