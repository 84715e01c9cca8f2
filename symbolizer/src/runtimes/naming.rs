//! Finishes the stack of a process that runs a virtual machine.

use perfpipe_formats::Arch;
use perfpipe_formats::raw::{RuntimeKind, Sample};

use super::node;
use super::vm::Vm;
use crate::address::{ModuleKey, RunAddress, UnwoundFrame};
use crate::space::AddressSpace;

/// Names those of `frames`, innermost first, that are still only addresses in generated code, and
/// marks the machine's own frames between two of the program's.
pub(crate) fn name_frames(
    vm: &mut Vm,
    (sample, arch): (&Sample, Option<Arch>),
    space: &AddressSpace,
    frames: &mut Vec<UnwoundFrame>,
) {
    let serial = space.module(RunAddress(vm.start.address)).map(|module| module.serial);
    if vm.start.kind() == RuntimeKind::Node {
        node::add_interpreted_frames(vm, (sample, arch), serial, frames);
    }
    if frames.iter().any(UnwoundFrame::is_generated) {
        for frame in std::mem::replace(frames, Vec::with_capacity(frames.len() * 2)) {
            match frame.is_generated().then(|| vm.code(frame.address)).flatten() {
                Some(code) => code.push(frame.address, frame.sp, frames),
                None => frames.push(frame),
            }
        }
    }
    let is_script = |it: &UnwoundFrame| matches!(it.instruction.module, ModuleKey::Script(_));
    let between = frames.iter().position(is_script).zip(frames.iter().rposition(is_script));
    for frame in between.map_or(&mut [][..], |(first, last)| &mut frames[first..last]) {
        let module = &mut frame.instruction.module;
        if let Some(serial) = serial.filter(|&it| *module == ModuleKey::File(it)) {
            *module = ModuleKey::Interpreter(serial);
        } else if let ModuleKey::Stub { is_hidden } = module {
            *is_hidden = true;
        }
    }
}
