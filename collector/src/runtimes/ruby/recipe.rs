//! The recipe that finds a thread's execution context, and walks its control frames.
//!
//! A frame's position is the byte offset of its next instruction. A frame of Ruby code with the flag
//! `VM_FRAME_FLAG_FINISH` was entered by a call of the eval loop, and so ends a group.

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::Arch;
use perfpipe_formats::raw::ScriptEnd;

use super::names::{Globals, Names};
use super::yjit;
use crate::runtimes::layout::Layout;
use crate::runtimes::recipe::{Assembler, Label, Recipe, Register};

const ZERO: Register = Register::ZERO;
/// Where the virtual machine has its main thread, in every version.
const MAIN_THREAD: i64 = 40;
/// A thread's `pthread_t` is its thread pointer on x86, and lies a little below it on Arm.
const THREAD_DESCRIPTOR_BYTES: i64 = 4096;
/// The first word of a frame's environment has its kind and its flags.
const KIND: i64 = 0x7fff_0001;
const METHOD: i64 = 0x1111_0001;
/// The other kinds that run Ruby code: a block, a class, a file, `eval` and `rescue`.
const OTHER_KINDS: [i64; 5] = [0x2222_0001, 0x3333_0001, 0x4444_0001, 0x7777_0001, 0x7888_0001];
const C_METHOD: i64 = 0x5555_0001;
const PLACEHOLDER: i64 = 0x7999_0001;
const FINISH: i64 = 0x20;
const IN_C: i64 = 0x80;

pub(super) fn assemble(image: &Image, globals: Globals, at: &Layout) -> Recipe {
    let mut code = Assembler::new();
    let ([broken, is_built], [context, frame]) = (code.labels(), code.registers());
    let scratch = code.registers();
    find_context(&mut code, at, (globals.machine, context), scratch, broken);
    code.load(frame, context + at["context.frame"], broken);
    if globals.minor == 1 && image.arch() == Some(Arch::X86_64) {
        yjit::unless_building_frame(&mut code, image, scratch, is_built);
        code.set(frame, frame + at["frame.size"]);
    }
    code.place(is_built);
    frames(&mut Names::new(&mut code, at, globals, broken), [context, frame], broken);
    code.place(broken);
    code.stop(ScriptEnd::Broken);
    code.assemble()
}

/// The threads of the main Ractor are in a ring, with one link that is no thread.
fn find_context(
    code: &mut Assembler,
    at: &Layout,
    (machine, context): (LinkAddress, Register),
    [first, value]: [Register; 2],
    none: Label,
) {
    // Registers are scarce, and the context's is free until the end.
    let ([vm], thread, [each, next, found]) = (code.registers(), context, code.labels());
    code.load(vm, Register::BIAS + machine.0 as i64, none);
    code.if_equal(vm, 0, none);
    code.load(first, vm + MAIN_THREAD, none);
    code.if_equal(first, 0, none);
    code.set(thread, first);
    code.place(each);
    code.load(value, thread + at["thread.vm"], next);
    code.if_unequal(value, vm, next);
    code.load(value, thread + at["thread.native"], next);
    if let Some(id) = at.get("native.id") {
        code.if_equal(value, 0, next);
        code.load(value, value + id, next);
    }
    code.subtract(value, Register::THREAD_POINTER, value);
    code.if_below(value, THREAD_DESCRIPTOR_BYTES, found);
    code.place(next);
    code.load(thread, thread + 0, none);
    code.if_unequal(thread, first, each);
    code.jump(none);
    code.place(found);
    code.load(context, thread + at["thread.context"], none);
}

/// The frames are an array that grows downwards from the end of the context's stack.
fn frames(names: &mut Names<'_>, [context, frame]: [Register; 2], broken: Label) {
    let (at, code) = (names.at, &mut *names.code);
    let [end, flags, kind, environment, iseq, position, id] = code.registers();
    let [each, is_sound, in_c, emit, next, test] = code.labels();
    code.load(end, context + at["context.stack_words"], broken);
    code.multiply(end, 8, end);
    code.load(position, context + at["context.stack"], broken);
    code.add(end, end, position);
    // The context is of no further use, and registers are scarce.
    let innermost = context;
    code.set(innermost, frame);
    code.jump(test);

    code.place(each);
    code.load(environment, frame + at["frame.environment"], broken);
    code.load(flags, environment + 0, broken);
    code.and(kind, flags, KIND);
    code.if_equal(kind, PLACEHOLDER, next);
    code.if_bits(flags, IN_C, in_c);
    code.load(position, frame + at["frame.instruction"], broken);
    code.load(iseq, frame + at["frame.code"], broken);
    // A C compiler may let the interpreter make a frame the innermost before it is filled in.
    code.if_unequal(innermost, frame, is_sound);
    OTHER_KINDS.into_iter().for_each(|other| code.if_equal(kind, other, is_sound));
    code.if_unequal(kind, METHOD, broken);
    names.unless_method_runs([iseq, environment], broken);
    names.code.place(is_sound);
    names.ruby_method([iseq, environment, position, id]);
    names.code.place(emit);
    names.code.emit(id, position);
    names.code.and(flags, flags, FINISH | IN_C);
    names.code.if_unequal(flags, FINISH, next);
    names.code.emit(ZERO, 0);
    names.code.jump(next);

    names.code.place(in_c);
    names.code.if_unequal(kind, C_METHOD, next);
    names.code.set(position, 0);
    names.c_method([environment, id], emit);

    let code = &mut *names.code;
    code.place(next);
    code.set(frame, frame + at["frame.size"]);
    code.place(test);
    code.if_below(frame, end, each);
    code.if_unequal(frame, end, broken);
    code.stop(ScriptEnd::Root);
}
