//! The recipe that walks the chain of `zend_execute_data`.
//!
//! A frame's position is its line. A frame of PHP code with the flag `ZEND_CALL_TOP` was entered by a
//! call of the eval loop, and so ends a group. A function that is written in C has a frame too.

use perfpipe_binary::LinkAddress;
use perfpipe_formats::raw::{ScriptEnd, ScriptFunction};

use crate::runtimes::layout::Layout;
use crate::runtimes::recipe::{Assembler, Label, Recipe, Register};

const ZERO: Register = Register::ZERO;
/// The first byte of a function says what it is.
const INTERNAL_FUNCTION: i64 = 1;
const LAST_KIND_OF_FUNCTION: i64 = 4;
const STRING_TYPE: i64 = 6;

struct Writer<'a> {
    code: Assembler,
    at: &'a Layout,
    broken: Label,
    scratch: [Register; 3],
}

/// `globals` is the address of `executor_globals`.
pub(super) fn assemble(globals: LinkAddress, at: &Layout) -> Recipe {
    let mut code = Assembler::new();
    let ([broken], scratch) = (code.labels(), code.registers());
    let mut writer = Writer { code, at, broken, scratch };
    writer.frames(globals);
    writer.code.place(broken);
    writer.code.stop(ScriptEnd::Broken);
    writer.code.assemble()
}

