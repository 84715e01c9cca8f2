//! Finds the native frame that runs each group of script frames: by an address on the stack, or
//! else by counting the calls of the eval loop.

use std::ops::Range;

use perfpipe_formats::raw::{Runtime, RuntimeKind, ScriptFunction};

use crate::address::{RunAddress, UnwoundFrame};

/// No call of an eval loop takes this much of the stack.
const LARGEST_FRAME: u64 = 1 << 20;

pub(super) struct Group {
    /// Its part of the sample's pairs of a function and a position.
    pub(super) frames: Range<usize>,
    /// An address in the native frame that runs it, or 0.
    anchor: u64,
    /// The index of that frame. One past the last stands for all that the unwinder did not reach.
    pub(super) host: usize,
}

/// The groups of one sample, innermost first.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) all: Vec<Group>,
    /// The indexes of the native frames that are calls of the eval loop.
    calls: Vec<usize>,
}

pub(super) fn within(bounds: &[u64], RunAddress(address): RunAddress) -> bool {
    bounds.as_chunks().0.iter().any(|&[start, end]| (start..end).contains(&address))
}

impl Groups {
    /// Frames past the end of the last group count only with `keeps_rest`.
    pub(super) fn split(&mut self, pairs: &[[u64; 2]], keeps_rest: bool) {
        self.all.clear();
        let mut start = 0;
        for (index, &[function, anchor]) in pairs.iter().enumerate() {
            if function == ScriptFunction::GROUP_END {
                self.all.push(Group { frames: start..index, anchor, host: 0 });
                start = index + 1;
            }
        }
        if keeps_rest && start < pairs.len() {
            self.all.push(Group { frames: start..pairs.len(), anchor: 0, host: 0 });
        }
    }

    /// Finds the host of each group, and drops the empty ones. Gives `false` if a native stack that
    /// `reaches_root` has none for one. `is_whole` says that the script's frames do so too.
    pub(super) fn place(
        &mut self,
        runtime: &Runtime,
        native: &[UnwoundFrame],
        reaches_root: bool,
        is_whole: bool,
    ) -> bool {
        let is_loop = |index: usize| {
            native.get(index).is_some_and(|frame| within(&runtime.eval_loop, frame.address))
        };
        let (mut next, mut placed) = (0, 0);
        self.calls.clear();
        if self.all.last().is_some_and(|group| group.anchor == 0) {
            self.calls.extend((0..native.len()).filter(|&index| is_loop(index)));
        }
        if self.all.first().is_some_and(|group| group.anchor == 0) {
            if self.calls.len() < self.all.len() && runtime.kind() != RuntimeKind::Python {
                // Compiled code can take the place of the loop's frame.
                let is_in_place =
                    |&index: &usize| native[index].is_generated() && !is_loop(index + 1);
                self.calls.extend((0..native.len()).filter(is_in_place));
                self.calls.sort_unstable();
            }
            // The innermost call of the loop may not have linked its frame, or the other way round.
            if is_whole && self.calls.len() == self.all.len() + 1 {
                next = self.calls[0] + 1;
            } else if is_whole && self.calls.len() + 1 == self.all.len() && !native.is_empty() {
                placed = 1;
            }
        }
        for group in &mut self.all[placed..] {
            let host = match group.anchor {
                0 => self.calls.get(self.calls.partition_point(|&call| call < next)).copied(),
                anchor => (next..native.len()).find(|&index| holds(native, index, anchor)),
            };
            // The outermost frame that was reached has no known end.
            let last = || native.len().checked_sub(1).filter(|&it| it >= next && is_loop(it));
            match host.or_else(last) {
                Some(host) => (group.host, next) = (host, host + 1),
                None if group.frames.is_empty() => {}
                None if reaches_root => return false,
                None => (group.host, next) = (native.len(), native.len()),
            }
        }
        self.all.retain(|group| !group.frames.is_empty());
        true
    }
}

/// Whether `address` lies in the stack frame of `native[index]`.
fn holds(native: &[UnwoundFrame], index: usize, address: u64) -> bool {
    let (frame, caller) = (native[index], native.get(index + 1));
    // A frame on an alternate signal stack ends nowhere near its caller.
    caller.is_some_and(|caller| {
        frame.sp != 0
            && (frame.sp..caller.sp).contains(&address)
            && address - frame.sp < LARGEST_FRAME
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::ModuleAddress;

    /// The hosts of one frame for each of `anchors`. In `stack`, `L` is a call of the loop, and
    /// each frame takes 100 bytes from 1,000 on.
    fn hosts(stack: &str, anchors: &[u64], reaches_root: bool) -> Option<Vec<usize>> {
        let runtime = Runtime { eval_loop: vec![b'L'.into(), b'M'.into()], ..Runtime::default() };
        let frame = |(index, code): (u64, u8)| UnwoundFrame {
            sp: 1000 + 100 * index,
            ..UnwoundFrame::at(ModuleAddress::default(), RunAddress(code.into()))
        };
        let native: Vec<_> = (0..).zip(stack.bytes()).map(frame).collect();
        let pairs: Vec<_> = anchors.iter().flat_map(|&anchor| [[7, 0], [0, anchor]]).collect();
        let mut groups = Groups::default();
        groups.split(&pairs, false);
        let is_placed = groups.place(&runtime, &native, reaches_root, reaches_root);
        is_placed.then(|| groups.all.iter().map(|group| group.host).collect())
    }

    #[test]
    fn an_address_finds_its_frame_whatever_that_is_called() {
        assert_eq!(hosts("LccLc", &[1150, 1300], true), Some(vec![1, 3]));
        assert_eq!(hosts("LccLc", &[1300, 1150], true), None);
        assert_eq!(hosts("cLc", &[1100, 5000], true), None);
    }

    #[test]
    fn groups_beyond_a_cut_stack_go_outside_it() {
        assert_eq!(hosts("cLc", &[1100, 5000, 6000], false), Some(vec![1, 3, 3]));
        assert_eq!(hosts("cL", &[1100, 5000], false), Some(vec![1, 2]));
    }

    #[test]
    fn calls_are_counted_from_the_root() {
        assert_eq!(hosts("cLcLc", &[0, 0], true), Some(vec![1, 3]));
        assert_eq!(hosts("LcLcLc", &[0, 0], true), Some(vec![2, 4]));
        assert_eq!(hosts("ccLc", &[0, 0], true), Some(vec![0, 2]));
        assert_eq!(hosts("ccLc", &[0, 0, 0], true), None);
    }
}
