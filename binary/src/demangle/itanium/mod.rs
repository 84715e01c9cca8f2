//! Demangles C++ names by the Itanium ABI, up to C++23, and spells them as GNU's `c++filt` does.
//!
//! `names`, `types` and `expressions` parse a name into a `tree`, and `printer` writes that.
//! Constraints are parsed, since later parts of a name refer back into them, but not written.

mod expressions;
mod names;
mod operators;
mod parser;
mod printer;
mod tree;
mod types;

use super::output::Detail;
use parser::{Dialect, Parser};

/// `None` unless all of `name`, which starts with `_Z`, is a mangled name within the limits.
pub(super) fn demangle(name: &str, detail: Detail) -> Option<String> {
    let attempt = |dialect| {
        let mut parser = Parser::new(name.strip_prefix("_Z")?, dialect);
        let root = parser.symbol()?;
        printer::print(&parser.tree, root, detail)
    };
    attempt(Dialect::Standard).or_else(|| attempt(Dialect::Gcc))
}
