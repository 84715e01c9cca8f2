//! Cuts the unused room out of a sample's stack copy, which is most of a typical record.

use super::layout::field;
use super::sample::{self, ABI_NONE};
use super::{Cursor, Head, Malformed, Parser, SAMPLE};

/// Where a stack copy lies in a record.
struct StackCopy {
    start: usize,
    room: usize,
    filled: usize,
}

impl Parser {
    /// Appends to `out` a record that parses as `record` does, and is no longer than it need be.
    pub fn compact(&self, record: &[u8], out: &mut Vec<u8>) {
        let Ok(Some(StackCopy { start, room, filled })) = self.stack_copy(record) else {
            return out.extend_from_slice(record);
        };
        // A spare word keeps a copy that had room left from looking full.
        let kept = room.min(filled.next_multiple_of(8) + 8);
        let size = (record.len() - (room - kept)) as u16;
        out.extend_from_slice(&record[..6]);
        out.extend_from_slice(&size.to_le_bytes());
        out.extend_from_slice(&record[Head::BYTES..start - 8]);
        out.extend_from_slice(&(kept as u64).to_le_bytes());
        out.extend_from_slice(&record[start..start + kept]);
        out.extend_from_slice(&record[start + room..]);
    }

    fn stack_copy(&self, record: &[u8]) -> Result<Option<StackCopy>, Malformed> {
        let is_sample = |head: Head| head.kind == SAMPLE && usize::from(head.size) == record.len();
        if !Head::of(record).is_some_and(is_sample) {
            return Ok(None);
        }
        let Some((offset, _)) = self.stack_place(record)? else { return Ok(None) };
        let cursor = &mut Cursor::new(&record[offset..]);
        let room = cursor.u64()?;
        let start = record.len() - cursor.remaining();
        cursor.bytes(room)?;
        let filled = cursor.u64_if(room > 0)?.unwrap_or(0).min(room);
        Ok(Some(StackCopy { start, room: room as usize, filled: filled as usize }))
    }

    /// Given the first bytes of a sample: the offset of its stack copy's size, if its event has
    /// copies, and the address at which the copy starts, if that is known.
    pub(crate) fn stack_place(
        &self,
        front: &[u8],
    ) -> Result<Option<(usize, Option<u64>)>, Malformed> {
        let body = front.get(Head::BYTES..).ok_or(Malformed::Short)?;
        let (_, event) = self.origin_of_sample(body)?;
        let layout = &self.layouts[event as usize];
        if !layout.has(field::STACK_USER) {
            return Ok(None);
        }
        let cursor = &mut Cursor::new(body).after_words(layout.fixed_words_in_sample())?;
        if layout.has(field::READ) {
            sample::readings(self, event, cursor)?;
        }
        if let Some(count) = cursor.u64_if(layout.has(field::CALLCHAIN))? {
            cursor.words(count).map(drop)?;
        }
        if layout.has(field::RAW) {
            let length = cursor.u32()?;
            cursor.bytes(length.into())?;
        }
        if layout.has(field::BRANCH_STACK) {
            sample::branches(layout, cursor)?;
        }
        let mut address = None;
        if cursor.u64_if(layout.has(field::REGS_USER))?.is_some_and(|abi| abi != ABI_NONE) {
            let numbers = (0..64).filter(|number| layout.register_mask >> number & 1 == 1);
            let mut registers =
                numbers.zip(cursor.words(layout.register_mask.count_ones().into())?);
            address =
                registers.find(|(number, _)| *number == layout.stack_pointer).map(|(_, sp)| sp);
        }
        Ok(Some((front.len() - cursor.remaining(), address)))
    }
}
