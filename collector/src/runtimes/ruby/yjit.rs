//! Tells when the code that Ruby 3.1's YJIT has compiled is building a frame.
//!
//! That code makes a frame the innermost before it fills it in. Until then the frame holds what an
//! earlier call has left, which can look sound. Later versions fill the frame in first.

use perfpipe_binary::Image;

use crate::runtimes::recipe::{Assembler, Label, Register};

/// The last eight bytes of the code that makes the frame the innermost. For a method in Ruby it is
/// `sub r13, 64; mov [r12 + 16], r13`. For one in C, the frame's flags and `sub [r12 + 16], 64`.
const PUSHES: [[u8; 8]; 2] =
    [*b"\x83\xed\x40\x4d\x89\x6c\x24\x10", *b"\x55\x55\x49\x83\x6c\x24\x10\x40"];
/// The last store that the recipe needs starts at most this far after them, with no jump between.
const FILLING_BYTES: i64 = 40;

/// Goes to `done`, unless the thread has stopped between a push and its last store.
pub(super) fn unless_building_frame(
    code: &mut Assembler,
    image: &Image,
    [place, word]: [Register; 2],
    done: Label,
) {
    let [each, found] = code.labels();
    // The interpreter's own code is not worth the search.
    if let Some(text) = image.section(".text") {
        code.subtract(place, Register::PROGRAM_COUNTER, Register::BIAS);
        code.set(place, place + (text.address.0 as i64).wrapping_neg());
        code.if_below(place, text.bytes.len() as i64, done);
    }
    code.set(place, Register::PROGRAM_COUNTER);
    code.place(each);
    code.load(word, place + -8, done);
    PUSHES.into_iter().for_each(|push| code.if_equal(word, i64::from_le_bytes(push), found));
    code.set(place, place + -1);
    code.if_unequal(place, Register::PROGRAM_COUNTER + -(FILLING_BYTES + 1), each);
    code.jump(done);
    code.place(found);
}
