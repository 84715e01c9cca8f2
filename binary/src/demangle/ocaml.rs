//! Demangles the names that `ocamlopt` gives: `caml`, the module, a separator and the function.
//!
//! The separator is `.` from OCaml 5.1, and `__` before that. A library's modules are joined to its
//! name by `__` in every version. The number that ends a name stays, because it tells apart the
//! functions of one module that are all called `loop` or `fun`.

pub(super) fn is_mangled(name: &[u8]) -> bool {
    matches!(name.strip_prefix(b"caml"), Some([b'A'..=b'Z', ..]))
}

pub(super) fn demangle(name: &str) -> Option<String> {
    let name = name.strip_prefix("caml")?;
    let path = match name.split_once('.') {
        Some((module, function)) => format!("{}.{function}", module.replace("__", ".")),
        None => name.contains("__").then(|| name.replace("__", "."))?,
    };
    // Each byte of an operator or of a letter beyond ASCII is `$` and two hexadecimal digits.
    let mut parts = path.split('$');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
