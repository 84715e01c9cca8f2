//! Which generated function is at each address, and for which samples that is certain.
//!
//! A jitdump says when each function came. A perf map does not: of a line, it is known only that it
//! had been written by some time. Where two lines claim an address, neither names the samples from
//! before that time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::function::Function;
use super::rewrite::Rewrite;

/// A function, or a part of one.
#[derive(Clone)]
struct Span {
    end: u64,
    function: Rc<Function>,
    /// Its line in a perf map had been written by this time, or it is 0.
    written_by_ns: u64,
    /// The times of the samples that it names.
    certain: Range<u64>,
    /// It had been replaced by this time, if ever. It is kept for the samples from before that,
    /// which may still come, and which its successor must not name.
    gone_by_ns: u64,
}

impl Span {
    /// Notes that it was replaced between these times.
    fn retire(&mut self, after_ns: u64, by_ns: u64) {
        self.certain.end = self.certain.end.min(after_ns);
        self.gone_by_ns = self.gone_by_ns.min(by_ns);
    }
}

/// What is at an address at some time.
pub(crate) enum Lookup<'a> {
    Named(&'a Function),
    /// One of several functions, and nothing will ever tell which.
    Contested,
    Unknown,
}

/// Spans that do not overlap, by their start.
#[derive(Clone, Default)]
pub(crate) struct FunctionTable(BTreeMap<u64, Span>);

impl FunctionTable {
    /// The answer for a sample at `time_ns`, and the time until which it holds.
    pub(crate) fn get(&self, address: u64, time_ns: u64) -> (Lookup<'_>, u64) {
        match self.span(address) {
            Some(span) if time_ns < span.certain.start => (Lookup::Contested, span.certain.start),
            Some(span) if time_ns < span.certain.end => {
                (Lookup::Named(&span.function), span.certain.end)
            }
            Some(_) | None => (Lookup::Unknown, u64::MAX),
        }
    }

    /// The function that was last said to be at `address`.
    pub(crate) fn latest(&self, address: u64) -> Option<&Function> {
        self.span(address).filter(|it| it.gone_by_ns == u64::MAX).map(|span| &*span.function)
    }

    fn span(&self, address: u64) -> Option<&Span> {
        self.0.range(..=address).next_back().map(|(_, span)| span).filter(|it| address < it.end)
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &Span)> {
        let below = self.0.range(..range.end).rev().map(|(&start, span)| (start, span));
        below.take_while(move |(_, span)| span.end > range.start)
    }

    /// Adds a function that is there from now on or, if it has no time, at the latest from
    /// `written_by_ns` on. Returns the addresses whose answers may have changed.
    pub(crate) fn insert(&mut self, function: Function, written_by_ns: u64) -> Range<u64> {
        let (start, end, function) = (function.start, function.end, Rc::new(function));
        // A runtime that writes both files says more in its jitdump.
        let is_in_jitdump = |it: &Function| it.start == start && it.since_ns.is_some();
        if start == end
            || function.since_ns.is_none() && self.latest(start).is_some_and(is_in_jitdump)
        {
            return start..start;
        }
        let written_by_ns = function.since_ns.map_or(written_by_ns, |_| 0);
        let part = |end, since_ns| {
            let (function, certain) = (Rc::clone(&function), since_ns..u64::MAX);
            Span { end, function, written_by_ns, certain, gone_by_ns: u64::MAX }
        };
        let old: Vec<_> = self.overlapping(start..end).map(|(at, it)| (at, it.clone())).collect();
        let (mut changed, mut free_until) = (start..end, end);
        for (old_start, mut old) in old {
            changed = changed.start.min(old_start)..changed.end.max(old.end);
            let is_same = old.function.name == function.name;
            // The rest of the old function is gone by the time of the new one's line.
            old.retire(written_by_ns, written_by_ns);
            let since_ns = if is_same { old.certain.start } else { old.gone_by_ns };
            self.0.remove(&old_start);
            if old.end < free_until {
                self.0.insert(old.end, part(free_until, 0));
            }
            free_until = old_start.max(start);
            self.0.insert(free_until, part(old.end.min(end), since_ns));
            for (start, end) in [(old_start, start), (end, old.end)] {
                if start < end && old.gone_by_ns > 0 {
                    self.0.insert(start, Span { end, ..old.clone() });
                }
            }
        }
        if start < free_until {
            self.0.insert(start, part(free_until, 0));
        }
        changed
    }

    /// The functions of a perf map whose code has been replaced since their line was written.
    pub(crate) fn replaced_by(&self, rewrite: &Rewrite) -> Vec<Range<u64>> {
        let spans = self.overlapping(rewrite.range()).filter(|(_, it)| it.gone_by_ns == u64::MAX);
        let older = spans.filter(|(_, it)| (1..=rewrite.unchanged_ns).contains(&it.written_by_ns));
        let replaced = older.filter(|(_, it)| rewrite.replaces(it.function.start..it.function.end));
        replaced.map(|(start, span)| start..span.end).collect()
    }

    /// Notes the end of one of the answers of [`Self::replaced_by`].
    pub(crate) fn retire(&mut self, range: &Range<u64>, rewrite: &Rewrite) {
        if let Some(span) = self.0.get_mut(&range.start) {
            span.retire(rewrite.unchanged_ns, rewrite.read_ns);
        }
    }

    /// Drops the function at `range`, as if it had never been there.
    pub(crate) fn remove(&mut self, range: &Range<u64>) {
        self.0.remove(&range.start);
    }
}
