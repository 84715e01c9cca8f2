//! Folded text: one stack on each line, as `outermost;…;innermost WEIGHT`.

mod reader;

use std::borrow::Cow;

pub use reader::{Entry, Reader};

use crate::text::printable;

/// A stack of this name and weight 0 says that the profile is incomplete. Other tools draw nothing
/// for it, where a comment would make some of them complain.
pub const CUT_MARKER: &str = "[cut off]";

/// `name` as it can stand in folded text.
pub fn frame_name(name: &str) -> Cow<'_, str> {
    match printable(name) {
        name if name.contains(';') => name.replace(';', ":").into(),
        name => name,
    }
}
