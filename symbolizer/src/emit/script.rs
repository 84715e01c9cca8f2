//! Describes the frames of scripts.

use std::io;

use perfpipe_formats::named::{Frame, Location, Module, ModuleKind};
use perfpipe_formats::raw::ScriptFunction;

use super::stream::Stream;

/// The name of a function that could not be read, and the module of one without a file.
const SCRIPT: &str = "[script]";

/// The frame at `position` in `function`. Each source file is a module, and a line is an address.
pub(super) fn frame(
    stream: &mut Stream<'_, '_>,
    function: Option<&ScriptFunction>,
    position: u32,
) -> io::Result<Frame> {
    let Some(function) = function else {
        let module = stream.virtual_module(SCRIPT, ModuleKind::Script)?;
        return Ok(Frame { unnamed: true, ..stream.plain_frame(module, 0, 0, SCRIPT)? });
    };
    let ScriptFunction { name, file: path, .. } = function;
    let (writer, line) = (&mut stream.writer, function.line(position));
    let (name, module) = match path.rsplit('/').next().unwrap_or_default() {
        "" => (writer.string(name)?, writer.string(SCRIPT)?),
        base if function.is_bare => (writer.string(name)?, writer.string(base)?),
        base => (writer.string(&format!("{name} ({base})"))?, writer.string(base)?),
    };
    let module = writer.module(&Module {
        name: module,
        path: path.as_bytes().to_vec(),
        kind: ModuleKind::Script.into(),
        ..Module::default()
    })?;
    let locations = vec![Location { function: name, file: writer.string(path)?, line }];
    Ok(Frame { module, address: line.into(), locations, ..Frame::default() })
}

/// The frame of a routine that a virtual machine has generated for its own use.
pub(super) fn stub(stream: &mut Stream<'_, '_>, name: Option<&str>) -> io::Result<Frame> {
    const JIT: &str = "[jit]";
    let module = stream.virtual_module(JIT, ModuleKind::Jit)?;
    stream.plain_frame(module, 0, 0, name.unwrap_or(JIT))
}
