//! The part of the program that follows a signal from an alternate stack back to the thread's own.
//!
//! The kernel saves the interrupted registers near the top of the alternate stack, below processor
//! state whose size varies. So the program searches downwards for them.

use super::{
    PAGE_AT, SHARED_WORK, TASK, WORK, Workspace, copy, read_user, repeat, set_next_range, work,
};
use crate::capture::asm::Register::{R1, R2, R3, R7, R8};
use crate::capture::asm::{Asm, Label, Test};
use crate::capture::kernel::Kernel;

/// More than the largest signal frame, which has x86's matrix registers or Arm's widest vectors.
const SEARCH_BYTES: i32 = 96 << 10;
const STEP: i32 = 16;
const STEP_32: i32 = 4;

/// If the stack pointer is on the alternate stack, makes that the current range, and looks up the
/// interrupted registers with one of the `search` functions. Goes to `not_found` without them.
pub(super) fn leave_alternate_stack(
    a: &mut Asm,
    kernel: &Kernel,
    [search, search_32]: [Label; 2],
    not_found: Label,
) {
    let [is_64_bit, searched, done] = a.labels();
    a.load(R1, TASK.word(kernel.task_alternate_stack)).store(work!(alternate_start), R1);
    a.load(R8, TASK.word(kernel.task_alternate_size)).store(work!(alternate_size), R8);
    a.load(R7, work!(own_pointer)).set(R2, R7).sub(R2, R1).jump_if(R2, Test::AtLeast, R8, done);

    a.add(R1, R8).and(R1, -STEP).store(work!(cursor), R1).store(work!(own_pointer), 0);
    a.sub(R8, R2);
    set_next_range(a);
    if kernel.registers_code_segment.is_some() {
        a.load(R1, work!(is_32_bit)).jump_if(R1, Test::Equal, 0, is_64_bit);
        repeat(a, SEARCH_BYTES / STEP_32, search_32);
        a.jump(searched);
    }
    repeat(a.place(is_64_bit), SEARCH_BYTES / STEP, search);
    copy::start_next_range(a.place(searched));
    a.load(R1, work!(own_pointer)).jump_if(R1, Test::Equal, 0, not_found);
    a.place(done);
}

/// The function that tries the next address for a `ucontext_t`, which names the alternate stack.
pub(super) fn search_function(a: &mut Asm, kernel: &Kernel) {
    const STACK_START: i32 = 16;
    const STACK_SIZE: i32 = 32;
    let [go_on, stop] = a.labels();
    step_down(a, STEP, stop);
    read_user(a, STACK_SIZE + 8, go_on);
    for (offset, expected) in
        [(STACK_START, work!(alternate_start)), (STACK_SIZE, work!(alternate_size))]
    {
        a.load(R1, WORK.word(PAGE_AT + offset)).load(R2, expected);
        a.jump_if(R1, Test::Differs, R2, go_on);
    }
    let saved = |offset| WORK.word(PAGE_AT + offset);
    read_user(a.load(R3, work!(cursor)), kernel.context.stack_pointer + 8, go_on);
    a.load(R1, saved(kernel.context.stack_pointer)).store(work!(own_pointer), R1);
    a.load(R1, saved(kernel.context.goroutine)).store(work!(goroutine), R1);
    a.place(stop).exit_with(1);
    a.place(go_on).exit_with(0);
}

/// The same for 32-bit x86, whose older kind of frame has only a `sigcontext`. That holds the
/// stack pointer twice, and the two segments that every such program runs in.
pub(super) fn search_32_bit_function(a: &mut Asm) {
    const STACK_POINTER: i32 = 28;
    const CODE_SEGMENT: i32 = 60;
    const STACK_POINTER_AGAIN: i32 = 68;
    const STACK_SEGMENT: i32 = 72;
    let [go_on, stop] = a.labels();
    step_down(a, STEP_32, stop);
    read_user(a, STACK_SEGMENT + 4, go_on);
    for (offset, expected) in [(CODE_SEGMENT, 0x23), (STACK_SEGMENT, 0x2b)] {
        a.load(R1, WORK.quarter(PAGE_AT + offset)).jump_if(R1, Test::Differs, expected, go_on);
    }
    a.load(R1, WORK.half(PAGE_AT + STACK_POINTER));
    a.load(R2, WORK.half(PAGE_AT + STACK_POINTER_AGAIN)).jump_if(R1, Test::Differs, R2, go_on);
    a.store(work!(own_pointer), R1);
    a.place(stop).exit_with(1);
    a.place(go_on).exit_with(0);
}

/// Lowers the cursor and leaves it in R3, or goes to `exhausted` at the stack pointer.
fn step_down(a: &mut Asm, step: i32, exhausted: Label) {
    a.load(WORK, R2.word(SHARED_WORK));
    a.load(R3, work!(cursor)).sub(R3, step).store(work!(cursor), R3);
    a.load(R1, work!(fragment.stack_pointer)).jump_if(R3, Test::Below, R1, exhausted);
}
