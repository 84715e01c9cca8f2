//! Finds the position of a compiled method whose scope stands for an instruction that has none.
//!
//! Only calls and safepoints have positions, so an instruction takes the next one to run. That need
//! not be the next in memory: the end of a loop is followed by its start, and not by the code after
//! it, which may be another function's.

use std::ops::Range;

use perfpipe_binary::{Jump, jumps};
use perfpipe_formats::Arch;

const MOST_JUMPS: usize = 8;

/// A compiled method, in offsets from its start.
pub(super) struct Positions<'a, R> {
    pub(super) arch: Arch,
    pub(super) positions: &'a [[u32; 2]],
    pub(super) length: u32,
    pub(super) read: R,
}

impl<R: Fn(Range<u32>) -> Option<Vec<u8>>> Positions<'_, R> {
    /// The instructions around `offset` that lie between two positions.
    pub(super) fn gap(&self, offset: u32) -> Range<u32> {
        let (before, after) = self.around(offset);
        before.last().map_or(0, |it| it[0])..after.first().map_or(self.length, |it| it[0])
    }

    /// The scope of the position that follows `offset` in memory.
    pub(super) fn scope_after(&self, offset: u32) -> Option<u32> {
        self.around(offset).1.first().map(|it| it[1])
    }

    /// The part of `gap` around `offset` that leads to one position or to none, and that position's
    /// scope. `gap` starts at an instruction.
    pub(super) fn next_to_run(&self, gap: Range<u32>, offset: u32) -> (Range<u32>, Option<u32>) {
        // Code that is too long to decode is taken to run straight on.
        let exits = self.exits(gap.clone()).unwrap_or_default();
        let before = exits.partition_point(|&(end, _)| end <= offset);
        let first = before.checked_sub(1).map_or(gap.start, |index| exits[index].0);
        let (end, target) = exits.get(before).copied().unwrap_or((gap.end, None));
        let onward = target.and_then(|it| self.scope_from(it));
        (first..end, onward.or(self.scope_after(offset)))
    }

    fn scope_from(&self, mut offset: u32) -> Option<u32> {
        for _ in 0..MOST_JUMPS {
            match self.exits(offset..self.gap(offset).end)?.first() {
                Some(&(_, target)) => offset = target?,
                None => return self.scope_after(offset),
            }
        }
        None
    }

    fn around(&self, offset: u32) -> (&[[u32; 2]], &[[u32; 2]]) {
        self.positions.split_at(self.positions.partition_point(|&[pc, _]| pc <= offset))
    }

    /// The end of each jump that is expected to leave `range`, and its target within the method.
    /// Compilers arrange for a branch to be taken if it leads backwards.
    fn exits(&self, range: Range<u32>) -> Option<Vec<(u32, Option<u32>)>> {
        let exit = |jump: Jump| {
            let target = jump.target.filter(|&it| it < self.length.into()).map(|it| it as u32);
            let leaves = match jump.is_conditional {
                true => target.is_some_and(|it| it < range.start),
                false => target.is_none_or(|it| !range.contains(&it)),
            };
            leaves.then_some((jump.end as u32, target))
        };
        let bytes = (self.read)(range.clone())?;
        Some(jumps(self.arch, &bytes, range.start.into()).into_iter().filter_map(exit).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The scope of each position is its offset.
    fn next(arch: Arch, code: &[u8], at: &[u32], offset: u32) -> Option<(Range<u32>, u32)> {
        let positions: Vec<_> = at.iter().map(|&pc| [pc, pc]).collect();
        let read = |it: Range<u32>| Some(code.get(it.start as usize..it.end as usize)?.to_vec());
        let method = Positions { arch, positions: &positions, length: code.len() as u32, read };
        let (range, scope) = method.next_to_run(method.gap(offset), offset);
        assert!(range.contains(&offset));
        Some((range, scope?))
    }

    #[test]
    fn the_end_of_a_loop_takes_the_position_within_it() {
        // nop; nop; nop; jl 0; nop; nop
        let code = [0x90, 0x90, 0x90, 0x7c, 0xfb, 0x90, 0x90];
        assert_eq!(next(Arch::X86_64, &code, &[2, 7], 3), Some((2..5, 2)));
        assert_eq!(next(Arch::X86_64, &code, &[2, 7], 5), Some((5..7, 7)));
        // A loop without a position has nothing better than the one after it.
        assert_eq!(next(Arch::X86_64, &code, &[7], 3), Some((0..7, 7)));
        // nop; nop; b.lt 0; nop
        let code = [0xd503201f_u32, 0xd503201f, 0x54ffffcb, 0xd503201f].map(u32::to_le_bytes);
        assert_eq!(next(Arch::Aarch64, code.as_flattened(), &[4, 16], 4), Some((4..12, 4)));
    }

    #[test]
    fn after_the_last_position_only_what_leads_back_has_one() {
        // nop; nop; nop; jl 0; nop; ret; jmp 0
        let code = [0x90, 0x90, 0x90, 0x7c, 0xfb, 0x90, 0xc3, 0xeb, 0xf7];
        let scopes = [3, 5, 7].map(|offset| next(Arch::X86_64, &code, &[2], offset));
        assert_eq!(scopes, [Some((2..5, 2)), None, Some((7..9, 2))]);
    }

    #[test]
    fn a_jump_forwards_is_followed_and_a_branch_is_not() {
        for (opcode, expected) in [(0xeb, (0..2, 6)), (0x7c, (0..3, 3))] {
            let code = [opcode, 2, 0x90, 0x90, 0x90, 0x90];
            assert_eq!(next(Arch::X86_64, &code, &[3, 6], 0), Some(expected));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_code_gives_a_range_around_the_offset(
            code in prop::collection::vec(prop_oneof![any::<u8>(), Just(0xeb), 0xf0..=0xff_u8], 64),
            at in prop::collection::btree_set(1..64u32, 0..8),
            offset in 0..64u32,
            arch in prop_oneof![Just(Arch::X86_64), Just(Arch::Aarch64)],
        ) {
            let at: Vec<_> = at.into_iter().chain([64]).collect();
            let (range, scope) = next(arch, &code, &at, offset).unwrap();
            prop_assert!(range.contains(&offset) && at.contains(&scope));
        }
    }
}
