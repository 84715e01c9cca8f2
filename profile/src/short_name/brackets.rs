//! Finds where a bracket in a name closes, past the operators that look like brackets.

/// C++ operators that contain a bracket, each before those that it starts with.
const BRACKET_OPERATORS: [&str; 14] =
    ["()", "[]", "<<=", ">>=", "<=>", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", "\"\" "];

/// The length of the `operator` and any bracket of its name that `text` starts with.
pub(super) fn operator(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"operator")?;
    let symbol = BRACKET_OPERATORS.iter().find(|symbol| rest.starts_with(symbol.as_bytes()));
    let is_word = rest.first().is_none_or(|&next| is_word_byte(next) || b":.(".contains(&next));
    (symbol.is_some() || !is_word).then(|| "operator".len() + symbol.map_or(0, |it| it.len()))
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// The length of the bracketed text that `text` starts with, both brackets included. Within round,
/// square and curly brackets, `<` and `>` may be comparisons, and are not counted.
pub(super) fn bracketed(text: &str) -> Option<usize> {
    let (bytes, mut at, mut angles, mut others) = (text.as_bytes(), 0, 0u32, 0u32);
    loop {
        let previous = if at == 0 { b' ' } else { bytes[at - 1] };
        match *bytes.get(at)? {
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others = others.checked_sub(1)?,
            b'<' if others == 0 => angles += 1,
            b'>' if others == 0 && previous != b'-' => angles = angles.checked_sub(1)?,
            b'o' if !is_word_byte(previous) => at += operator(&bytes[at..]).map_or(0, |n| n - 1),
            _ => {}
        }
        at += 1;
        if angles == 0 && others == 0 {
            return Some(at);
        }
    }
}

/// The text before and after the first `separator` that is outside all brackets.
pub(super) fn split_outside<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        if let Some(after) = text[at..].strip_prefix(separator) {
            return Some((&text[..at], after));
        }
        at += if "<([{".contains(next) { bracketed(&text[at..])? } else { next.len_utf8() };
    }
    None
}
