//! Text for people: other people's made safe to show, the names that a user may have meant, counts
//! and build ids.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};

/// Replaces with U+FFFD whatever could steer a terminal, reorder a line or break XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    fn is_unsafe(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    }
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(is_unsafe) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.replace(is_unsafe, "\u{fffd}"))
    }
}

/// Passes JSON on, and escapes the characters that JSON allows in a string but a terminal obeys.
/// Each write must be whole characters, as those of `serde_json` and `write!` are.
pub struct TerminalSafeJson<W>(pub W);

impl<W: Write> Write for TerminalSafeJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        const DELETE: u8 = 0x7f;
        if bytes.iter().fold(0, |highest, &byte| byte.max(highest)) < DELETE {
            return self.0.write_all(bytes);
        }
        String::from_utf8_lossy(bytes).chars().try_for_each(|c| {
            let mut buffer = [0; 4];
            let text = &*c.encode_utf8(&mut buffer);
            match c < DELETE.into() || printable(text) == text {
                true => self.0.write_all(text.as_bytes()),
                false => write!(self.0, "\\u{:04x}", u32::from(c)),
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// What to tell a user whose name or pattern `wanted` is not among the `names` in the input: the
/// nearest ones, or else what there is.
pub fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let names: BTreeSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
    let all = || names.iter().copied();
    match nearest(wanted.trim_matches('*'), all()) {
        _ if names.is_empty() => "the input has none".to_owned(),
        near if !near.is_empty() => nearest_line(near),
        _ if names.len() <= LISTED => format!("the input has {}", listed(all())),
        _ => format!("the input has others, such as {}", listed(all().take(3))),
    }
}

/// How every message offers the `names` that [`nearest`] found.
pub fn nearest_line<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("nearest: {}", listed(names))
}

/// A C++ name can fill a screen, so long ones are shortened.
fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST: usize = 80;
    let short = |name: &str| match name.floor_char_boundary(LONGEST) {
        end if end < name.len() => format!("{}…", &name[..end]),
        _ => name.to_owned(),
    };
    names.into_iter().map(short).collect::<Vec<_>>().join(", ")
}

/// Up to three of `candidates` that resemble `wanted`, the closest first.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.5;
    let wanted = wanted.to_lowercase();
    let similarity = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let lengths = wanted.len().min(candidate.len()) as f64
            / wanted.len().max(candidate.len()).max(1) as f64;
        if candidate.contains(&wanted) {
            0.7 + 0.3 * lengths
        } else if lengths < LEAST_SIMILARITY {
            0.0
        } else {
            strsim::normalized_damerau_levenshtein(&wanted, &candidate)
        }
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|(score, _)| *score >= LEAST_SIMILARITY)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup_by_key(|(_, candidate)| *candidate);
    scored.into_iter().take(3).map(|(_, candidate)| candidate).collect()
}

/// `count` and `noun`, with an `s` unless the count is 1.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Two lower-case digits for each byte, as build ids are written.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_replaced() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}é"), "a\u{fffd}[2J\u{fffd}\u{fffd}é");
    }

    #[test]
    fn nearest_ranks_typos_and_parts_and_drops_the_rest() {
        let names = ["cycles", "cpu-clock", "ref-cycles", "page-faults"];
        assert_eq!(nearest("cylces", names), ["cycles", "ref-cycles"]);
        assert_eq!(nearest("Fault", names), ["page-faults"]);
        assert!(nearest("zzz", names).is_empty());
    }
}