impl Writer<'_> {
    fn frames(&mut self, globals: LinkAddress) {
        let (at, broken) = (self.at, self.broken);
        let [frame, previous, flags, function, kind, id, line, current] = self.code.registers();
        let [outermost, last] = self.code.registers();
        let [each, read, has_function, emit, next, delegator, done] = self.code.labels();
        let innermost = (globals.0 as i64).wrapping_add(at["globals.frame"]);
        self.code.load(previous, Register::BIAS + innermost, broken);
        self.code.set(current, Register::INSTRUCTION);
        self.code.set(outermost, 0);

        self.code.place(each);
        self.code.if_equal(previous, 0, done);
        self.code.set(frame, previous);
        self.code.load(previous, frame + at["frame.previous"], broken);
        self.code.load_bytes(flags, frame + at["frame.flags"], 4, broken);
        self.code.place(read);
        self.code.load(function, frame + at["frame.function"], broken);
        self.code.if_unequal(function, 0, has_function);
        // Within a generator, a frame without a function stands for those that `yield from` others.
        self.code.load(last, frame + at["frame.this"], broken);
        self.code.if_unequal(frame, last + at["generator.placeholder"], each);
        self.code.set(outermost, last);
        self.delegate_of([outermost, last], ZERO, next);

        self.code.place(has_function);
        self.code.load(line, frame + at["frame.instruction"], broken);
        self.code.load_bytes(kind, function + 0, 1, broken);
        self.line([function, kind, line, current]);
        self.function([function, kind, id, line], emit, done);
        self.code.place(emit);
        self.code.emit(id, line);
        self.code.if_equal(kind, INTERNAL_FUNCTION, next);
        self.code.set(current, 0);
        self.code.and(flags, flags, at["flag.top"]);
        self.code.if_equal(flags, 0, next);
        self.code.emit(ZERO, 0);

        self.code.place(next);
        self.code.if_equal(outermost, 0, each);
        self.code.if_unequal(outermost, last, delegator);
        self.code.set(outermost, 0);
        self.code.jump(each);
        self.code.place(delegator);
        let [inner] = self.code.registers();
        let [found] = self.code.labels();
        self.code.set(inner, last);
        self.delegate_of([outermost, last], inner, found);
        self.code.place(found);
        self.code.load(frame, last + at["generator.frame"], broken);
        self.code.set(flags, 0);
        self.code.jump(read);

        self.code.place(done);
        self.code.stop(ScriptEnd::Root);
    }

    /// Sets `found` to the generator that delegates to `inner`, from `outermost` on.
    fn delegate_of(&mut self, [outermost, found]: [Register; 2], inner: Register, then: Label) {
        let ([delegate, ..], [each]) = (self.scratch, self.code.labels());
        self.code.set(delegate, outermost);
        self.code.place(each);
        self.code.set(found, delegate);
        self.code.load(delegate, found + self.at["generator.delegate"], self.broken);
        self.code.if_unequal(delegate, inner, each);
        self.code.jump(then);
    }

    /// Turns the saved instruction in `line` into its line. The running function saves it only
    /// before a call, and has it in the register `current`.
    fn line(&mut self, [function, kind, line, current]: [Register; 4]) {
        let (at, [start, bytes, offset]) = (self.at, self.scratch);
        let [is_current, is_saved, none, done] = self.code.labels();
        self.code.if_equal(kind, INTERNAL_FUNCTION, none);
        self.code.load(start, function + at["function.instructions"], none);
        self.code.load_bytes(bytes, function + at["function.length"], 4, none);
        self.code.multiply(bytes, at["instruction.size"], bytes);
        self.code.subtract(offset, current, start);
        self.code.if_below(offset, bytes, is_current);
        self.code.subtract(offset, line, start);
        self.code.if_below(offset, bytes, is_saved);
        self.code.jump(none);
        self.code.place(is_current);
        self.code.set(line, current);
        self.code.place(is_saved);
        self.code.and(offset, offset, at["instruction.size"] - 1);
        self.code.if_unequal(offset, 0, none);
        self.code.load_bytes(line, line + at["instruction.line"], 4, none);
        self.code.jump(done);
        self.code.place(none);
        self.code.set(line, 0);
        self.code.place(done);
    }

    /// Sets `id` and goes to `then`, or goes to `bottom` for the frame at the bottom of a fiber.
    fn function(&mut self, [function, kind, id, line]: [Register; 4], then: Label, bottom: Label) {
        let (at, broken) = (self.at, self.broken);
        let [name, class, file, wanted] = self.code.registers();
        let [is_known, is_user, has_file, has_class, unreadable] = self.code.labels();
        self.code.recall(id, function, Register::SAMPLE, then);
        self.code.if_below(kind, LAST_KIND_OF_FUNCTION + 1, is_known);
        self.code.jump(broken);
        self.code.place(is_known);
        self.code.load(name, function + at["function.name"], broken);
        self.code.load(class, function + at["function.class"], broken);
        self.code.if_unequal(kind, INTERNAL_FUNCTION, is_user);
        self.code.if_equal(name, 0, bottom);
        self.code.set(file, 0);
        self.code.jump(has_file);
        self.code.place(is_user);
        self.code.load(file, function + at["function.file"], broken);
        self.code.place(has_file);
        self.code.if_equal(class, 0, has_class);
        self.code.set(wanted, class);
        self.code.load(class, class + at["class.name"], unreadable);
        self.code.place(has_class);
        self.code.begin();
        for string in [name, class, file] {
            self.string(string, wanted, unreadable);
        }
        self.code.finish(id, 0);
        self.code.remember(id, function, Register::SAMPLE);
        self.code.jump(then);
        self.code.place(unreadable);
        self.code.set(id, ScriptFunction::UNREADABLE as i64);
        self.code.set(line, wanted);
    }

    /// Adds a string to the object, or an empty part for a null pointer.
    fn string(&mut self, string: Register, wanted: Register, fails: Label) {
        let (at, [length, kind, _], [add]) = (self.at, self.scratch, self.code.labels());
        self.code.set(length, 0);
        self.code.if_equal(string, 0, add);
        self.code.set(wanted, string);
        self.code.load_bytes(kind, string + 4, 1, fails);
        self.code.and(kind, kind, 15);
        self.code.if_unequal(kind, STRING_TYPE, self.broken);
        self.code.load(length, string + at["string.length"], fails);
        self.code.place(add);
        self.code.text(string + at["string.data"], length, fails);
    }
}
