//! Splits the text of `-e` into groups, events, terms and modifiers. It looks nothing up.

use super::error::{Result, refuse};
use super::modifiers::Modifiers;
use super::probe_spec::ProbeSpec;

/// One item of a comma list.
#[derive(Debug)]
pub(super) struct Entry<'a> {
    pub(super) members: Vec<Spec<'a>>,
    /// The modifiers after the braces, if there were braces.
    pub(super) group: Option<Modifiers>,
}

/// One event, or one pattern of tracepoints.
#[derive(Debug)]
pub(super) struct Spec<'a> {
    pub(super) text: &'a str,
    pub(super) body: Body<'a>,
    pub(super) terms: Vec<Term<'a>>,
    pub(super) modifiers: Modifiers,
}

#[derive(Debug, PartialEq)]
pub(super) enum Body<'a> {
    /// A counter, or a PMU whose terms choose one.
    Name(&'a str),
    /// `SUBSYSTEM:NAME`.
    Tracepoint(&'a str),
    /// What follows `mem:`.
    Breakpoint(&'a str),
    Probe(ProbeSpec<'a>),
}

/// `key` or `key=value`, between slashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term<'a> {
    pub(super) key: &'a str,
    pub(super) value: Option<&'a str>,
}

impl Term<'_> {
    /// A term without a value is 1.
    pub(super) fn number(&self) -> Result<u64> {
        match self.value.map_or(Some(1), number) {
            Some(number) => Ok(number),
            None => refuse!("the term {} takes a number, decimal or with 0x", self.key),
        }
    }
}

pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Entry<'_>>> {
    let mut rest = text;
    let mut entries = Vec::new();
    loop {
        entries.push(entry(&mut rest)?);
        match rest.strip_prefix(',') {
            Some(after) => rest = after,
            None if rest.is_empty() => return Ok(entries),
            None => refuse!("expected a comma before {rest:.40}"),
        }
    }
}

fn entry<'a>(rest: &mut &'a str) -> Result<Entry<'a>> {
    let Some(inside) = rest.trim_start().strip_prefix('{') else {
        return Ok(Entry { members: vec![spec(rest)?], group: None });
    };
    *rest = inside;
    let mut members = vec![spec(rest)?];
    while let Some(after) = rest.strip_prefix(',') {
        *rest = after;
        members.push(spec(rest)?);
    }
    let Some(after) = rest.strip_prefix('}') else { refuse!("a group lacks its closing brace") };
    let (letters, after) = after.split_at(after.find(',').unwrap_or(after.len()));
    *rest = after;
    Ok(Entry { members, group: Some(Modifiers::parse(letters.trim().trim_start_matches(':'))?) })
}

fn spec<'a>(rest: &mut &'a str) -> Result<Spec<'a>> {
    let start = rest.trim_start();
    let (head, tail) = start.split_at(head_length(start));
    let (inside, tail) = match tail.strip_prefix('/') {
        Some(tail) => match unquoted(tail, '/') {
            Some(end) => (&tail[..end], &tail[end + 1..]),
            None => refuse!("the terms of {head} lack their closing slash"),
        },
        None => ("", tail),
    };
    let (letters, tail) = tail.split_at(tail.find([',', '}']).unwrap_or(tail.len()));
    *rest = tail;
    let (body, head_letters) = body(head.trim_end())?;
    let letters = format!("{head_letters}{}", letters.trim().trim_start_matches(':'));
    Ok(Spec {
        text: start[..start.len() - tail.len()].trim_end(),
        body,
        terms: terms(inside),
        modifiers: Modifiers::parse(&letters)?,
    })
}

/// How far an event runs before its terms or its end. Paths and breakpoint lengths have slashes of
/// their own, so there a slash opens terms only if `key=` follows it.
fn head_length(text: &str) -> usize {
    let has_own_slashes = text.starts_with("mem:") || ProbeSpec::is_one(text);
    let opens_terms = |after: &str| {
        let key = after.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '-');
        !has_own_slashes || key.starts_with('=')
    };
    let mut depth = 0usize;
    for (at, c) in text.char_indices() {
        match c {
            '(' | '<' if !text[..at].trim_end_matches('<').ends_with("operator") => depth += 1,
            ')' | '>' => depth = depth.saturating_sub(1),
            ',' | '}' if depth == 0 => return at,
            '/' if depth == 0 && opens_terms(&text[at + 1..]) => return at,
            _ => {}
        }
    }
    text.len()
}

