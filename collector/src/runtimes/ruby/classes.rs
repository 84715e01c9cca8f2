//! The part of the recipe that finds a class's name, or the object whose singleton class it is.
//!
//! Up to 3.2 both are instance variables of the class. Their keys are those of the first variable
//! of `Object`, and of its singleton class.

use super::names::Globals;
use crate::runtimes::layout::Layout;
use crate::runtimes::recipe::{Assembler, Label, Register};

/// In 3.2, an object's shape leads from its last instance variable to its first. It has that
/// variable's key, the number of variables up to there, and the number of the shape before it.
const SHAPE_BYTES: i64 = 32;
const SHAPE_KEY: i64 = 8;
const SHAPE_COUNT: i64 = 16;
const SHAPE_PARENT: i64 = 28;
/// Where a class has the number of its shape, and the array of its variables.
const CLASS_SHAPE: i64 = 4;
const CLASS_VARIABLES: i64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Member {
    Name,
    Attached,
}

/// Replaces the class in `value` with its `member`, or goes to `none`.
pub(super) fn load(
    code: &mut Assembler,
    at: &Layout,
    globals: Globals,
    member: Member,
    (value, [key, one, other], shapes): (Register, [Register; 3], Register),
    none: Label,
) {
    let name = if member == Member::Name { "class.name" } else { "class.attached" };
    if let Some(offset) = at.get(name) {
        return code.load(value, value + offset, none);
    }
    code.load(key, Register::BIAS + globals.object_class.0 as i64, none);
    if member == Member::Attached {
        code.load(key, key + 8, none);
    }
    let Some(offset) = at.get("vm.shapes") else {
        return in_table(code, [value, key, one, other], none);
    };
    // The array of shapes is followed by a pointer to its first, unless the offset is another
    // architecture's.
    code.load(shapes, Register::BIAS + globals.machine.0 as i64, none);
    code.load(one, shapes + (offset + 8), none);
    code.load(shapes, shapes + offset, none);
    code.if_unequal(shapes, one, none);
    by_shape(code, [value, key, one, other], shapes, none);
}

/// 3.1. An entry of the table is a hash, a key and a value. `key` starts as the class that has it.
fn in_table(code: &mut Assembler, [value, key, entry, end]: [Register; 4], none: Label) {
    let [each, next, found] = code.labels();
    let table_of = |code: &mut Assembler, class| {
        code.load(entry, class + 24, none);
        code.load(entry, entry + 8, none);
        code.if_equal(entry, 0, none);
        code.load(end, entry + 40, none);
        code.load(entry, entry + 48, none);
    };
    table_of(code, key);
    code.load(key, entry + 8, none);
    table_of(code, value);
    code.multiply(end, 24, end);
    code.add(end, end, entry);
    code.jump(next);
    code.place(each);
    code.load(value, entry + 8, none);
    code.set(entry, entry + 24);
    code.if_unequal(value, key, next);
    code.load(value, entry + -8, none);
    code.jump(found);
    code.place(next);
    code.if_below(entry, end, each);
    code.jump(none);
    code.place(found);
}

/// 3.2. `key` starts as the class that has it.
fn by_shape(
    code: &mut Assembler,
    [value, key, shape, word]: [Register; 4],
    shapes: Register,
    none: Label,
) {
    let [toward_key, has_key, toward_value, found] = code.labels();
    let enter = |code: &mut Assembler, label, at_root| {
        code.place(label);
        code.multiply(shape, SHAPE_BYTES, shape);
        code.add(shape, shape, shapes);
        code.load_bytes(word, shape + SHAPE_COUNT, 4, none);
        code.if_equal(word, 0, at_root);
    };
    code.load_bytes(shape, key + CLASS_SHAPE, 4, none);
    enter(code, toward_key, has_key);
    code.load(key, shape + SHAPE_KEY, none);
    code.load_bytes(shape, shape + SHAPE_PARENT, 4, none);
    code.jump(toward_key);

    code.place(has_key);
    code.load_bytes(shape, value + CLASS_SHAPE, 4, none);
    enter(code, toward_value, none);
    code.load(word, shape + SHAPE_KEY, none);
    code.if_equal(word, key, found);
    code.load_bytes(shape, shape + SHAPE_PARENT, 4, none);
    code.jump(toward_value);

    code.place(found);
    code.load_bytes(word, shape + SHAPE_COUNT, 4, none);
    code.multiply(word, 8, word);
    code.load(value, value + CLASS_VARIABLES, none);
    code.add(value, value, word);
    code.load(value, value + -8, none);
}
