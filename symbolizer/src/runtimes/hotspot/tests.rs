//! Steps out of small methods at each of their instructions.

use perfpipe_formats::raw::{Region, RuntimeKind, VmCode, VmLocation, VmStart};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::address::Arrival;
use crate::runtimes::vm::VmFunctions;

const METHOD: u64 = 0x1000;
const CALL_STUB: u64 = 0x2000;
const NATIVE: u64 = 0x9000;
const STACK: u64 = 0x7000;
/// The call stub's frame pointer, and its stack pointer when it calls the method.
const ENTRY_FP: u64 = STACK + 0x60;
const ENTRY_SP: u64 = STACK + 0x40;

fn machine(method: VmCode) -> Vm {
    let mut vm = Vm::new(VmStart {
        kind: RuntimeKind::HotSpot.into(),
        code_start: METHOD,
        code_end: 0x3000,
        call_stub_return: CALL_STUB + 8,
        ..VmStart::default()
    });
    let stub =
        VmCode { start: CALL_STUB, length: 16, kind: CodeKind::Stub.into(), ..VmCode::default() };
    let length = method.bytes.len() as u32;
    for code in [VmCode { start: METHOD, length, stubs_offset: length, ..method }, stub] {
        let function = Some(VmLocation::default());
        vm.add_code(VmCode { function, ..code }, &mut VmFunctions::default());
    }
    vm
}

/// `slots` are words of the stack, by their distance below `ENTRY_SP`.
fn unwind(
    (vm, arch): (&Vm, Arch),
    (offset, depth, fp): (u64, u64, u64),
    link: u64,
    slots: &[(u64, u64)],
) -> Result<(u64, usize), StackEnd> {
    let mut words = [0; 16];
    words[(ENTRY_FP + 8 - STACK) as usize / 8] = NATIVE;
    for (below, word) in slots {
        words[(ENTRY_SP - below - STACK) as usize / 8] = *word;
    }
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let sample = Sample { stack: vec![Region { address: STACK, bytes }], ..Sample::default() };
    let (pc, sp) = (METHOD + offset, ENTRY_SP - depth);
    let frame = JavaFrame { pc, arrival: Arrival::Stopped, sp, fp: Some(fp) };
    let (mut registers, mut frames) = (Registers::default(), Vec::new());
    registers[30] = Some(link);
    let stack = JavaStack { vm, sample: &sample, arch, address_mask: u64::MAX, most_frames: 99 };
    stack.unwind(frame, registers, &mut frames).map(|caller| (caller.pc, frames.len()))
}

fn compiled(bytes: &[u8], returns_to: u32) -> Vm {
    let (kind, bytes) = (CodeKind::Compiled.into(), bytes.to_vec().into());
    machine(VmCode {
        kind,
        bytes,
        frame_bytes: 32,
        positions: vec![returns_to],
        ..VmCode::default()
    })
}

const BOTH: &[(u64, u64)] = &[(8, CALL_STUB + 8), (16, ENTRY_FP)];

#[test]
fn every_instruction_of_a_method_for_x86_has_its_caller() {
    // push rbp; sub rsp, 16; push rax; pop rbp; call; add rsp, 16; pop rbp; ret
    let code = b"\x55\x48\x83\xec\x10\x50\x5d\xe8\xff\x0f\0\0\x48\x83\xc4\x10\x5d\xc3";
    let vm = compiled(code, 12);
    let states = [(0, 8, ENTRY_FP), (1, 16, ENTRY_FP), (5, 32, ENTRY_FP), (6, 40, ENTRY_FP)];
    for state in states.into_iter().chain([(7, 32, 7), (12, 32, 7), (16, 16, 7), (17, 8, ENTRY_FP)])
    {
        let slots = if state.1 > 8 { BOTH } else { &BOTH[..1] };
        assert_eq!(unwind((&vm, Arch::X86_64), state, 0, slots), Ok((NATIVE, 2)), "{state:?}");
    }
}

#[test]
fn every_instruction_of_a_method_for_arm_has_its_caller() {
    // sub sp, sp, #32; stp x29, x30, [sp, #16]; bl; ldp x29, x30, [sp, #16]; add sp, sp, #32; ret
    let code = [0xd100_83ff_u32, 0xa901_7bfd, 0x9400_0400, 0xa941_7bfd, 0x9100_83ff, 0xd65f_03c0];
    let vm = compiled(code.map(u32::to_le_bytes).as_flattened(), 12);
    let arm = (&vm, Arch::Aarch64);
    for state in [(0, 0, ENTRY_FP), (4, 32, ENTRY_FP), (16, 32, ENTRY_FP), (20, 0, ENTRY_FP)] {
        assert_eq!(unwind(arm, state, CALL_STUB + 8, &[]), Ok((NATIVE, 2)), "{state:?}");
    }
    for state in [(8, 32, 7), (12, 32, 7)] {
        assert_eq!(unwind(arm, state, 7, BOTH), Ok((NATIVE, 2)), "{state:?}");
    }
}

#[test]
fn a_return_address_that_follows_no_call_ends_the_stack() {
    let vm = compiled(b"\x90\x90\xc3\x90", 3);
    let end = unwind((&vm, Arch::X86_64), (0, 8, ENTRY_FP), 0, &[(8, METHOD + 2)]);
    assert_eq!(end, Err(StackEnd::ScriptBroken));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_code_gives_a_bounded_stack(
        bytes in prop::collection::vec(any::<u8>(), 1..200),
        kind in 1..8,
        frame_bytes in 0..48u32,
        offset in 0..200u64,
    ) {
        let positions = vec![offset as u32];
        let vm = machine(VmCode { bytes: bytes.into(), kind, frame_bytes, positions, ..VmCode::default() });
        let slots = [8, 16, 24, 32].map(|below| (below, METHOD + offset));
        for arch in [Arch::X86_64, Arch::Aarch64] {
            let frames = unwind((&vm, arch), (0, 32, ENTRY_SP), METHOD + offset, &slots);
            prop_assert!(frames.is_err() || frames.is_ok_and(|(_, count)| count < 99));
        }
    }
}
