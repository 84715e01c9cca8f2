//! The recipe that finds a thread's state, and walks its frames.
//!
//! A frame's position is the byte offset of its instruction plus 2, so that 0 is a frame that has
//! not started. The frames that one call of the eval loop runs are a group. In 3.9 and 3.10 each is
//! a group of its own. Later versions keep a structure on the C stack for each call.

use perfpipe_binary::LinkAddress;
use perfpipe_formats::raw::{ScriptEnd, ScriptFunction};

use super::code::{FILE_WIDTH_SHIFT, NAME_WIDTH_SHIFT};
use crate::runtimes::layout::Layout;
use crate::runtimes::recipe::{Assembler, Label, Recipe, Register};

const ZERO: Register = Register::ZERO;
/// A thread's `pthread_t` is its thread pointer on x86, and lies a little below it on Arm.
const THREAD_DESCRIPTOR_BYTES: i64 = 4096;
/// From 3.12 on, a frame with this owner or a higher one only marks a call of the eval loop.
const FIRST_ENTRY_OWNER: i64 = 3;
/// A position this far into a function is no position in it.
const LONGEST_CODE: i64 = 1 << 26;

struct Writer<'a> {
    code: Assembler,
    at: &'a Layout,
    minor: u8,
    broken: Label,
    /// The type of code objects, once it has been checked in this sample.
    code_type: Register,
    /// These hold nothing for long.
    scratch: [Register; 3],
}

/// `state` is the address of `_PyRuntime`.
pub(super) fn assemble(state: LinkAddress, minor: u8, at: &Layout) -> Recipe {
    let mut code = Assembler::new();
    let ([broken], [code_type], scratch) = (code.labels(), code.registers(), code.registers());
    let mut writer = Writer { code, at, minor, broken, code_type, scratch };
    writer.code.set(code_type, 0);
    writer.threads(state);
    writer.code.place(broken);
    writer.code.stop(ScriptEnd::Broken);
    writer.code.assemble()
}

