//! Reads SFrame, versions 1 and 2: a small unwind table that tells only where a frame keeps its
//! return address and its caller's frame pointer.

use bytes::Buf;

use crate::address::LinkAddress;
use crate::binary::Binary;

const MAGIC: u16 = 0xdee2;
const HEADER_BYTES: usize = 28;
/// In the header's flags: the functions are in order of address.
const SORTED: u8 = 1;
/// In the header's flags: a function's address counts from its entry, not from the section.
const RELATIVE_TO_ENTRY: u8 = 4;
/// In a function's flags: its rows describe one stub, which repeats.
const REPEATS: u8 = 0x10;
/// Version 1 does not state the length of such a stub.
const STUB_BYTES: u8 = 16;

/// What SFrame says about the frame at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SframeRow {
    /// The canonical frame address (CFA) counts from the frame pointer, not the stack pointer.
    pub from_frame_pointer: bool,
    /// What to add to that register.
    pub cfa_offset: i32,
    /// Where the return address is, from the CFA; `None` if it is in the link register.
    pub return_offset: Option<i32>,
    /// Where the caller's frame pointer is, from the CFA; `None` if it is still in its register.
    pub frame_pointer_offset: Option<i32>,
}

impl Binary {
    /// The row of `.sframe` that covers `address`.
    pub fn sframe_row(&self, address: LinkAddress) -> Option<SframeRow> {
        let section = self.image.section(".sframe")?;
        row(section.bytes, address.0.wrapping_sub(section.address.0) as i64)
    }
}

/// The row for the code that lies `wanted` bytes after the start of `section`.
fn row(section: &[u8], wanted: i64) -> Option<SframeRow> {
    let mut header = section.get(..HEADER_BYTES)?;
    let (magic, version, flags) = (header.get_u16_le(), header.get_u8(), header.get_u8());
    let entry_bytes = match (magic, version) {
        (MAGIC, 1) if flags & SORTED != 0 => 17,
        (MAGIC, 2) if flags & SORTED != 0 => 20,
        _ => return None,
    };
    let [_abi, _fixed_frame_pointer, fixed_return, extra] = [(); 4].map(|()| header.get_u8());
    let [count, _rows, _row_bytes, entries, rows] = [(); 5].map(|()| header.get_u32_le() as usize);
    let body = HEADER_BYTES + usize::from(extra);
    let function = |index: usize| {
        let at = body + entries + index * entry_bytes;
        let mut entry = section.get(at..at + entry_bytes)?;
        let base = if flags & RELATIVE_TO_ENTRY == 0 { 0 } else { at as i64 };
        Some((base + i64::from(entry.get_i32_le()), entry))
    };
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if function(middle)?.0 <= wanted { low = middle + 1 } else { high = middle }
    }
    let (start, mut entry) = function(low.checked_sub(1)?)?;
    let [size, first_row, row_count] = [(); 3].map(|()| entry.get_u32_le());
    let mut offset = u32::try_from(wanted.checked_sub(start)?).ok().filter(|&it| it < size)?;
    let function_flags = entry.get_u8();
    if function_flags & REPEATS != 0 {
        offset = offset.checked_rem(entry.try_get_u8().unwrap_or(STUB_BYTES).into())?;
    }
    let rows = section.get(body + rows + first_row as usize..)?;
    let fixed_return = Some(i32::from(fixed_return as i8)).filter(|&it| it != 0);
    last_row(rows, row_count, width(function_flags & 0xf)?, offset, fixed_return)
}

/// The last of `count` rows that starts at or before `offset` in its function.
fn last_row(
    mut rows: &[u8],
    count: u32,
    start_bytes: usize,
    offset: u32,
    fixed_return: Option<i32>,
) -> Option<SframeRow> {
    let mut last = None;
    for _ in 0..count {
        if rows.try_get_uint_le(start_bytes).ok()? > offset.into() {
            break;
        }
        let flags = rows.try_get_u8().ok()?;
        let number_bytes = width(flags >> 5 & 3)?;
        let numbers = rows.split_off(..number_bytes * usize::from(flags >> 1 & 0xf))?;
        last = Some((flags, numbers.chunks(number_bytes)));
    }
    let (flags, numbers) = last?;
    let mut numbers = numbers.map(|mut bytes| bytes.get_int_le(bytes.len()) as i32);
    Some(SframeRow {
        from_frame_pointer: flags & 1 == 0,
        cfa_offset: numbers.next()?,
        // A return offset of 0 only keeps the place of the number after it.
        return_offset: fixed_return.or_else(|| numbers.next().filter(|&it| it != 0)),
        frame_pointer_offset: numbers.next(),
    })
}

fn width(code: u8) -> Option<usize> {
    (code < 3).then(|| 1 << code)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Version 2 for x86-64: a function of 32 bytes, 256 bytes before the section, that pushes its
    /// caller's frame pointer and sets its own.
    fn section() -> Vec<u8> {
        let words = |words: &[i32]| words.iter().flat_map(|it| it.to_le_bytes()).collect();
        let header = vec![0xe2, 0xde, 2, SORTED | RELATIVE_TO_ENTRY, 3, 0, -8i8 as u8, 0];
        let rows = vec![0, 3, 8, 1, 5, 16, -16i8 as u8, 4, 4, 16, -16i8 as u8];
        [header, words(&[1, 3, 11, 0, 20]), words(&[-256 - 28, 32, 0, 3, 0]), rows].concat()
    }

    #[test]
    fn each_address_gets_the_last_row_before_it() {
        let at = |offset: i64| {
            let row = row(&section(), offset - 256)?;
            assert_eq!(row.return_offset, Some(-8));
            Some((row.from_frame_pointer, row.cfa_offset, row.frame_pointer_offset))
        };
        assert_eq!([at(-1), at(32)], [None, None]);
        assert_eq!(at(0), Some((false, 8, None)));
        assert_eq!(at(3), Some((false, 16, Some(-16))));
        assert_eq!(at(31), Some((true, 16, Some(-16))));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn damage_to_the_rows_gives_none_outside_the_function(
            changes in prop::collection::vec((0..59usize, any::<u8>()), 1..4),
            offset in -8..40i64,
        ) {
            let mut bytes = section();
            changes.iter().for_each(|&(at, byte)| bytes[at] = byte);
            let is_outside = !(0..32).contains(&offset) && changes.iter().all(|it| it.0 >= 36);
            prop_assert!(row(&bytes, offset - 256).is_none() || !is_outside);
        }
    }
}
