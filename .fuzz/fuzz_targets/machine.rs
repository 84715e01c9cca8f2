//! What the collector reads: events as users spell them, and the kernel's descriptions of itself.

// These two parsers are private to the collector, and depend on nothing else in it.
#[allow(dead_code)]
#[path = "../../collector/src/btf.rs"]
mod btf;
#[allow(dead_code)]
#[path = "../../collector/src/embed/ksyms/kallsyms.rs"]
mod kallsyms;

use std::fs;
use std::io::Cursor;

use perfpipe_collector::events::{Resolver, SearchPaths};
use perfpipe_formats::tracepoint::Format;

const PMU: &str = "sys/bus/event_source/devices/cpu";
const TRACEPOINT: &str =
    "name: b\nID: 1\nformat:\n\tfield:int fd;\toffset:8;\tsize:4;\tsigned:1;\n";

/// The text is also the record that its fields are read from.
pub fn tracepoint(input: &[u8]) {
    let Ok(format) = Format::parse(&String::from_utf8_lossy(input)) else { return };
    for field in format.fields {
        field.read(input).map(|value| (value.as_integer(), value.to_string()));
    }
}

/// The lines are an `-e`, a `--filter`, and a PMU's format and alias. The machine is made up, and
/// its tracefs is a plain folder, so that no probe reaches the kernel.
pub fn events(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let [event, filter, format, alias] = std::array::from_fn(|_| lines.next().unwrap_or(""));
    for (file, contents) in [
        (format!("{PMU}/type"), "4"),
        (format!("{PMU}/format/event"), format),
        (format!("{PMU}/events/alias"), alias),
        ("sys/kernel/tracing/events/a/b/format".to_owned(), TRACEPOINT),
    ] {
        let path = crate::sandbox().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    let mut search_paths = SearchPaths::default();
    search_paths.root = crate::sandbox().to_owned();
    let Ok(mut resolver) = Resolver::new(search_paths) else { return };
    let filters = Vec::from_iter((!filter.is_empty()).then(|| filter.to_owned()));
    let _ = resolver.add(event, &filters);
}

pub fn kallsyms(input: &[u8]) {
    let mut symbols = kallsyms::Kallsyms::new(Cursor::new(input.to_vec()));
    symbols.first_of(&["_text"]);
    let text = String::from_utf8_lossy(input);
    for address in text.split_whitespace().filter_map(|it| u64::from_str_radix(it, 16).ok()) {
        symbols.core_symbol(address);
        symbols.loaded_symbol(address);
    }
    symbols.start_of("module");
}

pub fn btf(input: &[u8]) {
    let Some(types) = btf::Btf::parse(input.to_vec()) else { return };
    types.offset("task", "thread.base");
    types.function("wake");
}
