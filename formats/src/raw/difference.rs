//! Sends a stack copy as its difference from the same thread's previous copy.
//!
//! A difference is a series of runs. Each starts with a varint, `length << 1 | is_new`. A new run's
//! bytes follow; any other run repeats what the previous copy had at the same addresses.

use std::ops::Range;

use bytes::BytesMut;
use prost::encoding::{decode_varint, encode_varint};

use super::sample::Region;

const WORD: usize = 8;
/// Unchanged memory is passed over in blocks of this size, which the compiler vectorises.
const BLOCK: usize = 64;
/// What a remembered region costs besides its bytes.
const OVERHEAD_BYTES: usize = 64;

/// A region as it is in the stream.
#[derive(Clone, Copy)]
pub(super) struct Difference<'a> {
    pub(super) address: u64,
    pub(super) runs: &'a [u8],
}

/// One run of a difference.
enum Run<'a> {
    New(&'a [u8]),
    /// This many bytes are as in the previous copy.
    Repeated(usize),
}

impl<'a> Run<'a> {
    /// Takes the first run off `runs`; `None` if it is malformed.
    #[inline(always)]
    fn take(runs: &mut &'a [u8]) -> Option<Self> {
        // Nearly all runs are short, and a call would cost more than the rest of their work.
        let header = match **runs {
            [low @ ..0x80, ref rest @ ..] => Some(low.into()).inspect(|_| *runs = rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                Some(u64::from(high) << 7 | u64::from(low & 0x7f)).inspect(|_| *runs = rest)
            }
            _ => decode_varint(runs).ok(),
        }?;
        let length = usize::try_from(header >> 1).ok()?;
        if header & 1 == 1 {
            runs.split_off(..length).map(Self::New)
        } else {
            Some(Self::Repeated(length))
        }
    }
}

/// The memory that it takes to remember `copy`.
pub(super) fn cost(copy: &[Region]) -> usize {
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
pub(super) fn encode(region: &Region, previous: &[Region], out: &mut BytesMut) {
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

fn encode_overlap(mut new: &[u8], mut old: &[u8], out: &mut BytesMut) {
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

fn put_new(bytes: &[u8], out: &mut BytesMut) {
    if !bytes.is_empty() {
        encode_varint((bytes.len() as u64) << 1 | 1, out);
        out.extend_from_slice(bytes);
    }
}

/// About how long the memory is that `region` describes. Stacks keep their upper end.
pub(super) fn expected_length(region: Difference<'_>, previous: &[Region]) -> usize {
    let runs = region.runs.len();
    let to_previous_end = previous.last().map_or(0, |last| {
        let end = last.address.saturating_add(last.bytes.len() as u64);
        end.saturating_sub(region.address).min((last.bytes.len() + runs) as u64)
    });
    runs.max(to_previous_end as usize)
}

/// Appends to `memory` the bytes, at most `limit`, whose difference from `previous` is in `region`.
/// `None` if the difference is malformed, or describes more.
pub(super) fn decode(
    region: Difference<'_>,
    previous: &[Region],
    limit: usize,
    memory: &mut BytesMut,
) -> Option<()> {
    let (mut runs, mut held, start) = (region.runs, &[][..], memory.len());
    while !runs.is_empty() {
        let decoded = memory.len() - start;
        let bytes = match Run::take(&mut runs)? {
            Run::New(bytes) => bytes,
            Run::Repeated(length) => {
                if held.len() < length {
                    held = held_at(previous, region.address.wrapping_add(decoded as u64)).0;
                }
                held.get(..length)?
            }
        };
        if bytes.len() > limit - decoded {
            return None;
        }
        memory.extend_from_slice(bytes);
        held = held.get(bytes.len()..).unwrap_or_default();
    }
    Some(())
}

/// Writes the new runs into `memory` from `at`, where the previous copy is `memory[previous]`, and
/// returns where the runs end. `None` if they do not fit; the bytes that they repeat are then intact.
pub(super) fn patch(
    mut runs: &[u8],
    memory: &mut [u8],
    mut at: usize,
    previous: &Range<usize>,
) -> Option<usize> {
    while !runs.is_empty() {
        at = match Run::take(&mut runs)? {
            Run::New(bytes) => {
                let end = at.checked_add(bytes.len())?;
                copy_short(memory.get_mut(at..end)?, bytes);
                end
            }
            Run::Repeated(length) => {
                at.checked_add(length).filter(|&end| at >= previous.start && end <= previous.end)?
            }
        };
    }
    Some(at)
}

/// Most new runs are one word or two, which take no call to copy.
#[inline(always)]
fn copy_short(to: &mut [u8], from: &[u8]) {
    if (WORD..=2 * WORD).contains(&from.len()) {
        let last = from.len() - WORD;
        to[..WORD].copy_from_slice(&from[..WORD]);
        to[last..][..WORD].copy_from_slice(&from[last..][..WORD]);
    } else {
        to.copy_from_slice(from);
    }
}
