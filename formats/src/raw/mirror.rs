//! Undoes stack differences. Most of a stack stays as it was, so where nobody holds a thread's last
//! copy any more, the next one is made by patching it.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use rustc_hash::FxHashMap;

use super::difference::{self, Difference};
use super::sample::Region;
use crate::framing::Damage;
use crate::limits::{REMEMBERED_STACK_BYTES, STACK_BYTES};

/// The memory for mirrors, which are larger than the copies in them.
const MIRROR_BYTES: usize = 32 << 20;
/// What a mirror has below its first copy, at least.
const HEADROOM_BYTES: usize = 4 << 10;

/// The last copy of each thread, as a reader knows it.
#[derive(Default)]
pub(super) struct Stacks {
    by_tid: FxHashMap<u32, LastCopy>,
    mirror_bytes: usize,
    region_bytes: usize,
}

enum LastCopy {
    /// One region, in memory that the next difference can patch.
    Mirror(Mirror),
    /// In order of address.
    Regions(Vec<Region>),
}

/// Memory that stands for a thread's addresses from `base` up.
struct Mirror {
    base: u64,
    memory: Bytes,
    /// The part that is the last copy.
    copy: Range<usize>,
}

impl Stacks {
    /// The memory that the differences in `stack` describe.
    pub(super) fn restore(
        &mut self,
        tid: u32,
        stack: &[Difference<'_>],
    ) -> Result<Vec<Region>, Damage> {
        let mut is_held = false;
        if let (&[region], Some(LastCopy::Mirror(mirror))) = (stack, self.by_tid.get_mut(&tid)) {
            is_held = !mirror.memory.is_unique();
            if !is_held && mirror.patch(region).is_some() {
                return Ok(vec![mirror.region()]);
            }
        }
        let last = self.forget(tid);
        // Whoever held the last copy is likely to hold this one, which would waste the headroom.
        let (regions, copy) = self.decode(stack, &last, !is_held).ok_or_else(|| {
            Damage::new("a stack difference is malformed, or over the size limit")
        })?;
        self.by_tid.insert(tid, copy);
        if self.mirror_bytes + self.region_bytes > REMEMBERED_STACK_BYTES {
            let limit = REMEMBERED_STACK_BYTES >> 20;
            return Err(Damage::new(format!("live stack copies exceed {limit} MiB")));
        }
        Ok(regions)
    }

    /// Drops a thread's last copy, and returns it.
    pub(super) fn forget(&mut self, tid: u32) -> Vec<Region> {
        match self.by_tid.remove(&tid) {
            Some(LastCopy::Mirror(mirror)) => {
                self.mirror_bytes -= mirror.memory.len();
                vec![mirror.region()]
            }
            Some(LastCopy::Regions(regions)) => {
                self.region_bytes -= difference::cost(&regions);
                regions
            }
            None => Vec::new(),
        }
    }

    /// Restores `stack` in new memory, and counts that against the limits.
    fn decode(
        &mut self,
        stack: &[Difference<'_>],
        last: &[Region],
        may_grow: bool,
    ) -> Option<(Vec<Region>, LastCopy)> {
        if let &[region] = stack
            && self.mirror_bytes < MIRROR_BYTES
        {
            let mirror = Mirror::decode(region, last, STACK_BYTES, may_grow)?;
            self.mirror_bytes += mirror.memory.len();
            return Some((vec![mirror.region()], LastCopy::Mirror(mirror)));
        }
        let (mut room, mut regions) = (STACK_BYTES, Vec::with_capacity(stack.len()));
        for &region in stack {
            let bytes = Mirror::decode(region, last, room, false)?.memory;
            room -= bytes.len();
            regions.push(Region { address: region.address, bytes });
        }
        let mut sorted = regions.clone();
        sorted.sort_by_key(|region| region.address);
        self.region_bytes += difference::cost(&sorted);
        Some((regions, LastCopy::Regions(sorted)))
    }
}

impl Mirror {
    /// New memory with the at most `limit` bytes whose difference from `last` is in `region`, and
    /// with room below them if the stack `may_grow`.
    fn decode(
        region: Difference<'_>,
        last: &[Region],
        limit: usize,
        may_grow: bool,
    ) -> Option<Self> {
        let expected = difference::expected_length(region, last).min(limit);
        let wanted =
            if may_grow { HEADROOM_BYTES.max(expected / 2).min(limit - expected) } else { 0 };
        let base = region.address.saturating_sub(wanted as u64);
        let headroom = (region.address - base) as usize;
        let mut memory = BytesMut::with_capacity(headroom + expected);
        memory.resize(headroom, 0);
        difference::decode(region, last, limit, &mut memory)?;
        // Once split, it passes between its two types without allocating.
        Some(Self { base, copy: headroom..memory.len(), memory: memory.split().freeze() })
    }

    fn region(&self) -> Region {
        let address = self.base.wrapping_add(self.copy.start as u64);
        Region { address, bytes: self.memory.slice(self.copy.clone()) }
    }

    /// Applies the difference in `region`, if it fits.
    fn patch(&mut self, region: Difference<'_>) -> Option<()> {
        let start = usize::try_from(region.address.checked_sub(self.base)?).ok()?;
        let mut memory = BytesMut::from(std::mem::take(&mut self.memory));
        let end = difference::patch(region.runs, &mut memory, start, &self.copy);
        self.memory = memory.freeze();
        self.copy = start..end.filter(|&end| end > start && end - start <= STACK_BYTES)?;
        Some(())
    }
}
