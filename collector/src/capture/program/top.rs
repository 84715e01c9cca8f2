//! The part of the program that finds where a thread's own stack ends.
//!
//! Nothing records that, but each kind of stack has a landmark at its top. A wrong one costs extra
//! bytes or gives a stack that is marked as cut; it never gives a wrong frame.

use super::{
    PAGE_AT, SHARED, SHARED_WORK, Settings, TASK, WORK, Workspace, add_flag, read_user,
    set_next_range, work,
};
use crate::capture::asm::Register::{self, Frame, R1, R2, R3, R4, R5, R7, R8};
use crate::capture::asm::{Asm, Helper, Label, Test};
use crate::capture::fragment;
use crate::capture::kernel::Kernel;

/// The stack pointer, and the bytes from there to the nearest landmark above it so far.
const POINTER: Register = R7;
const HEIGHT: Register = R8;

/// A program's entry code pops a few words before it starts to push.
const ENTRY_SLACK: i32 = 32;
/// The most that `perf_event_open` copies.
const KERNEL_COPY_BYTES: i32 = 64 << 10;

/// Offsets in Go's `g`, which have stood since Go 1.4. Its `m` starts with the address of the `g`
/// that owns the thread's system stack.
const GO_STACK_LOW: i32 = 0;
const GO_STACK_HIGH: i32 = 8;
const GO_THREAD: i32 = 48;
const GO_SMALLEST_STACK: i32 = 2048;
/// Go's heap holds both stacks and goroutines, so their addresses agree above this many bits.
const GO_HEAP_BITS: i32 = 38;

/// Makes the thread's own stack the next range.
pub(super) fn choose_own_range(a: &mut Asm, settings: &Settings<'_>, note_mapping: Label) {
    let kernel = settings.kernel;
    let [no_thread_local, found] = a.labels();
    a.load(POINTER, work!(own_pointer));

    // The main thread's stack ends where its arguments and environment begin.
    a.load(R1, TASK.word(kernel.task_memory)).load(HEIGHT, R1.word(kernel.memory_start_stack));
    a.add(HEIGHT, ENTRY_SLACK).sub(HEIGHT, POINTER);
    a.jump_if(HEIGHT, Test::AtMost, settings.stack_bytes, found);

    try_go(a.load(R3, work!(goroutine)), found);
    if cfg!(target_arch = "x86_64") {
        // Assembly and the vDSO use the register for other things; a thread-local has the same.
        a.load(R3, TASK.word(kernel.task_thread_pointer)).sub(R3, 8);
        read_go_heap(a, 8, no_thread_local);
        try_go(a.load(R3, WORK.word(PAGE_AT)), found);
    }

    // glibc and musl put a thread's descriptor above its stack. The thread pointer leads there, and
    // so does glibc's exit word, which serves 32-bit programs too.
    a.place(no_thread_local);
    for landmark in [kernel.task_thread_pointer, kernel.task_exit_word] {
        a.load(R1, TASK.word(landmark)).sub(R1, POINTER).min(HEIGHT, R1);
    }
    a.jump_if(HEIGHT, Test::AtMost, settings.stack_bytes, found);

    use_mapping(a, settings, note_mapping, found);
    set_next_range(a.place(found));
}

/// Settles the height of a stack with no landmark in reach: a very deep one, or a coroutine's.
/// Looking up a mapping is slow, and fails while the process changes its mappings, so it is last.
fn use_mapping(a: &mut Asm, settings: &Settings<'_>, note_mapping: Label, found: Label) {
    let [mapped, unbounded] = a.labels();
    a.store(work!(mapping_end), 0);
    a.set(R1, TASK).set(R2, POINTER).set_function(R3, note_mapping);
    a.address_of(R4, Frame.word(SHARED)).set(R5, 0).call(Helper::FindMapping);
    a.load(R1, work!(mapping_end)).jump_if(R1, Test::Differs, 0, mapped);
    // In the middle of an `exec` the stack is gone, and each hole would cost a page fault.
    a.store(work!(stops_at_hole), 1).jump(unbounded);

    a.place(mapped).sub(R1, POINTER).jump_if(HEIGHT, Test::AtMost, R1, found);
    a.set(HEIGHT, R1).jump_if(HEIGHT, Test::AtMost, settings.stack_bytes, found);

    // The stack lies in a heap, and most of what follows it is not stack.
    a.place(unbounded).set(HEIGHT, (settings.stack_bytes / 4).max(KERNEL_COPY_BYTES));
    add_flag(a, fragment::FULL);
}

/// The function that the kernel calls with the mapping around the stack pointer.
pub(super) fn mapping_function(a: &mut Asm, kernel: &Kernel) {
    a.load(WORK, R3.word(SHARED_WORK));
    a.load(R1, R2.word(kernel.mapping_end)).store(work!(mapping_end), R1).exit_with(0);
}

/// Goes to `found` if R3 is a goroutine, and the stack is its own or its thread's system stack.
fn try_go(a: &mut Asm, found: Label) {
    let not_go = a.label();
    try_goroutine(a, found, not_go);
    read_go_heap(a.load(R3, WORK.word(PAGE_AT + GO_THREAD)), 8, not_go);
    try_goroutine(a.load(R3, WORK.word(PAGE_AT)), found, not_go);
    a.place(not_go);
}

/// Falls through if R3 is a goroutine whose stack is another one.
fn try_goroutine(a: &mut Asm, found: Label, not_go: Label) {
    let elsewhere = a.label();
    read_go_heap(a, GO_THREAD + 8, not_go);
    a.load(R1, WORK.word(PAGE_AT + GO_STACK_LOW)).load(R2, WORK.word(PAGE_AT + GO_STACK_HIGH));
    // Go's stacks are aligned, and their sizes are powers of two.
    a.jump_if(R1, Test::SharesBits, GO_SMALLEST_STACK - 1, not_go);
    a.set(R3, R2).sub(R3, R1).jump_if(R3, Test::Below, GO_SMALLEST_STACK, not_go);
    a.set(R4, R3).sub(R4, 1).jump_if(R4, Test::SharesBits, R3, not_go);
    a.jump_if(POINTER, Test::AtMost, R1, elsewhere).jump_if(POINTER, Test::Above, R2, elsewhere);
    a.set(HEIGHT, R2).sub(HEIGHT, POINTER).jump(found);
    a.place(elsewhere);
}

/// Reads at R3 unless that is far from the stack. A failed read costs a page fault.
fn read_go_heap(a: &mut Asm, bytes: i32, not_go: Label) {
    a.set(R1, R3).xor(R1, POINTER).shift_right(R1, GO_HEAP_BITS);
    a.jump_if(R1, Test::Differs, 0, not_go);
    read_user(a, bytes, not_go);
}
