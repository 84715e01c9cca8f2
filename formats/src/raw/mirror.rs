//! Undoes stack differences. Most of a stack stays as it was, so where nobody holds a thread's last
//! copy any more, the next one is made by patching it.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use prost::encoding::decode_varint;
use rustc_hash::FxHashMap;

use super::Region;
use super::difference::{self, Copies};
use crate::framing::Damage;
use crate::limits::{REMEMBERED_STACK_BYTES, STACK_BYTES};

/// The memory for mirrors, which are larger than the copies in them.
const MIRROR_BYTES: usize = 32 << 20;
/// What a mirror has below its first copy, at least.
const HEADROOM_BYTES: usize = 4 << 10;

/// The last copy of each thread, as a reader knows it.
#[derive(Default)]
pub(super) struct Stacks {
    copies: Copies,
    /// For a thread whose last copy is one region, the memory that holds it.
    mirrors: FxHashMap<u32, Mirror>,
    mirror_bytes: usize,
}

/// Memory that stands for a thread's addresses from `base` up.
struct Mirror {
    base: u64,
    memory: Bytes,
    /// The part that is the last copy.
    copy: Range<usize>,
}

impl Stacks {
    /// Turns the differences in `stack` into the memory that they describe.
    pub(super) fn restore(&mut self, tid: u32, stack: &mut [Region]) -> Result<(), Damage> {
        let mut is_held = false;
        if let [region] = stack
            && let Some(mirror) = self.mirrors.get_mut(&tid)
        {
            self.copies.remember(tid, []);
            is_held = !mirror.memory.is_unique();
            let is_patched = !is_held && mirror.patch(region).is_some();
            self.copies.remember(tid, [mirror.region()]);
            if is_patched {
                *region = mirror.region();
                return Ok(());
            }
        }
        let (previous, mut room) = (self.copies.of(tid), STACK_BYTES);
        for region in &mut *stack {
            region.bytes = difference::decode(region, previous, room)?;
            room -= region.bytes.len();
        }
        self.drop_mirror(tid);
        if let [region] = stack
            && self.mirror_bytes < MIRROR_BYTES
        {
            // Whoever held the last copy is likely to hold this one, which would waste the headroom.
            let mirror = if is_held { Mirror::of(region) } else { Mirror::around(region) };
            *region = mirror.region();
            self.mirror_bytes += mirror.memory.len();
            self.mirrors.insert(tid, mirror);
        }
        self.copies.remember(tid, stack.iter().cloned());
        if self.copies.bytes() > REMEMBERED_STACK_BYTES {
            let limit = REMEMBERED_STACK_BYTES >> 20;
            return Err(Damage::new(format!("live stack copies exceed {limit} MiB")));
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.copies.forget(tid);
        self.drop_mirror(tid);
    }

    fn drop_mirror(&mut self, tid: u32) {
        self.mirror_bytes -= self.mirrors.remove(&tid).map_or(0, |it| it.memory.len());
    }
}

impl Mirror {
    fn of(region: &Region) -> Self {
        Self { base: region.address, memory: region.bytes.clone(), copy: 0..region.bytes.len() }
    }

    /// A mirror with room for the stack to grow.
    fn around(region: &Region) -> Self {
        let wanted =
            HEADROOM_BYTES.max(region.bytes.len() / 2).min(STACK_BYTES - region.bytes.len());
        let base = region.address.saturating_sub(wanted as u64);
        let headroom = (region.address - base) as usize;
        let mut memory = BytesMut::with_capacity(headroom + region.bytes.len());
        memory.resize(headroom, 0);
        memory.extend_from_slice(&region.bytes);
        // Once split, it passes between its two types without allocating.
        Self { base, copy: headroom..memory.len(), memory: memory.split().freeze() }
    }

    fn region(&self) -> Region {
        let address = self.base.wrapping_add(self.copy.start as u64);
        Region { address, bytes: self.memory.slice(self.copy.clone()) }
    }

    /// Applies the difference in `region`. If that does not fit, the bytes that it repeats are intact.
    fn patch(&mut self, region: &Region) -> Option<()> {
        let start = usize::try_from(region.address.checked_sub(self.base)?).ok()?;
        let mut memory = BytesMut::from(std::mem::take(&mut self.memory));
        let end = apply(&region.bytes, &mut memory, start, &self.copy);
        self.memory = memory.freeze();
        self.copy = start..end.filter(|&end| end > start)?;
        Some(())
    }
}

/// Writes the new runs into `memory` from `at`, and returns where the runs end.
fn apply(mut runs: &[u8], memory: &mut [u8], mut at: usize, last: &Range<usize>) -> Option<usize> {
    while !runs.is_empty() {
        let run = decode_varint(&mut runs).ok()?;
        let length = usize::try_from(run >> 1).ok()?;
        let end = at.checked_add(length)?;
        if run & 1 == 1 {
            memory.get_mut(at..end)?.copy_from_slice(runs.split_off(..length)?);
        } else if at < last.start || end > last.end {
            return None;
        }
        at = end;
    }
    Some(at)
}
