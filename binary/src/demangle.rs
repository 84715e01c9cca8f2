//! Turns linkers' names into the names that people wrote: C++, and both of Rust's schemes.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};
use perfpipe_formats::limits::NAME_BYTES;

/// Deeper than the library's default, which real template code exceeds.
const RECURSION: u32 = 256;

/// Text that refuses to grow past the limit on names: back-references can make it exponential.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

pub(super) fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

/// The name as people read it, without hashes. One that is not mangled comes back as it is.
pub(super) fn demangle(name: &[u8]) -> String {
    demangle_with(name, DemangleOptions::new())
}

/// The same without a C++ function's parameters and return type.
pub(super) fn demangle_bare(name: &[u8]) -> String {
    demangle_with(name, DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(name: &[u8], options: DemangleOptions) -> String {
    let name = text(name);
    let name = without_link_time_hash(&name);
    let demangled = is_mangled(name.as_bytes()).then(|| rust(name).or_else(|| cpp(name, options)));
    demangled.flatten().unwrap_or_else(|| name.to_owned())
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
    let mut out = Bounded::default();
    write!(out, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(out.0)
}

fn cpp(name: &str, options: DemangleOptions) -> Option<String> {
    let parse = ParseOptions::default().recursion_limit(RECURSION);
    let symbol = cpp_demangle::Symbol::new_with_options(name.as_bytes(), &parse).ok()?;
    let mut out = Bounded::default();
    symbol.structured_demangle(&mut out, &options.recursion_limit(RECURSION)).ok()?;
    Some(with_literal_suffixes(without_empty_packs(out.0)))
}

/// `A<int, >` becomes `A<int>`: the library leaves a comma for each empty pack of arguments.
fn without_empty_packs(mut name: String) -> String {
    for (gap, closed) in [(", , ", ", "), (">, >", "> >"), (", >", ">"), ("<, ", "<"), (", )", ")")]
    {
        if name.contains(gap) {
            name = name.replace(gap, closed);
        }
    }
    name
}

/// `A<(unsigned long)4>` becomes `A<4ul>`, as other tools spell it.
fn with_literal_suffixes(name: String) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("unsigned int)", "u"),
        ("unsigned long)", "ul"),
        ("long)", "l"),
        ("unsigned long long)", "ull"),
        ("long long)", "ll"),
    ];
    let mut parts = name.split('(');
    let mut out = String::with_capacity(name.len()) + parts.next().unwrap_or_default();
    for part in parts {
        let literal = SUFFIXES.iter().find_map(|&(cast, suffix)| {
            let value = part.strip_prefix(cast)?;
            let rest = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
            (rest.len() < value.len()).then(|| [&value[..value.len() - rest.len()], suffix, rest])
        });
        out.extend(literal.unwrap_or(["(", part, ""]));
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_go_and_everything_else_stays() {
        for (mangled, expected) in [
            ("_ZN3geo4GridIfLi3EEclEi", "geo::Grid<float, 3>::operator()(int)"),
            ("_ZN12_GLOBAL__N_15countE", "(anonymous namespace)::count"),
            ("_Z1fSt5arrayIiLm4EE1AILj2ELln1EE", "f(std::array<int, 4ul>, A<2u, -1l>)"),
            ("_Z1f1AIiJEEm", "f(A<int>, unsigned long)"),
            ("_ZL4stepPKc.llvm.8812", "step(char const*)"),
            ("_Z4stepi.cold", "step(int) [clone .cold]"),
            ("_ZN5array4main17h0123456789abcdefE", "array::main"),
            ("_ZN5array4main17h0123456789abcdefE.llvm.123", "array::main"),
            ("_RNvCs1234_5array4main", "array::main"),
            ("spin.constprop.0", "spin.constprop.0"),
            ("_Zebra", "_Zebra"),
            ("i", "i"),
        ] {
            assert_eq!(demangle(mangled.as_bytes()), expected);
        }
    }

    #[test]
    fn a_name_that_expands_past_the_limit_stays_mangled() {
        // Each parameter is a pair of the one before it.
        let pairs =
            "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S_IS{n}_S{n}_E"));
        let name = format!("_Z1f1PIiiE{}", pairs.collect::<String>());
        assert_eq!(demangle(name.as_bytes()), name);
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let name = format!("_Z1f{}i{}", "1PI".repeat(5000), "E".repeat(5000));
        assert_eq!(demangle(name.as_bytes()), name);
    }
}
