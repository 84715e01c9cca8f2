//! Puts the frames of an interpreted script at their places among the native ones.
//!
//! The frames come in groups, one for each native frame that runs some. A group goes just outside
//! that frame.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Runtime, RuntimeKind, Sample, ScriptEnd};

use super::groups::{Groups, within};
use crate::address::{ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};
use crate::space::AddressSpace;

/// No recorder sends as many frames.
const MOST_FRAMES: usize = 1 << 14;

/// Scratch space for one sample after another.
#[derive(Default)]
pub(crate) struct Interleaver {
    groups: Groups,
    native: Vec<UnwoundFrame>,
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
        // PHP has one chain of frames, which is the main thread's.
        if runtime.kind() == RuntimeKind::Php && sample.tid != sample.pid {
            return end;
        }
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
        let pairs = sample.script[..sample.script.len().min(2 * MOST_FRAMES)].as_chunks().0;
        self.groups.split(pairs, script_end == StackEnd::DepthLimit);
        let is_whole = end == StackEnd::Root && script_end == StackEnd::Root;
        if !self.groups.place(runtime, frames, end == StackEnd::Root, is_whole) {
            return StackEnd::ScriptBroken;
        }
        if let Some(last) = self.groups.all.last().filter(|_| script_end == StackEnd::DepthLimit) {
            frames.truncate(last.host + 1);
        }
        let module = space.module(RunAddress(runtime.address)).map(|module| module.serial);
        self.merge(pairs, runtime, module, frames);
        if end == StackEnd::Root { script_end } else { end }
    }

    fn merge(
        &mut self,
        pairs: &[[u64; 2]],
        runtime: &Runtime,
        module: Option<u32>,
        frames: &mut Vec<UnwoundFrame>,
    ) {
        let Some(innermost) = self.groups.all.first().map(|group| group.host) else { return };
        std::mem::swap(frames, &mut self.native);
        frames.clear();
        let script = |&[id, position]: &[u64; 2]| UnwoundFrame {
            instruction: ModuleAddress { module: ModuleKey::Script(position as u32), address: id },
            address: RunAddress(0),
            sp: 0,
        };
        let mut groups = self.groups.all.iter().peekable();
        let mut follows_group = false;
        // Ruby's loop runs all instructions in one more function, whose name may be stripped.
        let has_unnamed_handler =
            runtime.kind() == RuntimeKind::Ruby && runtime.handlers.is_empty();
        for (index, &(mut frame)) in self.native.iter().enumerate() {
            // Generated code that stands for a script's function would show that function twice.
            let is_host = groups.peek().is_some_and(|group| group.host == index);
            let is_scripts_own = match (runtime.kind(), std::mem::take(&mut follows_group)) {
                // `-X perf` calls the loop through a stub.
                (RuntimeKind::Python, follows_group) => follows_group,
                // PCRE generates code too.
                (RuntimeKind::Php, _) => is_host,
                (RuntimeKind::Ruby, _) => true,
                (RuntimeKind::Other | RuntimeKind::HotSpot | RuntimeKind::Node, _) => false,
            };
            let is_plumbing = match index.cmp(&innermost) {
                std::cmp::Ordering::Less => {
                    within(&runtime.eval_loop, frame.address)
                        || within(&runtime.handlers, frame.address)
                        || index + 1 == innermost && has_unnamed_handler
                }
                std::cmp::Ordering::Equal | std::cmp::Ordering::Greater => groups.peek().is_some(),
            };
            if let Some(serial) = module.filter(|_| is_plumbing)
                && frame.instruction.module == ModuleKey::File(serial)
            {
                frame.instruction.module = ModuleKey::Interpreter(serial);
            }
            if !(is_scripts_own && frame.is_generated()) {
                frames.push(frame);
            }
            while let Some(group) = groups.next_if(|group| group.host == index) {
                frames.extend(pairs[group.frames.clone()].iter().map(script));
                follows_group = true;
            }
        }
        frames.extend(groups.flat_map(|group| &pairs[group.frames.clone()]).map(script));
    }
}
