//! Writes the BPF program that runs before each sample.
//!
//! It settles on at most two ranges of memory, the alternate signal stack if that is in use and
//! then the thread's own, and sends them page by page. Its variables live in a map, where the
//! verifier does not follow their values; that keeps verification to a few milliseconds.

mod copy;
mod signal;
mod top;

use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::asm::Register::{self, Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::asm::{Asm, Code, Helper, Label, Place, Test};
use super::fragment::{self, Fragment};
use super::kernel::Kernel;

/// Memory is read in fragments that never cross a multiple of this, the smallest page size.
const PAGE: i32 = 4096;
/// x86-64 code may keep values this far below its stack pointer.
const RED_ZONE: i32 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// The address of this run's [`Workspace`], in every function.
const WORK: Register = R6;
/// The sampled task, in the main function.
const TASK: Register = R9;

/// The main function's own stack, which it shares with its callbacks.
const SHARED: i32 = -16;
const SHARED_CONTEXT: i32 = 0;
const SHARED_WORK: i32 = 8;

/// What the program keeps for each lane of each CPU.
#[repr(C)]
struct Workspace {
    is_taken: u64,
    /// The stack pointer on the thread's own stack, and the goroutine register that goes with it.
    own_pointer: u64,
    goroutine: u64,
    is_32_bit: u64,
    alternate_start: u64,
    alternate_size: u64,
    mapping_end: u64,
    stops_at_hole: u64,
    /// The bytes that the size limit still allows.
    budget: u64,
    /// The next address to read, and where the current range ends.
    cursor: u64,
    end: u64,
    /// The range after the current one; `next_high` is 0 if there is none.
    next_low: u64,
    next_high: u64,
    /// What the kernel answered to the last fragment.
    error: u64,
    fragment: Fragment,
    /// User memory that has just been read. It follows `fragment` so that both are sent as one.
    page: [u8; PAGE as usize],
    /// It has a spare page at its end, because the verifier cannot see that a read stays in one.
    shadow: [u8; 0],
}

/// The place of a 64-bit member of the workspace.
macro_rules! work {
    ($($member:ident).+) => {
        WORK.word(std::mem::offset_of!(Workspace, $($member).+) as i32)
    };
}
use work;

const fn piece_half(offset: usize) -> Place {
    WORK.half((offset_of!(Workspace, fragment) + offset) as i32)
}

const BIAS: Place = piece_half(offset_of!(Fragment, bias));
const SAME: Place = piece_half(offset_of!(Fragment, same));
const FRESH: Place = piece_half(offset_of!(Fragment, fresh));
const FLAGS: Place = piece_half(offset_of!(Fragment, flags));
const LANE: Place = piece_half(offset_of!(Fragment, lane));
const SHADOW_BYTES: Place = piece_half(offset_of!(Fragment, shadow_bytes));
const PAGE_AT: i32 = offset_of!(Workspace, page) as i32;

/// The size of one workspace.
pub(super) fn workspace_bytes(shadow_bytes: u32) -> u32 {
    size_of::<Workspace>() as u32 + shadow_bytes + PAGE as u32
}

/// The shadow in a copy of a workspace.
pub(super) fn shadow_in(mut workspace: Vec<u8>) -> Vec<u8> {
    workspace.truncate(workspace.len() - PAGE as usize);
    workspace.drain(..offset_of!(Workspace, shadow));
    workspace
}

/// All that the program depends on.
pub(super) struct Settings<'a> {
    pub(super) kernel: &'a Kernel,
    /// The program takes the first that is free. `workspaces` has that many for each CPU.
    pub(super) lanes: Range<u32>,
    pub(super) workspaces: BorrowedFd<'a>,
    pub(super) outlets: BorrowedFd<'a>,
    pub(super) stack_bytes: i32,
    /// A power of two.
    pub(super) shadow_bytes: i32,
}

pub(super) fn write(settings: &Settings<'_>) -> Code {
    let mut asm = Asm::default();
    let a = &mut asm;
    let [main, release, keep_sample, copy, copy_page, note_mapping, search, search_32] = a.labels();

    a.function(main);
    take_workspace(a, settings, keep_sample);
    start_stack(a, settings, release);
    signal::leave_alternate_stack(a, settings.kernel, [search, search_32], copy);
    top::choose_own_range(a, settings, note_mapping);
    a.place(copy);
    repeat(a, settings.stack_bytes / PAGE + 8, copy_page);
    copy::finish(a, settings);
    a.place(release).load(R1, work!(error)).store(work!(error), 0).store(work!(is_taken), 0);
    // The kernel has counted a fragment that did not fit as a lost record: it stands for the
    // sample.
    a.jump_if(R1, Test::Differs, -libc::ENOSPC, keep_sample);
    a.exit_with(0);
    a.place(keep_sample).exit_with(1);

    copy::page_function(a.function(copy_page), settings);
    top::mapping_function(a.function(note_mapping), settings.kernel);
    signal::search_function(a.function(search), settings.kernel);
    if settings.kernel.registers_code_segment.is_some() {
        signal::search_32_bit_function(a.function(search_32));
    }
    asm.finish()
}

