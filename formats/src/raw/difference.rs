//! Sends a stack copy as its difference from the same thread's previous copy.
//!
//! A difference is a series of runs. Each starts with a varint, `length << 1 | is_new`. A new run's
//! bytes follow; any other run repeats what the previous copy had at the same addresses.

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};
use rustc_hash::FxHashMap;

use super::Region;
use crate::framing::Damage;

const WORD: usize = 8;
/// Unchanged memory is passed over in blocks of this size, which the compiler vectorises.
const BLOCK: usize = 64;
/// What a remembered region costs besides its bytes.
const OVERHEAD_BYTES: usize = 64;

/// The last copy of each thread. The writer and the reader keep theirs in step.
#[derive(Default)]
pub(super) struct Copies {
    by_tid: FxHashMap<u32, Vec<Region>>,
    bytes: usize,
}

impl Copies {
    /// The thread's last copy, in order of address.
    pub(super) fn of(&self, tid: u32) -> &[Region] {
        self.by_tid.get(&tid).map_or(&[], Vec::as_slice)
    }

    pub(super) fn remember(&mut self, tid: u32, regions: impl IntoIterator<Item = Region>) {
        let copy = self.by_tid.entry(tid).or_default();
        self.bytes -= cost(copy);
        copy.clear();
        copy.extend(regions);
        copy.sort_by_key(|region| region.address);
        self.bytes += cost(copy);
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.bytes -= self.by_tid.remove(&tid).map_or(0, |copy| cost(&copy));
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

fn cost(copy: &[Region]) -> usize {
    copy.iter().map(|region| region.bytes.len() + OVERHEAD_BYTES).sum()
}

/// What `previous` holds from `address` to the end of the region around it, and where the next
/// region starts.
fn held_at(previous: &[Region], address: u64) -> (&[u8], u64) {
    let next = previous.partition_point(|region| region.address <= address);
    let held = previous[..next]
        .last()
        .and_then(|region| region.bytes.get((address - region.address) as usize..));
    (held.unwrap_or_default(), previous.get(next).map_or(u64::MAX, |region| region.address))
}

/// Appends to `out` the difference of `region` from `previous`.
pub(super) fn encode(region: &Region, previous: &[Region], out: &mut Vec<u8>) {
    let mut rest = &region.bytes[..];
    let mut address = region.address;
    while !rest.is_empty() {
        let (held, next_region) = held_at(previous, address);
        let gap = (next_region - address).max(1) as usize;
        let length = rest.len().min(if held.is_empty() { gap } else { held.len().min(gap) });
        if held.is_empty() {
            put_new(&rest[..length], out);
        } else {
            encode_overlap(&rest[..length], &held[..length], out);
        }
        rest = &rest[length..];
        address = address.wrapping_add(length as u64);
    }
}

fn encode_overlap(mut new: &[u8], mut old: &[u8], out: &mut Vec<u8>) {
    while !new.is_empty() {
        let mut same = leading::<BLOCK>(new, old, true);
        same += leading::<WORD>(&new[same..], &old[same..], true);
        if same > 0 {
            encode_varint((same as u64) << 1, out);
        }
        let mut end = same + leading::<WORD>(&new[same..], &old[same..], false);
        if new.len() - end < WORD {
            end = new.len();
        }
        put_new(&new[same..end], out);
        (new, old) = (&new[end..], &old[end..]);
    }
}

/// The length in bytes of the leading `N`-byte pieces that are all equal, or all different.
fn leading<const N: usize>(a: &[u8], b: &[u8], equal: bool) -> usize {
    let pairs = a.as_chunks::<N>().0.iter().zip(b.as_chunks::<N>().0);
    N * pairs.take_while(|(a, b)| (a == b) == equal).count()
}

fn put_new(bytes: &[u8], out: &mut Vec<u8>) {
    if !bytes.is_empty() {
        encode_varint((bytes.len() as u64) << 1 | 1, out);
        out.extend_from_slice(bytes);
    }
}

/// Rebuilds the memory, at most `limit` bytes, whose difference from `previous` is in `region`.
pub(super) fn decode(region: &Region, previous: &[Region], limit: usize) -> Result<Bytes, Damage> {
    let malformed = || Damage::new("a stack difference is malformed, or over the size limit");
    let mut runs = &region.bytes[..];
    let expected = previous.last().map_or(0, |last| {
        let end = last.address.saturating_add(last.bytes.len() as u64);
        end.saturating_sub(region.address).min((last.bytes.len() + runs.len()) as u64)
    });
    let mut memory = Vec::with_capacity((expected as usize).max(runs.len()).min(limit));
    let mut held: &[u8] = &[];
    while !runs.is_empty() {
        let run = decode_varint(&mut runs).map_err(|_| malformed())?;
        let length = (run >> 1) as usize;
        if length > limit - memory.len() {
            return Err(malformed());
        }
        if run & 1 == 1 {
            memory.extend_from_slice(runs.split_off(..length).ok_or_else(malformed)?);
            held = held.get(length..).unwrap_or_default();
        } else {
            if held.len() < length {
                held = held_at(previous, region.address.wrapping_add(memory.len() as u64)).0;
            }
            memory.extend_from_slice(held.split_off(..length).ok_or_else(malformed)?);
        }
    }
    Ok(memory.into())
}
