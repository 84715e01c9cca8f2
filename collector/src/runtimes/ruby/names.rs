//! The part of the recipe that copies a method's names, through Ruby's own objects.
//!
//! An object's parts are the class's name, the method's, the file's, and the two tables of lines.
//! Its number is [`SINGLETON`] or 0.

use perfpipe_binary::LinkAddress;

use super::classes::{self, Member};
use super::code::{ENTRY_BYTES, FIRST_POSITIONS, SINGLETON};
use crate::runtimes::layout::Layout;
use crate::runtimes::recipe::{Assembler, Label, Register};

const ZERO: Register = Register::ZERO;
/// An object starts with its flags, and then its class.
const TYPE: i64 = 0x1f;
const CLASS: i64 = 2;
const MODULE: i64 = 3;
const STRING: i64 = 5;
const ARRAY: i64 = 7;
/// A string with this flag has its bytes elsewhere, and an array with it has its elements within.
const USER_1: i64 = 1 << 13;
/// Internal objects have a second type.
const INTERNAL_TYPE: i64 = 0xf01f;
const SPECIAL_VARIABLES: i64 = 0x201a;
const METHOD_ENTRY: i64 = 0x601a;
const INSTRUCTION_SEQUENCE: i64 = 0x701a;
/// Where the definition of a method in Ruby has its instruction sequence, in every version.
const DEFINITION_BODY: i64 = 8;
/// The flag of an environment that has no outer one.
const LOCAL: i64 = 2;
/// An operator's id is its serial number. The others have four more bits, and are far above this.
const FIRST_SHIFTED_ID: i64 = 512;

/// What the file says about its Ruby.
#[derive(Clone, Copy)]
pub(super) struct Globals {
    pub(super) minor: u8,
    /// The addresses of `ruby_current_vm_ptr`, `rb_cObject` and `ruby_global_symbols`.
    pub(super) machine: LinkAddress,
    pub(super) object_class: LinkAddress,
    pub(super) symbols: Option<LinkAddress>,
}

pub(super) struct Names<'a> {
    pub(super) code: &'a mut Assembler,
    pub(super) at: &'a Layout,
    globals: Globals,
    broken: Label,
    scratch: [Register; 3],
    spare: Register,
    /// The method entry, a string or a class on the way to a name, and the object's number.
    entry: Register,
    value: Register,
    number: Register,
}

impl<'a> Names<'a> {
    pub(super) fn new(
        code: &'a mut Assembler,
        at: &'a Layout,
        globals: Globals,
        broken: Label,
    ) -> Self {
        let (scratch, [spare, entry, value, number]) = (code.registers(), code.registers());
        Self { code, at, globals, broken, scratch, spare, entry, value, number }
    }

    /// Sets `id` for the instruction sequence `iseq`, and makes `position` relative to it.
    pub(super) fn ruby_method(&mut self, [iseq, environment, position, id]: [Register; 4]) {
        let (at, broken, value, [start, ..]) = (self.at, self.broken, self.value, self.scratch);
        let ([body], [has_path, described, done]) = (self.code.registers(), self.code.labels());
        self.unless_type(iseq, INTERNAL_TYPE, INSTRUCTION_SEQUENCE, broken);
        self.code.load(body, iseq + at["code.body"], broken);
        self.code.load(start, body + at["body.instructions"], broken);
        self.code.subtract(position, position, start);
        self.code.recall(id, iseq, Register::SAMPLE, done);
        self.code.begin();
        self.class(environment);
        self.code.load(value, body + (at["body.location"] + at["location.label"]), broken);
        self.string(broken);
        // The path is a string, or an array that has the absolute path too.
        self.code.load(value, body + (at["body.location"] + at["location.path"]), broken);
        self.unless_type(value, TYPE, ARRAY, has_path);
        self.element(ZERO, broken);
        self.code.place(has_path);
        self.string(broken);
        self.lines(body, described);
        self.code.place(described);
        self.code.finish(id, self.number);
        self.code.remember(id, iseq, Register::SAMPLE);
        self.code.place(done);
    }