fn take_workspace(a: &mut Asm, settings: &Settings<'_>, none: Label) {
    let (key, taken) = (Frame.half(SHARED - 4), a.label());
    a.store(Frame.word(SHARED + SHARED_CONTEXT), R1);
    a.call(Helper::CpuNumber).set(R7, R0).mul(R7, settings.lanes.len() as i32);
    for lane in settings.lanes.clone() {
        a.store(key, R7).add(R7, 1);
        a.set_map(R1, settings.workspaces).address_of(R2, key).call(Helper::MapLookup);
        a.jump_if(R0, Test::Equal, 0, none).set(WORK, R0).store(LANE, lane as i32);
        a.set(R1, 1).exchange(work!(is_taken), R1).jump_if(R1, Test::Equal, 0, taken);
    }
    a.jump(none);
    a.place(taken).store(Frame.word(SHARED + SHARED_WORK), WORK);
    a.store(SHADOW_BYTES, settings.shadow_bytes);
}

/// Notes the user registers and resets the workspace. Kernel threads go to `no_stack`.
fn start_stack(a: &mut Asm, settings: &Settings<'_>, no_stack: Label) {
    /// The x86-64 kernel's code segment for 32-bit programs.
    const SEGMENT_32: i32 = 0x23;
    /// Whole pages, and an odd number of them, so that all biases occur.
    const SPREAD: i32 = 40_503 * PAGE;
    let kernel = settings.kernel;
    a.call(Helper::CurrentTask).set(TASK, R0);
    a.load(R1, TASK.word(kernel.task_memory)).jump_if(R1, Test::Equal, 0, no_stack);
    a.set(R1, TASK).call(Helper::UserRegisters);
    a.load(R1, R0.word(kernel.registers_stack_pointer)).jump_if(R1, Test::Below, PAGE, no_stack);
    a.store(work!(fragment.stack_pointer), R1).store(work!(own_pointer), R1);
    a.load(R1, R0.word(kernel.registers_goroutine)).store(work!(goroutine), R1);
    if let Some(segment) = kernel.registers_code_segment {
        let is_64_bit = a.label();
        a.store(work!(is_32_bit), 0).load(R1, R0.quarter(segment));
        a.jump_if(R1, Test::Differs, SEGMENT_32, is_64_bit);
        a.store(work!(is_32_bit), 1).place(is_64_bit);
    }
    a.call(Helper::PidAndTid).mul(R0, SPREAD).store(BIAS, R0);
    a.store(FLAGS, fragment::FIRST as i32).store(work!(budget), settings.stack_bytes);
    for place in [work!(cursor), work!(end), work!(next_high), work!(fragment.address)] {
        a.store(place, 0);
    }
    a.store(work!(stops_at_hole), 0);
}

/// Makes the stack whose pointer is R7, with R8 bytes above it, the next range, as far as the
/// budget goes.
fn set_next_range(a: &mut Asm) {
    let fits = a.label();
    a.sub(R7, RED_ZONE).add(R8, RED_ZONE);
    a.load(R1, work!(budget)).jump_if(R8, Test::AtMost, R1, fits);
    add_flag(a, fragment::FULL).set(R8, R1).place(fits);
    a.sub(R1, R8).store(work!(budget), R1);
    a.store(work!(next_low), R7).add(R8, R7).store(work!(next_high), R8);
}

fn add_flag(a: &mut Asm, flag: u32) -> &mut Asm {
    a.load(R0, FLAGS).or(R0, flag as i32).store(FLAGS, R0)
}

fn clear_flag(a: &mut Asm, flag: u32) -> &mut Asm {
    a.load(R0, FLAGS).and(R0, !flag as i32).store(FLAGS, R0)
}

/// Reads `bytes` of user memory at R3 into the page, or goes to `unreadable`. It never waits, so a
/// page that is not in memory is unreadable.
fn read_user(a: &mut Asm, bytes: i32, unreadable: Label) {
    a.address_of(R1, work!(page)).set(R2, bytes).call(Helper::ReadUser);
    a.jump_if(R0, Test::Differs, 0, unreadable);
}

/// Calls `function` at most `times` times, until it returns 1. It gets the shared stack in R2.
fn repeat(a: &mut Asm, times: i32, function: Label) {
    a.set(R1, times).set_function(R2, function).address_of(R3, Frame.word(SHARED));
    a.set(R4, 0).call(Helper::Loop);
}
