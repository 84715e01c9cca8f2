//! Turns linkers' names into the names that people wrote: C++, both of Rust's schemes, D and OCaml.

mod dlang;
mod itanium;
mod ocaml;
mod output;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use perfpipe_formats::limits::NAME_BYTES;

use output::{Detail, Output};

pub(super) fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z")
        || name.starts_with(b"_R")
        || dlang::is_mangled(name)
        || ocaml::is_mangled(name)
}

/// The name as people read it, without hashes. One that is not mangled comes back as it is.
pub(super) fn demangle(name: &[u8]) -> String {
    demangle_with(name, Detail::Signature)
}

/// The same without a function's parameters and return type.
pub(super) fn demangle_bare(name: &[u8]) -> String {
    demangle_with(name, Detail::NameOnly)
}

fn demangle_with(name: &[u8], detail: Detail) -> String {
    let name = text(name);
    let name = without_link_time_hash(&name);
    let demangled = match name.as_bytes() {
        [b'_', b'Z' | b'R', ..] => rust(name).or_else(|| itanium::demangle(name, detail)),
        bytes if dlang::is_mangled(bytes) => dlang::demangle(name, detail),
        bytes if ocaml::is_mangled(bytes) => ocaml::demangle(name),
        _ => None,
    };
    demangled.unwrap_or_else(|| name.to_owned())
}

/// Bytes from a file as text within the limit on names.
pub(super) fn text(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(NAME_BYTES)]).into_owned();
    text.truncate(text.floor_char_boundary(NAME_BYTES));
    text
}

/// ThinLTO adds `.llvm.` and a hash, which changes with every build, to local functions.
fn without_link_time_hash(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_hexdigit());
    stem.strip_suffix(".llvm.").unwrap_or(name)
}

fn rust(name: &str) -> Option<String> {
    // Rust's older scheme is a subset of C++'s, and only the hash tells them apart.
    if name.starts_with("_Z") && !name.contains("17h") {
        return None;
    }
    let mut out = Output::default();
    write!(out, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(out.text)
}
