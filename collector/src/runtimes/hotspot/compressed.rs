//! Decodes HotSpot's compressed streams, which hold inlining scopes and line tables.

/// The first version whose numbers have no zero bytes.
const WITHOUT_ZEROS: u64 = 20;
/// A byte below this ends a number.
const LAST_BYTES: u8 = 192;

pub(super) struct Stream<'a> {
    bytes: &'a [u8],
    excluded: u8,
}

impl<'a> Stream<'a> {
    pub(super) fn new(bytes: &'a [u8], version: u64) -> Self {
        Self { bytes, excluded: u8::from(version >= WITHOUT_ZEROS) }
    }

    /// A number in the coding that HotSpot calls UNSIGNED5.
    pub(super) fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = *self.bytes.split_off_first()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excluded)?) << shift);
            if byte < LAST_BYTES {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }

    /// Pairs of a bytecode's offset and the line that starts there, in the class file's order.
    pub(super) fn lines(mut self) -> impl Iterator<Item = [u32; 2]> {
        let (mut offset, mut line) = (0u32, 0u32);
        std::iter::from_fn(move || {
            let (further, lower) = match *self.bytes.split_off_first()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => (i32::from(both >> 3), i32::from(both & 7)),
            };
            (offset, line) = (offset.wrapping_add_signed(further), line.wrapping_add_signed(lower));
            Some([offset, line])
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode(mut number: u32, excluded: u32) -> Vec<u8> {
        let (mut bytes, low) = (Vec::new(), u32::from(LAST_BYTES) - excluded);
        while number >= low && bytes.len() < 4 {
            bytes.push(LAST_BYTES + ((number - low) % 64) as u8);
            number = (number - low) / 64;
        }
        bytes.push((number + excluded) as u8);
        bytes
    }

    #[test]
    fn a_line_table_has_short_and_long_steps() {
        let table = [0xff, 0, 200, 0, 5 << 3 | 1, 0xff, 6, 3, 0, 9];
        let lines: Vec<_> = Stream::new(&table, 17).lines().collect();
        assert_eq!(lines, [[0, 100], [5, 101], [8, 99]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn numbers_come_back_in_both_codings(number: u32, shift in 0..32u32) {
            for (version, excluded) in [(17, 0), (21, 1)] {
                let bytes = encode(number >> shift, excluded);
                prop_assert_eq!(Stream::new(&bytes, version).unsigned(), Some(number >> shift));
            }
        }

        #[test]
        fn any_bytes_are_a_finite_table(bytes: Vec<u8>) {
            prop_assert!(Stream::new(&bytes, 21).lines().count() <= bytes.len());
        }
    }
}
