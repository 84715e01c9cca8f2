//! Matches names, and remembers enough to explain a pattern that matches nothing.

use std::collections::BTreeSet;

use perfpipe_formats::text::suggestion;

/// Bounds the memory spent on suggestions.
const REMEMBERED_NAMES: usize = 100_000;

/// A whole name, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug)]
pub struct NamePattern {
    text: String,
    wildcard: Option<glob::Pattern>,
}

impl NamePattern {
    /// Brackets match themselves, since names such as `[kernel]` are full of them.
    pub fn new(text: &str) -> Self {
        let mut escaped = String::new();
        for c in text.chars() {
            match c {
                '*' if escaped.ends_with('*') => {}
                '[' | ']' => escaped.extend(['[', c, ']']),
                _ => escaped.push(c),
            }
        }
        let wildcard = glob::Pattern::new(&escaped).ok().filter(|_| text.contains(['*', '?']));
        Self { text: text.to_owned(), wildcard }
    }

    /// The patterns of a list. Commas within brackets or a PMU's `/terms/` separate nothing.
    pub fn list(text: &str) -> Vec<Self> {
        let (mut patterns, mut start, mut depth) = (Vec::new(), 0, 0u32);
        for (at, c) in text.char_indices() {
            let part = &text[start..at];
            let is_in_terms = || part.contains('=') && part.matches('/').count() == 1;
            match c {
                '(' | '<' | '[' | '{' => depth += 1,
                ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
                ',' if depth == 0 && !is_in_terms() => {
                    patterns.push(Self::new(part));
                    start = at + 1;
                }
                _ => {}
            }
        }
        patterns.push(Self::new(&text[start..]));
        patterns
    }

    /// Whether `name` matches.
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.text == name || self.wildcard.as_ref().is_some_and(|pattern| pattern.matches(name))
    }

    /// Whether the function `name` matches, with or without its parameters.
    pub fn matches_function(&self, name: &str) -> bool {
        self.matches(name) || self.matches(without_parameters(name))
    }
}

/// `ns::f` for `ns::f(int) const`.
pub(super) fn without_parameters(name: &str) -> &str {
    let Some(close) = name.rfind(')').filter(|&at| !name[at..].contains([':', '.', '>'])) else {
        return name;
    };
    let mut depth = 0;
    for (at, byte) in name.bytes().enumerate().take(close + 1).rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            return &name[..at];
        }
    }
    name
}

/// The patterns of one flag, and which of them have matched so far.
pub(super) struct Choice {
    flag: String,
    patterns: Vec<(NamePattern, bool)>,
    seen: BTreeSet<String>,
}

impl Choice {
    /// `flag` is what the user typed before each pattern.
    pub(super) fn new(flag: &str, patterns: impl IntoIterator<Item = NamePattern>) -> Self {
        let patterns = patterns.into_iter().map(|pattern| (pattern, false)).collect();
        Self { flag: flag.to_owned(), patterns, seen: BTreeSet::new() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether something is wanted that goes by these names, the first of which is its usual one.
    pub(super) fn accepts(&mut self, names: &[&str]) -> bool {
        let mut accepted = self.is_open();
        for (pattern, has_matched) in &mut self.patterns {
            let matches = names.iter().any(|name| pattern.matches(name));
            *has_matched |= matches;
            accepted |= matches;
        }
        if let Some(&name) = names.first().filter(|name| !name.is_empty())
            && self.patterns.iter().any(|(_, has_matched)| !has_matched)
            && self.seen.len() < REMEMBERED_NAMES
            && !self.seen.contains(name)
        {
            self.seen.insert(name.to_owned());
        }
        accepted
    }

    /// One line for each pattern that has not matched.
    pub(super) fn complaints(&self) -> impl Iterator<Item = String> {
        let unmatched = self.patterns.iter().filter(|(_, has_matched)| !has_matched);
        unmatched.map(|(NamePattern { text, .. }, _)| {
            complaint(&format!("{}{text}", self.flag), text, &self.seen)
        })
    }
}

/// Says that `criterion` matches nothing, and offers what is nearest to `wanted` among `seen`.
pub(super) fn complaint(criterion: &str, wanted: &str, seen: &BTreeSet<String>) -> String {
    format!("{criterion} matches nothing; {}", suggestion(wanted, seen.iter().map(String::as_str)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stars_and_question_marks_are_special() {
        assert!(NamePattern::new("[ker*").matches("[kernel]"));
        assert!(NamePattern::new("**/lib?.so*").matches("/usr/lib/libc.so.6"));
        assert!(!NamePattern::new("[kernel]").matches("k"));
        assert!(!NamePattern::new("lib").matches("libc"));
    }

    #[test]
    fn lists_keep_signatures_and_terms_whole() {
        let parts = NamePattern::list("f(int, char),cpu/event=1,umask=2/,Map<K, V>::get");
        let parts: Vec<_> = parts.iter().map(|pattern| pattern.text.as_str()).collect();
        assert_eq!(parts, ["f(int, char)", "cpu/event=1,umask=2/", "Map<K, V>::get"]);
    }

    #[test]
    fn only_a_final_parameter_list_is_optional() {
        assert_eq!(without_parameters("a::operator()(int (*)()) const"), "a::operator()");
        assert_eq!(without_parameters("main.(*T).run"), "main.(*T).run");
        assert_eq!(without_parameters("odd)"), "odd)");
    }
}
