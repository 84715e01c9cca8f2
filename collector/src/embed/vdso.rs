//! Gets the images of the vDSO, of which a kernel has one for each kind of process.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use perfpipe_formats::raw::Mapping;

use crate::sys::vdso::own_vdso;

/// The path of its mappings.
pub(super) const NAME: &[u8] = b"[vdso]";

/// Far above the few pages that it takes.
pub(super) const MOST_BYTES: u64 = 1 << 20;

/// Whether this is the vDSO of a 32-bit process. A 64-bit one has it above its stack's limit.
pub(super) fn is_32_bit(mapping: &Mapping) -> bool {
    mapping.start < 1 << 32
}

/// The image that `mapping` holds. A 32-bit one can only be read from a process that has it.
pub(super) fn read(mapping: &Mapping) -> Option<Bytes> {
    if !is_32_bit(mapping) {
        return own_vdso().map(Bytes::from_static);
    }
    let mut image = vec![0; mapping.length.min(MOST_BYTES) as usize];
    let memory = File::open(format!("/proc/{}/mem", mapping.pid)).ok()?;
    memory.read_exact_at(&mut image, mapping.start).ok()?;
    image.starts_with(b"\x7fELF\x01").then(|| image.into())
}
