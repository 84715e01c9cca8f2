//! Matches names, and remembers enough to explain a pattern that matches nothing.

use std::borrow::Cow;
use std::collections::BTreeSet;

use perfpipe_formats::named::{ModuleId, Tables};
use perfpipe_formats::text::suggestion;

use crate::short_name::{ShortName, without_parameters};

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

    /// Whether the function `name` matches: whole, without its parameters, or by its short name with
    /// or without outer scopes. A pattern that starts with `::` must give every scope.
    pub fn matches_function(&self, name: &str) -> bool {
        if self.matches(name) || self.matches(without_parameters(name)) {
            return true;
        }
        let short = ShortName::of(name);
        let is_global = |name| self.text.starts_with("::") && self.matches(&format!("::{name}"));
        self.matches(short.as_str())
            || short.suffixes().next().is_some_and(is_global)
            || short.suffixes().any(|suffix| self.matches(suffix))
    }
}

/// The patterns of one flag, and which of them have matched so far.
pub(crate) struct Choice {
    flag: String,
    patterns: Vec<(NamePattern, bool)>,
    seen: BTreeSet<String>,
}

impl Choice {
    /// `flag` is what the user typed before each pattern.
    pub(crate) fn new(flag: &str, patterns: impl IntoIterator<Item = NamePattern>) -> Self {
        let patterns = patterns.into_iter().map(|pattern| (pattern, false)).collect();
        Self { flag: flag.to_owned(), patterns, seen: BTreeSet::new() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether something is wanted that goes by these names, the first of which is its usual one.
    pub(crate) fn accepts(&mut self, names: &[&str]) -> bool {
        let accepted = self.judge(|pattern| names.iter().any(|name| pattern.matches(name)));
        self.remember(|| names.first().copied().unwrap_or_default().into());
        accepted
    }

    /// Whether the function `name` is wanted.
    pub(crate) fn accepts_function(&mut self, name: &str) -> bool {
        let accepted = self.judge(|pattern| pattern.matches_function(name));
        self.remember(|| ShortName::of(name).as_str().to_owned().into());
        accepted
    }

    /// Whether a module is wanted, by its name, its path, or its name without `.so` or brackets.
    pub(crate) fn accepts_module(&mut self, id: ModuleId, tables: &Tables) -> bool {
        let name = tables.module_name(id);
        let path = String::from_utf8_lossy(&tables.module(id).path);
        let stem = name.split_once(".so").map_or(name, |(stem, _)| stem);
        self.accepts(&[name, &path, stem, name.trim_matches(['[', ']'])])
    }

    fn judge(&mut self, matches: impl Fn(&NamePattern) -> bool) -> bool {
        let mut accepted = self.is_open();
        for (pattern, has_matched) in &mut self.patterns {
            let matches = matches(pattern);
            *has_matched |= matches;
            accepted |= matches;
        }
        accepted
    }

    /// Keeps a name to suggest, for as long as a pattern has not matched.
    fn remember<'a>(&mut self, name: impl FnOnce() -> Cow<'a, str>) {
        if self.patterns.iter().any(|(_, has_matched)| !has_matched)
            && self.seen.len() < REMEMBERED_NAMES
            && let name = name()
            && !self.seen.contains(&*name)
        {
            self.seen.insert(name.into_owned());
        }
    }

    /// One line for each pattern that has not matched.
    pub(crate) fn complaints(&self) -> impl Iterator<Item = String> {
        let unmatched = self.patterns.iter().filter(|(_, has_matched)| !has_matched);
        unmatched.map(|(NamePattern { text, .. }, _)| {
            complaint(&format!("{}{text}", self.flag), text, &self.seen)
        })
    }
}

/// Says that `criterion` matches nothing, and offers what is nearest to `wanted` among `seen`.
pub(crate) fn complaint(criterion: &str, wanted: &str, seen: &BTreeSet<String>) -> String {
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
    fn a_function_matches_with_any_of_its_inner_scopes() {
        let matches =
            |text| NamePattern::new(text).matches_function("ns::Map<int>::find(int) const");
        let all = ["find", "Map::find", "ns::Map::find", "ns::Map<int>::find", "Map::*", "::ns::*"];
        assert_eq!(all.map(matches), [true; 6]);
        assert_eq!(["ind", "Map", "ns::find", "::find", "int"].map(matches), [false; 5]);
    }
}
