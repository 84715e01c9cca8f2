//! CRuby. `scripts/ruby-layout` makes each line of `layouts.txt`.

mod classes;
pub(super) mod code;
mod names;
mod recipe;
mod stripped;
mod yjit;

use std::sync::Arc;

use perfpipe_binary::Image;
use perfpipe_formats::raw::RuntimeKind;

use super::interpreter::{Interpreter, bounds};
use super::layout::{Layout, unknown_version};
use super::runtime::Runtime;
use names::Globals;

const LAYOUTS: &str = include_str!("layouts.txt");
const EVAL_LOOP: &str = "rb_vm_exec";

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let address = |name| image.defined_symbol(name).map(|symbol| symbol.start);
    let landmark = address("ruby_run_node")?;
    let &[major, _, _, _, minor] = image.bytes_at(address("ruby_api_version")?).first_chunk()?;
    let version = format!("{major}.{minor}");
    let eval_loop = Some(bounds(image, EVAL_LOOP)).filter(|it| !it.is_empty());
    let eval_loop = eval_loop.or_else(|| stripped::eval_loop(image)).unwrap_or_default();
    let machine = address("ruby_current_vm_ptr").or_else(|| stripped::machine(image));
    let machine = machine.filter(|_| !eval_loop.is_empty());
    let recipe = match (Layout::new(LAYOUTS, &version, &[]), machine.zip(address("rb_cObject"))) {
        (Some(layout), Some((machine, object_class))) => {
            let symbols = address("ruby_global_symbols").or_else(|| stripped::symbols(image));
            Ok(recipe::assemble(image, Globals { minor, machine, object_class, symbols }, &layout))
        }
        (None, _) => Err(unknown_version(LAYOUTS)),
        (_, None) => Err("this build is stripped of the symbols that lead to its own".to_owned()),
    };
    Some(Arc::new(Interpreter {
        kind: RuntimeKind::Ruby,
        version,
        landmark,
        eval_loop,
        handlers: bounds(image, "vm_exec_core"),
        recipe,
        decode: Box::new(code::function),
    }))
}