impl Writer<'_> {
    /// Whether each thread may run its own copy of a function's instructions.
    fn has_copies(&self) -> bool {
        self.minor >= 14 && self.at["free_threaded"] != 0
    }

    /// A thread has a state in each interpreter that it has entered, and the newest comes first.
    /// With only one interpreter, the state of the thread's last sample is tried before the list.
    fn threads(&mut self, state: LinkAddress) {
        let (at, broken, key) = (self.at, self.broken, Register::THREAD_POINTER);
        let [interpreter, next, thread, frame, cframe] = self.code.registers();
        let [known, each_interpreter, search, each_thread, other_thread] = self.code.labels();
        let [found, next_interpreter, done] = self.code.labels();
        let head = (state.0 as i64).wrapping_add(at["runtime.interpreters"]);
        self.code.load(interpreter, Register::BIAS + head, broken);
        self.code.if_equal(interpreter, 0, done);
        self.code.load(next, interpreter + at["interpreter.next"], broken);
        self.code.if_unequal(next, 0, search);
        self.code.recall(thread, key, ZERO, known);
        self.code.jump(search);
        self.code.place(known);
        self.code.remember(ZERO, key, ZERO);
        self.innermost_frame([thread, frame, cframe], search);
        self.code.jump(found);

        self.code.place(each_interpreter);
        self.code.load(next, interpreter + at["interpreter.next"], broken);
        self.code.place(search);
        self.code.load(thread, interpreter + at["interpreter.threads"], broken);
        self.code.jump(each_thread);
        self.code.place(other_thread);
        self.code.load(thread, thread + at["thread.next"], broken);
        self.code.place(each_thread);
        self.code.if_equal(thread, 0, next_interpreter);
        self.innermost_frame([thread, frame, cframe], other_thread);

        self.code.place(found);
        self.frames(frame, cframe);
        self.code.remember(thread, key, ZERO);
        self.code.place(next_interpreter);
        self.code.set(interpreter, next);
        self.code.if_unequal(interpreter, 0, each_interpreter);
        self.code.place(done);
        self.code.stop(ScriptEnd::Root);
    }

    /// Goes to `none` unless `thread` is the sampled one's state, and has a frame.
    fn innermost_frame(&mut self, [thread, frame, cframe]: [Register; 3], none: Label) {
        let (at, [value, ..], [is_own, has_frame]) = (self.at, self.scratch, self.code.labels());
        self.code.load(value, thread + at["thread.id"], none);
        self.code.subtract(value, Register::THREAD_POINTER, value);
        self.code.if_below(value, THREAD_DESCRIPTOR_BYTES, is_own);
        self.code.jump(none);
        self.code.place(is_own);
        if matches!(self.minor, 11 | 12) {
            self.code.load(cframe, thread + at["thread.frame"], none);
            self.code.load(frame, cframe + at["cframe.frame"], none);
        } else {
            self.code.load(frame, thread + at["thread.frame"], none);
        }
        self.code.if_equal(frame, 0, none);
        // A state that runs nothing still has one entry frame.
        if self.minor >= 15 {
            self.code.load_bytes(value, frame + at["frame.owner"], 1, none);
            self.code.if_below(value, FIRST_ENTRY_OWNER, has_frame);
            self.code.load(value, frame + at["frame.previous"], none);
            self.code.if_equal(value, 0, none);
        }
        self.code.place(has_frame);
    }

    /// Emits the frames from `frame` outwards, and goes on only if the last one ends a group.
    fn frames(&mut self, frame: Register, cframe: Register) {
        let (at, broken) = (self.at, self.broken);
        let [previous, owner, code, position, id] = self.code.registers();
        let [each, function, emitted, next, group_end] = self.code.labels();
        self.code.place(each);
        self.code.load(previous, frame + at["frame.previous"], broken);
        if self.minor >= 11 {
            self.code.load_bytes(owner, frame + at["frame.owner"], 1, broken);
        }
        if self.minor >= 12 {
            self.code.if_below(owner, FIRST_ENTRY_OWNER, function);
            self.code.emit(ZERO, frame);
            self.code.jump(group_end);
        }
        self.code.place(function);
        self.code.load(code, frame + at["frame.code"], broken);
        if self.minor >= 14 {
            // The lowest bits say how the reference is counted.
            self.code.and(code, code, !7);
        }
        self.position([frame, code, position]);
        self.function([code, id, position], emitted);
        self.code.emit(id, position);
        self.code.place(emitted);
        match self.minor {
            ..=10 => {
                self.code.emit(ZERO, 0);
                self.code.jump(group_end);
            }
            11 => {
                // The two chains disagree while a call of the loop is linking itself. Its frame may
                // then lack the mark that ends a group, and so have joined its callers'.
                let [outer, ..] = self.scratch;
                self.code.if_equal(owner, 0, next);
                self.code.load(outer, cframe + at["cframe.previous"], broken);
                self.code.load(frame, outer + at["cframe.frame"], broken);
                self.code.if_unequal(frame, previous, broken);
                self.code.emit(ZERO, cframe);
                self.code.set(cframe, outer);
                self.code.jump(group_end);
            }
            12.. => {}
        }
        self.code.place(next);
        self.code.set(frame, previous);
        self.code.if_unequal(frame, 0, each);
        self.code.jump(broken);
        self.code.place(group_end);
        self.code.set(frame, previous);
        self.code.if_unequal(frame, 0, each);
    }

    fn position(&mut self, [frame, code, position]: [Register; 3]) {
        let (at, broken, [start, index, _]) = (self.at, self.broken, self.scratch);
        if self.minor <= 10 {
            // 3.9 counts bytes and 3.10 instructions, both from -1.
            self.code.load_bytes(position, frame + at["frame.instruction"], 4, broken);
            self.code.add(position, position + 2, if self.minor == 10 { position } else { ZERO });
            return self.code.and(position, position, u32::MAX.into());
        }
        self.code.load(position, frame + at["frame.instruction"], broken);
        if self.has_copies() {
            // The array of copies starts with its length.
            self.code.load_bytes(index, frame + at["frame.copy"], 4, broken);
            self.code.multiply(index, 8, index);
            self.code.load(start, code + at["code.copies"], broken);
            self.code.add(start, start, index);
            self.code.load(start, start + 8, broken);
            self.code.subtract(position, position + 2, start);
        } else {
            self.code.subtract(position, position + (2 - at["code.size"]), code);
        }
        let [is_inside] = self.code.labels();
        self.code.if_below(position, LONGEST_CODE, is_inside);
        self.code.jump(broken);
        self.code.place(is_inside);
    }

    /// Sets `id` for the code object `code`, or goes to `hidden` if it is the interpreter's own.
    fn function(&mut self, [code, id, position]: [Register; 3], hidden: Label) {
        let (at, broken, [value, ..]) = (self.at, self.broken, self.scratch);
        let [name, file, lines, number, wanted] = self.code.registers();
        let [is_code, is_visible, described, unreadable, done] = self.code.labels();
        // Within one sample an address is one object, which spares recursion all the rest.
        self.code.recall(id, code, Register::SAMPLE, done);
        self.code.set(wanted, code);
        self.code.load(value, code + at["object.type"], unreadable);
        self.code.if_equal(value, 0, broken);
        self.code.if_equal(value, self.code_type, is_code);
        // A type's size follows its name. Its address would not do: a program that embeds Python
        // may have its own copy of `PyCode_Type`.
        self.code.set(self.code_type, value);
        self.code.load(value, value + (at["type.name"] + 8), broken);
        self.code.if_unequal(value, at["code.size"], broken);
        self.code.place(is_code);
        self.code.load(name, code + at["code.name"], unreadable);
        self.code.load(file, code + at["code.file"], unreadable);
        self.code.load(lines, code + at["code.lines"], unreadable);
        self.code.load_bytes(number, code + at["code.first_line"], 4, unreadable);
        if self.minor >= 13 {
            // The frame that checks what `__init__` returns has that name as its file too.
            self.code.if_unequal(name, file, is_visible);
            self.code.if_equal(number, 0, hidden);
        }
        self.code.place(is_visible);
        self.code.begin();
        self.code.set(wanted, name);
        self.text(name, (number, NAME_WIDTH_SHIFT), unreadable);
        self.code.set(wanted, file);
        self.text(file, (number, FILE_WIDTH_SHIFT), unreadable);
        self.code.load(value, lines + at["bytes.length"], described);
        self.code.table(lines + at["bytes.data"], value, described);
        self.code.place(described);
        self.code.finish(id, number);
        self.code.remember(id, code, Register::SAMPLE);
        self.code.jump(done);
        self.code.place(unreadable);
        self.code.set(id, ScriptFunction::UNREADABLE as i64);
        self.code.set(position, wanted);
        self.code.place(done);
    }

    /// Adds a string to the object. Unless it is ASCII, the bytes in each of its characters go into
    /// `number`, from the bit `shift` on.
    fn text(&mut self, text: Register, (number, shift): (Register, u32), fails: Label) {
        let (at, [length, state, width]) = (self.at, self.scratch);
        let [is_ascii, is_compact, done] = self.code.labels();
        // The state's bits are `interned`, three for the width, `compact` and `ascii`.
        let interned_bits = if self.has_copies() { 8 } else { 2 };
        let (compact, ascii) = (8 << interned_bits, 16 << interned_bits);
        self.code.load(length, text + at["text.length"], fails);
        self.code.load_bytes(state, text + at["text.state"], 4, fails);
        self.code.if_bits(state, compact | ascii, is_ascii);
        self.code.if_bits(state, compact, is_compact);
        self.code.jump(fails);
        self.code.place(is_compact);
        self.code.shift_right(width, state, interned_bits);
        self.code.and(width, width, 7);
        self.code.multiply(length, length, width);
        self.code.multiply(width, 1 << shift, width);
        self.code.add(number, number, width);
        self.code.text(text + (at["text.size"] + at["text.wide_extra"]), length, fails);
        self.code.jump(done);
        self.code.place(is_ascii);
        self.code.text(text + at["text.size"], length, fails);
        self.code.place(done);
    }
}
