//! Gives a function the name that it keeps from one build or run to the next.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The parts of a name that compilers and runtimes make up afresh.
const UNSTABLE_PARTS: [&str; 6] = [
    // Rust's legacy hash, and the crate ids of its newer scheme.
    r"::h[0-9a-f]{16}\b|\[[0-9a-f]{12,16}\]",
    // Copies and pieces that GCC and LLVM make of a function, as symbols and once demangled.
    r"(?:\.(?:llvm|isra|constprop|part|cold|lto_priv|__uniq|specialized|localalias)(?:\.\d+)*)+$",
    r" \[clone [^\]]*\]",
    r" \((?:\.[a-z_]+(?:\.\d+)*)+\)$",
    // The serial number and address of a Java lambda's class, and the tier of V8's code.
    r"(?<kept>\$\$Lambda)(?:\$\d+)?(?:[/.]0x[0-9a-f]+|/\d+)?",
    r"^(?<prefix>JS:|LazyCompile:|Function:)[~^+*]'?",
];

static UNSTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&UNSTABLE_PARTS.join("|")).expect("the pattern is valid"));

pub(super) fn stable(name: &str) -> Cow<'_, str> {
    let marks = ["_[k]", "_[i]", "_[j]"];
    let name = marks.iter().find_map(|mark| name.strip_suffix(mark)).unwrap_or(name);
    let stable = UNSTABLE.replace_all(name, "$kept$prefix");
    if stable.is_empty() { Cow::Borrowed(name) } else { stable }
}

/// Whether the user's `wanted` means the function `name`, whose parameters may be left out.
pub(super) fn is_called(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rebuild_changes_is_dropped() {
        for (name, expected) in [
            ("app::parse::h0123456789abcdef", "app::parse"),
            ("app::parse::h0123456789abcdef.llvm.991", "app::parse"),
            ("app[3b1f0c9d2e4a5b6c]::parse", "app::parse"),
            ("parse.constprop.0.isra.12", "parse"),
            ("parse.part.0.cold_[i]", "parse"),
            ("parse.__uniq.1234.llvm.5", "parse"),
            ("ns::parse(int) [clone .isra.0] [clone .cold]", "ns::parse(int)"),
            ("ns::parse(int) (.llvm.77)", "ns::parse(int)"),
            ("Hot$$Lambda$14/0x0000000800c03000.run", "Hot$$Lambda.run"),
            ("JS:*spin /app/hot.js:1:14", "JS:spin /app/hot.js:1:14"),
        ] {
            assert_eq!(stable(name), expected);
        }
    }

    #[test]
    fn other_names_stay_apart() {
        for name in ["main.partition", "main.func1.2", "libc.so.6+0x1a0", "f(int[16])", ".cold"] {
            assert_eq!(stable(name), name);
        }
    }
}