fn body(head: &str) -> Result<(Body<'_>, &str)> {
    if head.starts_with('{') {
        refuse!("groups do not nest");
    }
    let (head, letters) = match head.rsplit_once(':') {
        Some((before, letters)) if ends_in_modifiers(before, letters) => (before, letters),
        _ => (head, ""),
    };
    let body = if head.is_empty() {
        refuse!("an event's name is missing");
    } else if let Some(address) = head.strip_prefix("mem:") {
        Body::Breakpoint(address)
    } else if ProbeSpec::is_one(head) {
        Body::Probe(ProbeSpec::parse(head)?)
    } else if head.contains(':') {
        Body::Tracepoint(head)
    } else {
        Body::Name(head)
    };
    Ok((body, letters))
}

/// In `kprobe:up` and `uprobe:app:ns::u`, the last part is a name.
fn ends_in_modifiers(before: &str, letters: &str) -> bool {
    let least_colons = match before.split(':').next() {
        Some("uprobe" | "uretprobe") => 2,
        Some("kprobe" | "kretprobe" | "mem") => 1,
        _ => 0,
    };
    Modifiers::are_letters(letters)
        && !before.ends_with(':')
        && before.matches(':').count() >= least_colons
}

pub(super) fn terms<'a>(mut text: &'a str) -> Vec<Term<'a>> {
    let mut terms = Vec::new();
    while !text.is_empty() {
        let (term, rest) = text.split_at(unquoted(text, ',').unwrap_or(text.len()));
        text = rest.strip_prefix(',').unwrap_or(rest);
        let (key, value) = term.split_once('=').map_or((term, None), |(k, v)| (k, Some(v)));
        if !key.trim().is_empty() {
            terms.push(Term { key: key.trim(), value: value.map(|v| v.trim().trim_matches('\'')) });
        }
    }
    terms
}

/// The index of the first `wanted` outside single quotes.
fn unquoted(text: &str, wanted: char) -> Option<usize> {
    let mut quoted = false;
    text.find(|c| {
        quoted ^= c == '\'';
        c == wanted && !quoted
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn texts(text: &str) -> Vec<Vec<&str>> {
        let entries = parse(text).unwrap();
        entries.iter().map(|entry| entry.members.iter().map(|spec| spec.text).collect()).collect()
    }

    #[test]
    fn commas_split_only_between_events() {
        let events = [
            "cpu/event=0x3c,name='a,b/c'/u",
            "mem:0x1000/8:w",
            "uprobe:/usr/lib/libc.so.6:memcpy(arg1,arg3)",
            "uprobe:./app:map<int, int>::at/call-graph=fp,period=2/",
            "uprobe:./app:operator<<",
            "sched:*",
        ];
        assert_eq!(texts(&events.join(", ")), events.map(|event| vec![event]));
        assert_eq!(texts("{a,b:k}:S,c"), [vec!["a", "b:k"], vec!["c"]]);
    }

    #[test]
    fn modifiers_are_told_from_names() {
        let only = |text| parse(text).unwrap().remove(0).members.remove(0);
        assert_eq!(only("cycles:upp").body, Body::Name("cycles"));
        assert_eq!(only("sched:sched_switch:k").body, Body::Tracepoint("sched:sched_switch"));
        assert_eq!(only("mem:0x10/4:rw:u").body, Body::Breakpoint("0x10/4:rw"));
        for name in ["kprobe:up", "uprobe:app:up", "uprobe:app:ns::u"] {
            assert_eq!(only(name).modifiers, Modifiers::default(), "{name}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "name is missing"),
            ("a,,b", "name is missing"),
            ("{a,b", "closing brace"),
            ("{a,{b}}", "do not nest"),
            ("a}", "expected a comma"),
            ("cpu/event=1", "closing slash"),
            ("cpu/event=1/z", "no modifier z"),
            ("cycles:pppp", "at most three"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000)
        })]
        #[test]
        fn no_text_panics(text in "(uprobe:|kretprobe:|mem:|0x1|a=|[{}(),:/<>'=+ upé]){0,12}") {
            drop(parse(&text));
        }
    }
}
