//! Reads the stacks of threads that stand still.

use perfpipe_formats::raw::{Region, Sample};

use super::memory::Blocks;
use crate::runtimes::objects::Objects;
use crate::runtimes::recipe::Machine;
use crate::runtimes::runtime::Loaded;
use crate::sys::memory::ProcessMemory;
use crate::sys::ptrace;

/// As much as BPF copies by default, and as the kernel does of a stack whose top is not known.
const STACK_BYTES: u64 = 1 << 20;
const UNBOUNDED_STACK_BYTES: u64 = 64 << 10;
/// Code may keep values this far below its stack pointer.
const RED_ZONE: u64 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// The kernel's number of r15 or x28.
const INSTRUCTION_REGISTER: u32 = if cfg!(target_arch = "x86_64") { 23 } else { 28 };

/// Follows the recipe for the threads of one process.
pub(super) struct ScriptReader {
    machine: Machine,
    blocks: Blocks,
    objects: Objects,
}

impl ScriptReader {
    pub(super) fn new(pid: u32, objects: &Objects) -> Self {
        Self { machine: Machine::new(), blocks: Blocks::new(pid), objects: objects.clone() }
    }

    pub(super) fn read(&mut self, sample: &mut Sample, interpreter: &Loaded, thread_pointer: u64) {
        let Some(recipe) = interpreter.runtime.recipe() else { return };
        let instruction = sample.register(INSTRUCTION_REGISTER).unwrap_or(0);
        self.blocks.renew(sample.tid);
        let outcome = self.machine.run(
            recipe,
            [interpreter.bias, thread_pointer, instruction, sample.ip],
            &mut self.blocks,
        );
        outcome.objects.into_iter().for_each(|object| self.objects.add(object));
        (sample.script, sample.script_end) = (outcome.script, outcome.end.into());
    }
}

impl Drop for ScriptReader {
    fn drop(&mut self) {
        self.objects.forget(self.machine.sent());
    }
}

/// Gives its script frames to the sample of a thread that is asleep.
pub(in crate::runtimes) fn read_sleeper(
    sample: &mut Sample,
    interpreter: &Loaded,
    objects: &Objects,
) {
    if let Some(near_pointer) = ptrace::within_thread_descriptor(sample.tid) {
        ScriptReader::new(sample.pid, objects).read(sample, interpreter, near_pointer);
    }
}

/// Copies the stack from `sp` to the nearest of `tops` above it.
pub(super) fn copy_stack(sample: &mut Sample, sp: u64, tops: [u64; 2]) {
    let heights = tops.into_iter().filter_map(|top| top.checked_sub(sp));
    let height = heights.min().filter(|&height| height <= STACK_BYTES);
    let (address, memory) = (sp.wrapping_sub(RED_ZONE), ProcessMemory::new(sample.tid));
    let mut bytes = vec![0; (height.unwrap_or(UNBOUNDED_STACK_BYTES) + RED_ZONE) as usize];
    let length = memory.read_some(address, &mut bytes).unwrap_or(0);
    sample.stack_full = height.is_none() && length == bytes.len();
    bytes.truncate(length);
    sample.stack.extend((length > 0).then(|| Region { address, bytes: bytes.into() }));
}
