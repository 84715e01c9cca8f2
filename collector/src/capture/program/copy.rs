//! The part of the program that reads the chosen ranges and sends what has changed.

use std::mem::offset_of;

use super::{
    BIAS, FRESH, PAGE, PAGE_AT, SAME, SHARED, SHARED_CONTEXT, SHARED_WORK, Settings, WORK,
    Workspace, add_flag, clear_flag, work,
};
use crate::capture::asm::Register::{self, Frame, R0, R1, R2, R3, R4, R5, R7, R8, R9};
use crate::capture::asm::{Asm, Helper, Label, Test};
use crate::capture::fragment::{self, Fragment};

/// Memory is compared and sent in aligned blocks of this size.
const BLOCK: i32 = 128;
const THIS_CPU: u32 = u32::MAX;

/// How many bytes at the start of the page that was read have to be sent.
const CHANGED: Register = R7;
/// The page's slot in the shadow.
const SLOT: Register = R8;
/// What the kernel passed to the program.
const CONTEXT: Register = R9;

/// Makes the next range the current one.
pub(super) fn start_next_range(a: &mut Asm) {
    a.load(R1, work!(next_low)).store(work!(fragment.low), R1);
    a.and(R1, -BLOCK).store(work!(cursor), R1).store(work!(fragment.address), R1);
    a.load(R1, work!(next_high)).store(work!(fragment.high), R1);
    a.add(R1, BLOCK - 1).and(R1, -BLOCK).store(work!(end), R1);
    a.store(work!(next_high), 0);
}

/// The function that deals with the memory from the cursor to the end of its page.
pub(super) fn page_function(a: &mut Asm, settings: &Settings<'_>) {
    let [hole, step_over, end_of_range, advance, go_on, stop] = a.labels();
    let length = Frame.word(-8);
    a.load(CONTEXT, R2.word(SHARED_CONTEXT)).load(WORK, R2.word(SHARED_WORK));

    a.load(R3, work!(cursor)).load(R1, work!(end)).jump_if(R3, Test::AtLeast, R1, end_of_range);
    a.set(R2, R3).or(R2, PAGE - 1).add(R2, 1).min(R2, R1).sub(R2, R3);
    a.jump_if(R2, Test::Above, PAGE, stop).store(length, R2).set(CHANGED, R2);
    a.address_of(R1, work!(page)).call(Helper::ReadUser).jump_if(R0, Test::Differs, 0, hole);

    a.load(R1, work!(cursor)).load(R2, BIAS).add(R1, R2).and(R1, settings.shadow_bytes - 1);
    a.set(SLOT, WORK).add(SLOT, offset_of!(Workspace, shadow) as i32).add(SLOT, R1);
    drop_unchanged_blocks(a, advance);
    send(a, settings, stop);
    // Only now may the shadow change, or it would run ahead of the reader's.
    a.set(R1, SLOT).set(R2, CHANGED).address_of(R3, work!(page)).call(Helper::ReadKernel);
    a.load(R1, work!(cursor)).add(R1, CHANGED).store(work!(fragment.address), R1);
    a.place(advance).load(R1, work!(cursor)).load(R2, length).add(R1, R2).store(work!(cursor), R1);
    a.place(go_on).exit_with(0);

    a.place(hole).load(R1, work!(stops_at_hole)).jump_if(R1, Test::Equal, 0, step_over);
    clear_flag(a, fragment::FULL).jump(stop);
    a.place(step_over);
    send_pending(a, settings, stop);
    a.load(R1, work!(cursor)).load(R2, length).add(R1, R2);
    a.store(work!(cursor), R1).store(work!(fragment.address), R1).jump(go_on);

    a.place(end_of_range).load(R1, work!(next_high)).jump_if(R1, Test::Equal, 0, stop);
    send_pending(a, settings, stop);
    start_next_range(a);
    a.jump(go_on);

    a.place(stop).exit_with(1);
}

/// Sends the last fragment, in the main function.
pub(super) fn finish(a: &mut Asm, settings: &Settings<'_>) {
    let done = a.label();
    a.load(R1, work!(error)).jump_if(R1, Test::Differs, 0, done);
    a.load(CONTEXT, Frame.word(SHARED + SHARED_CONTEXT));
    add_flag(a, fragment::LAST).set(CHANGED, 0);
    send(a, settings, done);
    a.place(done);
}

/// Lowers [`CHANGED`] past the blocks that equal the shadow's, from the outer end, where a stack
/// changes least. Goes to `all_same` if none is left.
fn drop_unchanged_blocks(a: &mut Asm, all_same: Label) {
    let again = a.label();
    a.place(again).jump_if(CHANGED, Test::Below, BLOCK, all_same).sub(CHANGED, BLOCK);
    a.set(R1, WORK).add(R1, CHANGED).set(R2, SLOT).add(R2, CHANGED).set(R0, 0);
    for offset in (0..BLOCK).step_by(8) {
        a.load(R3, R1.word(PAGE_AT + offset)).load(R4, R2.word(offset)).xor(R3, R4).or(R0, R3);
    }
    a.jump_if(R0, Test::Equal, 0, again).add(CHANGED, BLOCK);
}

/// Reports the unchanged memory before the cursor, if there is any.
fn send_pending(a: &mut Asm, settings: &Settings<'_>, failed: Label) {
    let none = a.label();
    a.load(R1, work!(cursor)).load(R2, work!(fragment.address)).jump_if(R1, Test::Equal, R2, none);
    a.set(CHANGED, 0);
    send(a, settings, failed);
    a.place(none);
}

/// Sends a fragment: the unchanged memory before the cursor, and [`CHANGED`] bytes of the page.
fn send(a: &mut Asm, settings: &Settings<'_>, failed: Label) {
    a.load(R1, work!(cursor)).load(R2, work!(fragment.address)).sub(R1, R2);
    a.store(SAME, R1).store(FRESH, CHANGED);
    a.set(R1, CONTEXT).set_map(R2, settings.outlets).set_unsigned(R3, THIS_CPU);
    a.address_of(R4, work!(fragment)).set(R5, CHANGED).add(R5, size_of::<Fragment>() as i32);
    a.call(Helper::PerfEventOutput).store(work!(error), R0).jump_if(R0, Test::Differs, 0, failed);
    clear_flag(a, fragment::FIRST);
}
