//! PHP's Zend engine. `scripts/php-layout` makes each line of `layouts.txt`.

mod recipe;

use std::sync::Arc;

use perfpipe_binary::Image;
use perfpipe_formats::raw::{RuntimeKind, ScriptFunction};

use super::interpreter::{Interpreter, bounds};
use super::layout::{Layout, unknown_version};
use super::recipe::Object;
use super::runtime::Runtime;

const LAYOUTS: &str = include_str!("layouts.txt");
/// The only place where every version states its number.
const HEADER: &[u8] = b"X-Powered-By: PHP/";

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let landmark = image.defined_symbol("zend_execute")?.start;
    let version = version(image).unwrap_or("of an unknown version".to_owned());
    let recipe =
        match (image.defined_symbol("executor_globals"), Layout::new(LAYOUTS, &version, &[])) {
            (Some(globals), Some(layout)) => Ok(recipe::assemble(globals.start, &layout)),
            (None, _) => Err("perfpipe does not read thread-safe (ZTS) builds".to_owned()),
            (_, None) => Err(unknown_version(LAYOUTS)),
        };
    Some(Arc::new(Interpreter {
        kind: RuntimeKind::Php,
        version,
        landmark,
        eval_loop: bounds(image, "execute_ex"),
        handlers: Vec::new(),
        recipe,
        decode: Box::new(function),
    }))
}

fn version(image: &Image) -> Option<String> {
    let constants = image.section(".rodata")?.bytes;
    let text = &constants[memchr::memmem::find(constants, HEADER)? + HEADER.len()..];
    let &[major @ b'0'..=b'9', b'.', minor @ b'0'..=b'9', b'.'] = text.first_chunk()? else {
        return None;
    };
    Some(format!("{}.{}", char::from(major), char::from(minor)))
}

/// The object has a function's name, its class's and its file's, each of which may be empty.
pub(super) fn function(object: &Object) -> Option<ScriptFunction> {
    // An anonymous class has its file after a zero byte, and from 8.4 on a closure after a colon.
    let [name, class, file, ..] = object.parts().map(String::from_utf8_lossy);
    let class = class.split('\0').next()?;
    let name = match &*name {
        "" => "{main}",
        closure if closure.starts_with("{closure") || closure.ends_with("{closure}") => "{closure}",
        name => name,
    };
    Some(ScriptFunction {
        name: if class.is_empty() { name.to_owned() } else { format!("{class}::{name}") },
        file: file.into_owned(),
        has_lines_as_positions: true,
        ..ScriptFunction::default()
    })
}
