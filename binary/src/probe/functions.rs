//! Finds functions by the names that people type.

use std::collections::BTreeSet;

use memchr::memmem;
use perfpipe_formats::text::nearest;

use super::error::ProbeError;
use crate::Binary;
use crate::demangle::{demangle, demangle_bare, text};
use crate::symbols::Role;

/// Versions of an IFUNC that a message lists.
const VERSIONS: usize = 12;

/// How well a symbol fits a name, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// It is kept only for programs that were linked long ago.
    OldVersion,
    /// The name lacks its outer namespaces.
    Tail,
}

/// The addresses of the functions that fit `name` best.
pub(super) fn find(binary: &Binary, name: &str) -> Result<BTreeSet<u64>, ProbeError> {
    let go = binary.go().into_iter().flat_map(|go| go.symbols(&binary.image));
    let in_go = go.filter(|symbol| symbol.name == name);
    let mut found: Vec<_> = in_go.map(|it| (Fit::Whole, Role::Function, it.start.0)).collect();
    // Looking for the identifier first spares demangling a whole table.
    let identifier = last_identifier(name);
    let identifier = memmem::Finder::new(&identifier);
    for table in binary.symbols().tables() {
        let is_code = |start| binary.image.code_around(start).is_some();
        for entry in table.entries().filter(|it| it.role.is_code() && is_code(it.start)) {
            let symbol = table.name(&entry);
            let fit = identifier.find(symbol).and_then(|_| fit(symbol, name));
            let age = if table.is_old_version(&entry) { Fit::OldVersion } else { Fit::Whole };
            found.extend(fit.map(|fit| (fit.max(age), entry.role, entry.start)));
        }
    }
    let best = found.iter().map(|&(fit, ..)| fit).min();
    found.retain(|&(fit, ..)| Some(fit) == best);
    if found.is_empty() {
        let names = all_names(binary);
        let nearest = nearest(name, names.iter().map(String::as_str));
        let nearest = nearest.into_iter().map(str::to_owned).collect();
        return Err(ProbeError::NoFunction { name: name.to_owned(), nearest });
    }
    if found.iter().any(|&(_, role, _)| role == Role::Resolver) {
        let prefix = format!("__{name}_");
        let is_version = |it: &String| {
            it.starts_with(&prefix) && !it.contains("_chk") && !it.ends_with("_ifunc")
        };
        let versions = all_names(binary).into_iter().filter(is_version).take(VERSIONS).collect();
        return Err(ProbeError::Indirect { name: name.to_owned(), versions });
    }
    Ok(found.into_iter().map(|(.., address)| address).collect())
}

/// Whether the function is a part that the compiler split off, where no call starts.
pub(super) fn is_fragment(name: &str) -> bool {
    name.split(['.', ']']).skip(1).any(|part| part == "cold") || name.contains(".part.")
}

pub(super) fn is_clone(name: &str) -> bool {
    [".constprop.", ".isra.", ".part.", ".specialized."].iter().any(|mark| name.contains(mark))
}

fn fit(symbol: &[u8], name: &str) -> Option<Fit> {
    let whole = demangle(symbol);
    if symbol == name.as_bytes() || whole == name {
        return Some(Fit::Whole);
    }
    if is_fragment(&whole) {
        return None;
    }
    let symbol = without_clone_suffix(symbol);
    let bare = demangle_bare(symbol);
    let spellings = [&demangle(symbol), &bare, &without_type_arguments(&bare)];
    let fit = |spelling: &&String| match spelling.strip_suffix(name)? {
        "" => Some(Fit::Whole),
        outer => outer.ends_with("::").then_some(Fit::Tail),
    };
    spellings.iter().filter_map(fit).min()
}

fn without_clone_suffix(symbol: &[u8]) -> &[u8] {
    let marks = [".constprop.", ".isra.", ".specialized.", ".lto_priv.", ".__uniq."];
    let starts = marks.iter().filter_map(|mark| memmem::find(symbol, mark.as_bytes()));
    &symbol[..starts.min().unwrap_or(symbol.len())]
}

/// `a::b` for `a<int>::b<char>` and for Rust's `a::b::<u8>`.
fn without_type_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |c: &char| {
        let before = depth;
        depth = (depth + usize::from(*c == '<')).saturating_sub(usize::from(*c == '>'));
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect::<String>().trim_end_matches("::").to_owned()
}

/// A part of `name` that every mangling of it has, which may be empty.
fn last_identifier(name: &str) -> String {
    let bare = without_type_arguments(name);
    let last = bare.replace("(anonymous namespace)", "");
    let last = last.split('(').next().and_then(|it| it.rsplit([':', ' ']).next()).unwrap_or("");
    let is_plain = last.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain && !name.contains("operator") { last.to_owned() } else { String::new() }
}

fn all_names(binary: &Binary) -> BTreeSet<String> {
    let go = binary.go().into_iter().flat_map(|go| go.symbols(&binary.image));
    let elf = binary.symbols().tables().flat_map(|table| {
        let functions =
            table.entries().filter(|it| matches!(it.role, Role::Function | Role::Resolver));
        let names = functions.map(move |entry| table.name(&entry));
        names.filter(|name| !is_fragment(&text(name))).map(demangle_bare)
    });
    elf.chain(go.map(|symbol| symbol.name)).collect()
}
