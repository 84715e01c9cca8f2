//! Puts the frames of an interpreted script at their places among the native ones.
//!
//! The frames come in groups, one for each native frame that runs some. A group goes just outside
//! that frame, which is found by an address on the stack, or else by counting calls of the eval
//! loop.

use std::ops::Range;

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Runtime, Sample, ScriptEnd, ScriptFunction};

use crate::address::{ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};
use crate::space::AddressSpace;

/// Scratch space for one sample after another.
#[derive(Default)]
pub(crate) struct Interleaver {
    groups: Vec<Group>,
    native: Vec<UnwoundFrame>,
}

struct Group {
    /// Its part of the sample's pairs of a function and a position.
    frames: Range<usize>,
    /// An address in the native frame that runs it, or 0.
    anchor: u64,
    /// The index of that frame. One past the last stands for all that the unwinder did not reach.
    host: usize,
}

fn within(bounds: &[u64], RunAddress(address): RunAddress) -> bool {
    bounds.as_chunks().0.iter().any(|&[start, end]| (start..end).contains(&address))
}

impl Interleaver {
    /// Adds the script frames of `sample` to its native `frames`, innermost first, which stop
    /// because of `end`. Returns why the whole stack stops.
    pub(crate) fn interleave(
        &mut self,
        sample: &Sample,
        space: &AddressSpace,
        frames: &mut Vec<UnwoundFrame>,
        end: StackEnd,
    ) -> StackEnd {
        let Some(runtime) = space.interpreter.as_deref().filter(|it| it.has_script_frames) else {
            return end;
        };
        let script_end = match sample.script_end() {
            ScriptEnd::Root => StackEnd::Root,
            ScriptEnd::Broken => StackEnd::ScriptBroken,
            ScriptEnd::Limit => StackEnd::DepthLimit,
            ScriptEnd::Unread => StackEnd::ScriptUnread,
        };
        if sample.script.is_empty() {
            // Outside the eval loop nothing is missing, as while the interpreter starts. One call
            // of the loop may be yet to link its frame.
            let calls = frames.iter().filter(|it| within(&runtime.eval_loop, it.address)).count();
            return match (end, script_end, calls) {
                (StackEnd::Root, StackEnd::Root, 2..) => StackEnd::ScriptBroken,
                (StackEnd::Root, _, 1..) => script_end,
                _ => end,
            };
        }
        let pairs = sample.script.as_chunks().0;
        self.split(pairs, script_end == StackEnd::DepthLimit);
        let is_whole = end == StackEnd::Root && script_end == StackEnd::Root;
        if !self.place(runtime, frames, is_whole, end == StackEnd::Root) {
            return StackEnd::ScriptBroken;
        }
        if let Some(last) = self.groups.last().filter(|_| script_end == StackEnd::DepthLimit) {
            frames.truncate(last.host + 1);
        }
        let module = space.module(RunAddress(runtime.address)).map(|module| module.serial);
        self.merge(pairs, runtime, module, frames);
        if end == StackEnd::Root { script_end } else { end }
    }

    /// Frames past the end of the last group count only if it is the limit that has cut them off.
    fn split(&mut self, pairs: &[[u64; 2]], keeps_rest: bool) {
        self.groups.clear();
        let mut start = 0;
        for (index, &[function, anchor]) in pairs.iter().enumerate() {
            if function == ScriptFunction::GROUP_END {
                self.groups.push(Group { frames: start..index, anchor, host: 0 });
                start = index + 1;
            }
        }
        if keeps_rest && start < pairs.len() {
            self.groups.push(Group { frames: start..pairs.len(), anchor: 0, host: 0 });
        }
    }

    /// Finds the host of each group. Gives `false` if a whole native stack has none for one.
    fn place(
        &mut self,
        runtime: &Runtime,
        native: &[UnwoundFrame],
        is_whole: bool,
        reaches_root: bool,
    ) -> bool {
        let is_loop = |index: &usize| within(&runtime.eval_loop, native[*index].address);
        let mut next = 0;
        if is_whole && self.groups.first().is_some_and(|group| group.anchor == 0) {
            // The innermost call of the loop may be yet to link its frame, or have unlinked it.
            let mut calls = (0..native.len()).filter(is_loop);
            match calls.clone().count().checked_sub(self.groups.len()) {
                // A coroutine library leaves its parent's calls below its own.
                Some(0 | 2..) => {}
                Some(1) => next = calls.next().map_or(0, |innermost| innermost + 1),
                None => return false,
            }
        }
        for group in &mut self.groups {
            let host = match group.anchor {
                0 => (next..native.len()).find(is_loop),
                anchor => (next..native.len()).find(|&index| holds(native, index, anchor)),
            };
            // The outermost frame that was reached has no known end.
            let last =
                || Some(native.len().checked_sub(1)?).filter(|it| *it >= next && is_loop(it));
            match host.or_else(last) {
                Some(host) => (group.host, next) = (host, host + 1),
                None if group.frames.is_empty() => group.host = usize::MAX,
                None if reaches_root => return false,
                None => (group.host, next) = (native.len(), native.len()),
            }
        }
        self.groups.retain(|group| !group.frames.is_empty());
        true
    }

    fn merge(
        &mut self,
        pairs: &[[u64; 2]],
        runtime: &Runtime,
        module: Option<u32>,
        frames: &mut Vec<UnwoundFrame>,
    ) {
        let Some(innermost) = self.groups.first().map(|group| group.host) else { return };
        std::mem::swap(frames, &mut self.native);
        frames.clear();
        let script = |&[id, position]: &[u64; 2]| UnwoundFrame {
            instruction: ModuleAddress { module: ModuleKey::Script(position as u32), address: id },
            address: RunAddress(0),
            sp: 0,
        };
        let mut groups = self.groups.iter().peekable();
        let mut follows_group = false;
        for (index, &(mut frame)) in self.native.iter().enumerate() {
            // `-X perf` calls the loop through a stub that has the name of the function too.
            if std::mem::take(&mut follows_group) && frame.is_generated() {
                continue;
            }
            let is_plumbing = match index.cmp(&innermost) {
                std::cmp::Ordering::Less => {
                    within(&runtime.eval_loop, frame.address)
                        || within(&runtime.handlers, frame.address)
                }
                std::cmp::Ordering::Equal | std::cmp::Ordering::Greater => groups.peek().is_some(),
            };
            if let Some(serial) = module.filter(|_| is_plumbing)
                && frame.instruction.module == ModuleKey::File(serial)
            {
                frame.instruction.module = ModuleKey::Interpreter(serial);
            }
            frames.push(frame);
            if let Some(group) = groups.next_if(|group| group.host == index) {
                frames.extend(pairs[group.frames.clone()].iter().map(script));
                follows_group = true;
            }
        }
        frames.extend(groups.flat_map(|group| &pairs[group.frames.clone()]).map(script));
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

const LARGEST_FRAME: u64 = 1 << 20;
