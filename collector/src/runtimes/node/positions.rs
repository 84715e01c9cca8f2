//! Decodes V8's tables that lead from instructions and bytecodes to places in the source.

/// A place in the source of a function, which may have been inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position(pub(super) u64);

impl Position {
    /// How many characters of the script precede it.
    pub(super) fn character(self) -> Option<u32> {
        (self.0 as u32 >> 1 & ((1 << 30) - 1)).checked_sub(1).filter(|_| self.0 & 1 == 0)
    }

    /// The index of the inlined call that it is in.
    pub(super) fn call(self) -> Option<u64> {
        (self.0 >> 31 & 0xffff).checked_sub(1)
    }
}

/// Seven bits in each byte, lowest first.
fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

fn signed(bytes: &mut &[u8]) -> Option<i64> {
    unsigned(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Each offset from which a position holds, in ascending order. The function's entry is at 0 too.
pub(super) fn positions(mut table: &[u8]) -> impl Iterator<Item = (u32, Position)> {
    let (mut offset, mut position) = (-1i64, 0u64);
    std::iter::from_fn(move || {
        // The sign says whether a statement starts there.
        let step = signed(&mut table)?;
        offset = offset.checked_add(if step < 0 { !step } else { step })?;
        position = position.wrapping_add_signed(signed(&mut table)?);
        Some((offset.max(0).try_into().ok()?, Position(position)))
    })
}

/// For baseline code, each offset at which the instructions of a bytecode start, with the offset of
/// that bytecode. The `table` has only the length of the prologue and of each bytecode's instructions.
pub(super) fn bytecode_starts<'a>(
    mut table: &'a [u8],
    bytecodes: &'a [u8],
    sizes: &'a [Vec<u8>; 3],
) -> impl Iterator<Item = (u32, u32)> {
    let (mut start, mut next) = (0u32, 0);
    std::iter::from_fn(move || {
        start = start.checked_add(unsigned(&mut table)?.try_into().ok()?)?;
        // The first four bytecodes are prefixes, which double or quadruple the size of operands.
        let (row, code) = match *bytecodes.get(next..)? {
            [prefix @ 0..4, code, ..] => (1 + usize::from(prefix % 2), code),
            [code, ..] => (0, code),
            [] => return None,
        };
        let offset = next as u32;
        next += usize::from(row > 0) + usize::from(*sizes[row].get(usize::from(code))?);
        Some((start, offset))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn positions_are_differences() {
        // An expression at the entry, and a statement 5 bytes later in the first inlined call.
        let table = [1, 40, 12, 0x88, 0x80, 0x80, 0x80, 0x10];
        let found: Vec<_> =
            positions(&table).map(|(at, it)| (at, it.character(), it.call())).collect();
        assert_eq!(found, [(0, Some(9), None), (5, Some(11), Some(0))]);
    }

    #[test]
    fn a_prefix_widens_the_bytecode_after_it() {
        let sizes = [2, 3, 5].map(|size| vec![1, 1, 1, 1, size]);
        let starts: Vec<_> =
            bytecode_starts(&[10, 3, 4, 5], &[4, 0, 0, 4, 0, 0, 4, 0], &sizes).collect();
        assert_eq!(starts, [(10, 0), (13, 2), (17, 6)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_table_ascends(table: Vec<u8>, bytecodes: Vec<u8>, sizes: [Vec<u8>; 3]) {
            prop_assert!(positions(&table).is_sorted_by_key(|it| it.0));
            prop_assert!(bytecode_starts(&table, &bytecodes, &sizes).is_sorted());
        }
    }
}
