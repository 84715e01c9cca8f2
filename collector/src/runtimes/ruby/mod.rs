//! CRuby. `scripts/ruby-layout` makes each line of `layouts.txt`.

pub(super) mod code;
mod names;
mod recipe;

use std::sync::Arc;

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::Arch;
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
    let (version, eval_loop) = (format!("{major}.{minor}"), bounds(image, EVAL_LOOP));
    let machine = address("ruby_current_vm_ptr").filter(|_| !eval_loop.is_empty());
    let recipe = match (Layout::new(LAYOUTS, &version, &[]), machine.zip(address("rb_cObject"))) {
        (Some(layout), Some((machine, object_class))) => {
            let symbols = address("ruby_global_symbols").or_else(|| symbols_by_code(image));
            Ok(recipe::assemble(machine, Globals { minor, object_class, symbols }, &layout))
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

/// Finds `ruby_global_symbols` in a stripped x86-64 build. `rb_id2str` jumps to a function that
/// compares a number with its first member, and then loads the member 16 bytes further.
fn symbols_by_code(image: &Image) -> Option<LinkAddress> {
    const JUMP: u8 = 0xe9;
    const COMPARE: u8 = 0x39;
    const LOAD: u8 = 0x8b;
    let relative = |end: u64, bytes: &[u8]| {
        Some(end.wrapping_add_signed(i32::from_le_bytes(*bytes.last_chunk()?).into()))
    };
    let entry = image.defined_symbol("rb_id2str").filter(|_| image.arch() == Some(Arch::X86_64))?;
    let last = image.bytes_at(LinkAddress(entry.end.0.checked_sub(5)?)).first_chunk::<5>()?;
    let start = relative(entry.end.0, last).filter(|_| last[0] == JUMP)?;
    let operand = |opcode| {
        let instructions =
            (start.checked_add(6)?..u64::MAX).zip(image.bytes_at(LinkAddress(start)).windows(6));
        let uses =
            instructions.take(128).filter(move |(_, it)| it[0] == opcode && it[1] & 0xc7 == 5);
        Some(uses.filter_map(move |(end, bytes)| relative(end, bytes)))
    };
    let first = operand(COMPARE)?.next()?;
    operand(LOAD)?.any(|address| address == first.wrapping_add(16)).then_some(LinkAddress(first))
}