    /// Sets `id` for a method that is written in C and goes to `then`, if its name can be had.
    pub(super) fn c_method(&mut self, [environment, id]: [Register; 2], then: Label) {
        let Some(symbols) = self.globals.symbols else { return };
        let Self { at, broken, entry, value, .. } = *self;
        let ([serial, index], [has_serial]) = (self.code.registers(), self.code.labels());
        self.code.load(entry, environment + -16, broken);
        self.code.recall(id, entry, Register::SAMPLE, then);
        self.code.begin();
        self.class(environment);
        self.code.load(serial, entry + at["method.definition"], broken);
        self.code.load(serial, serial + at["definition.id"], broken);
        self.code.if_below(serial, FIRST_SHIFTED_ID, has_serial);
        self.code.shift_right(serial, serial, 4);
        self.code.place(has_serial);
        // The table is an array of arrays, each with the names and the symbols of 512 ids.
        self.code.load(value, Register::BIAS + (symbols.0 as i64).wrapping_add(16), broken);
        self.code.shift_right(index, serial, 9);
        self.element(index, broken);
        self.code.and(index, serial, 511);
        self.code.add(index, index, index);
        self.element(index, broken);
        self.string(broken);
        self.code.finish(id, self.number);
        self.code.remember(id, entry, Register::SAMPLE);
        self.code.jump(then);
    }

    /// Goes to `other` unless the method whose environment this is has the instructions `iseq`.
    pub(super) fn unless_method_runs(&mut self, [iseq, environment]: [Register; 2], other: Label) {
        self.method_entry(environment, other);
        self.code.load(self.value, self.entry + self.at["method.definition"], other);
        self.code.load(self.value, self.value + DEFINITION_BODY, other);
        self.code.if_unequal(self.value, iseq, other);
    }

    /// Sets `entry` to the method that a block or a method is in, or goes to `none`.
    fn method_entry(&mut self, environment: Register, none: Label) {
        let (broken, entry, outer, [flags, ..]) =
            (self.broken, self.entry, self.value, self.scratch);
        let [each, not_it, local, found] = self.code.labels();
        self.code.set(outer, environment);
        self.code.place(each);
        self.code.load(entry, outer + -16, broken);
        self.unless_type(entry, INTERNAL_TYPE, METHOD_ENTRY, not_it);
        self.code.jump(found);
        self.code.place(not_it);
        self.code.load(flags, outer + 0, broken);
        self.code.if_bits(flags, LOCAL, local);
        self.code.load(outer, outer + -8, broken);
        self.code.and(outer, outer, !3);
        self.code.jump(each);
        // Once a method uses `$~` or the like, their object takes the entry's place and holds it.
        self.code.place(local);
        self.unless_type(entry, INTERNAL_TYPE, SPECIAL_VARIABLES, none);
        self.code.load(entry, entry + 8, none);
        self.unless_type(entry, INTERNAL_TYPE, METHOD_ENTRY, none);
        self.code.place(found);
    }

    /// Adds the name of the class that owns the method, or an empty part.
    fn class(&mut self, environment: Register) {
        let Self { entry, value, number, scratch: [flags, ..], .. } = *self;
        let [has_owner, none, done] = self.code.labels();
        self.code.set(number, 0);
        self.method_entry(environment, none);
        let singleton = if self.globals.minor >= 4 { USER_1 } else { USER_1 >> 1 };
        self.code.load(value, entry + self.at["method.owner"], none);
        self.unless_type(value, TYPE | singleton, CLASS | singleton, has_owner);
        self.code.set(number, SINGLETON as i64);
        self.class_member(Member::Attached, none);
        self.code.place(has_owner);
        self.code.load(flags, value + 0, none);
        self.code.and(flags, flags, TYPE & !1);
        self.code.if_unequal(flags, CLASS & MODULE, none);
        self.class_member(Member::Name, none);
        self.string(none);
        self.code.jump(done);
        self.code.place(none);
        self.code.text(ZERO + 0, ZERO, done);
        self.code.place(done);
    }

