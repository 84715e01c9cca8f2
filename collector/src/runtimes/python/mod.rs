//! CPython. `scripts/python-layout` makes each line of `layouts.txt`.

pub(super) mod code;
mod recipe;

use std::sync::Arc;

use perfpipe_binary::Image;
use perfpipe_formats::raw::RuntimeKind;

use super::interpreter::{Interpreter, bounds};
use super::layout::{Layout, unknown_version};
use super::runtime::Runtime;

const LAYOUTS: &str = include_str!("layouts.txt");
/// The lowest byte of the version number of a release, as opposed to an alpha or a beta.
const RELEASE_CANDIDATE: u8 = 0xc0;

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let landmark = image.defined_symbol("PyEval_EvalCode")?.start;
    let (version, minor) = version(image).unwrap_or(("before 3.9".to_owned(), 0));
    let recipe = image.defined_symbol("_PyRuntime").and_then(|state| {
        // From 3.13 on, this starts with the offsets that a debugger needs.
        let stated = Some(image.bytes_at(state.start)).filter(|it| it.starts_with(b"xdebugpy"));
        let layout = Layout::new(LAYOUTS, &version, stated.unwrap_or_default())?;
        Some(recipe::assemble(state.start, minor, &layout))
    });
    Some(Arc::new(Interpreter {
        kind: RuntimeKind::Python,
        version,
        landmark,
        eval_loop: bounds(image, "_PyEval_EvalFrameDefault"),
        // From 3.14 on, a build with clang may run each instruction in a function of its own.
        handlers: bounds(image, "_TAIL_CALL_"),
        recipe: recipe.ok_or_else(|| unknown_version(LAYOUTS)),
        decode: Box::new(move |object| code::function(object, minor)),
    }))
}

/// The version as text, and its second number.
fn version(image: &Image) -> Option<(String, u8)> {
    if let Some(symbol) = image.defined_symbol("Py_Version") {
        let &[level, _, minor, major] = image.bytes_at(symbol.start).first_chunk()?;
        let stage = if level >= RELEASE_CANDIDATE { "" } else { " (a pre-release)" };
        return Some((format!("{major}.{minor}{stage}"), minor));
    }
    // These are known by the functions that they brought.
    let mut firsts = [(10, "Py_NewRef"), (9, "PyCMethod_New")].into_iter();
    let (minor, _) = firsts.find(|(_, function)| image.defined_symbol(function).is_some())?;
    Some((format!("3.{minor}"), minor))
}
