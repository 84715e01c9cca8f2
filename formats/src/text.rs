//! Text for people: other people's made safe to show, the names that a user may have meant, counts
//! and build ids.

use std::borrow::Cow;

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