    fn class_member(&mut self, member: Member, none: Label) {
        let registers = (self.value, self.scratch, self.spare);
        classes::load(self.code, self.at, self.globals, member, registers, none);
    }

    /// Adds the table that says at which positions an entry starts, and then the entries.
    fn lines(&mut self, body: Register, fails: Label) {
        let (at, table, [length, bytes, _]) = (self.at, self.value, self.scratch);
        let [is_short, has_size] = self.code.labels();
        self.code.load(table, body + (at["body.lines"] + 24), fails);
        self.code.set(bytes, 0);
        self.code.if_equal(table, 0, has_size);
        self.code.load_bytes(length, body + at["body.length"], 4, fails);
        self.code.if_below(length, FIRST_POSITIONS as i64, is_short);
        self.code.set(bytes, length + (511 - FIRST_POSITIONS as i64));
        self.code.shift_right(bytes, bytes, 9);
        self.code.multiply(bytes, 80, bytes);
        self.code.set(bytes, bytes + 48);
        self.code.jump(has_size);
        // Eight bytes for every nine positions. In this range, 57 / 512 divides by nine.
        self.code.place(is_short);
        self.code.set(bytes, 57);
        self.code.multiply(bytes, length + 8, bytes);
        self.code.shift_right(bytes, bytes, 9);
        self.code.multiply(bytes, 8, bytes);
        self.code.place(has_size);
        self.code.table(table + 0, bytes, fails);
        self.code.load(table, body + at["body.lines"], fails);
        self.code.load_bytes(length, body + (at["body.lines"] + 16), 4, fails);
        self.code.multiply(bytes, ENTRY_BYTES as i64, length);
        self.code.table(table + 0, bytes, fails);
    }

    /// Leaves the flags of `object` in the first scratch register.
    fn unless_type(&mut self, object: Register, mask: i64, wanted: i64, other: Label) {
        let [flags, kind, _] = self.scratch;
        // `nil`, `false` and their like are small numbers, and a failed read is slow.
        self.code.if_below(object, 4096, other);
        self.code.load(flags, object + 0, other);
        self.code.and(kind, flags, mask);
        self.code.if_unequal(kind, wanted, other);
    }

    /// Replaces the array in `value` with its element `index`.
    fn element(&mut self, index: Register, fails: Label) {
        let (value, [flags, offset, _], [within, add]) =
            (self.value, self.scratch, self.code.labels());
        self.unless_type(value, TYPE, ARRAY, fails);
        self.code.if_bits(flags, USER_1, within);
        self.code.load(value, value + 32, fails);
        self.code.jump(add);
        self.code.place(within);
        self.code.set(value, value + 16);
        self.code.place(add);
        self.code.multiply(offset, 8, index);
        self.code.add(value, value, offset);
        self.code.load(value, value + 0, fails);
    }

    /// Adds the string in `value` to the object.
    fn string(&mut self, fails: Label) {
        let (value, [flags, length, _], [apart, add]) =
            (self.value, self.scratch, self.code.labels());
        self.unless_type(value, TYPE, STRING, fails);
        self.code.load(length, value + 16, fails);
        self.code.if_bits(flags, USER_1, apart);
        if self.globals.minor == 1 {
            self.code.shift_right(length, flags, 14);
            self.code.and(length, length, 31);
        }
        self.code.set(value, value + if self.globals.minor == 1 { 16 } else { 24 });
        self.code.jump(add);
        self.code.place(apart);
        self.code.load(value, value + 24, fails);
        self.code.place(add);
        self.code.text(value + 0, length, fails);
    }
}
