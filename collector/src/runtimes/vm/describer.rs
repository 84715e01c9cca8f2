//! Keeps what the stream says about one process true.
//!
//! Addresses are reused, so a description is checked against the process again after every sample
//! that needs it. One check serves all the samples taken before it, which make up a round. If an
//! address has changed hands since a recent check, nothing says which side of the change a sample is
//! on, and the address has no description for that round. Nor has one that is
//! first read after the machine may have freed what the sample had there.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use perfpipe_formats::raw::{CodeKind, Record, Sample, VmBytecodes, VmCode, VmSite};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::runtimes::runtime::{Emit, IsGenerated};

/// Code that was in use this shortly before a sample may still have been in use at the sample.
const RECENT_NS: u64 = 100_000_000;
/// Descriptions that no sample has needed for this long are dropped, here and in `psym`.
const KEPT_NS: u64 = 20_000_000_000;

/// Something that a sample seems to refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::runtimes) enum Reference {
    /// An instruction.
    Code(u64, Hints),
    /// An interpreted function.
    Bytecodes(u64, Hints),
}

/// Other words of the same frame, which may lead to the function's name.
pub(in crate::runtimes) type Hints = [u64; 3];

/// Reads one kind of virtual machine. It leaves the `pid` of its records to the caller.
pub(in crate::runtimes) trait Inspector {
    /// What it takes to recognise a piece of code again, and to read its sites.
    type Code;
    /// What it takes to recognise a function again.
    type Function;
    /// Its descriptions of code have the instructions too.
    const SENDS_CODE: bool = false;

    fn scan(&mut self, sample: &Sample, is_generated: IsGenerated<'_>, found: &mut Vec<Reference>);
    fn code_at(&mut self, address: u64, hints: Hints) -> Option<(VmCode, Self::Code)>;
    fn still_has_code(&mut self, code: &Self::Code, address: u64) -> bool;
    /// A site without locations marks instructions that have none, so that they are read only once.
    fn site(&mut self, code: &Self::Code, address: u64) -> Option<VmSite>;
    fn function_at(&mut self, address: u64, hints: Hints) -> Option<(VmBytecodes, Self::Function)>;
    fn still_has_function(&mut self, function: &Self::Function) -> bool;
    /// Whether a frame with `hints` runs something else than `code`, which seems to be there still
    /// and was there at `checked_ns`.
    fn belies_code(&mut self, _code: &Self::Code, _hints: Hints, _checked_ns: u64) -> bool {
        false
    }
    /// The same for a function.
    fn belies_function(&mut self, _: &Self::Function, _hints: Hints, _checked_ns: u64) -> bool {
        false
    }
    /// Drops what it has remembered for the round that is over.
    fn start_round(&mut self, now_ns: u64);
    /// Whether a function that was running at this time may have been freed by now.
    fn may_have_freed_since(&self, _sample_ns: u64) -> bool {
        false
    }
    /// Whether the virtual machine has gone, and can be taken to have kept until the current sample
    /// what it had at `checked_ns`.
    fn has_ended_calmly(&self, checked_ns: u64) -> bool;
}

struct CodeEntry<T> {
    end: u64,
    checked_ns: u64,
    /// The starts and ends of the sites that have been sent.
    sites: BTreeMap<u64, u64>,
    code: T,
    /// Its description, until a sample can use it.
    unsent: Option<Box<VmCode>>,
    /// It may have come after the sample for which it was read.
    is_doubted: bool,
}

/// Keeps the stream's descriptions of one process up to date.
pub(super) struct Describer<I: Inspector> {
    pid: u32,
    inspector: I,
    code: BTreeMap<u64, CodeEntry<I::Code>>,
    functions: FxHashMap<u64, (u64, I::Function)>,
    /// When this round's reading began.
    round_ns: u64,
    /// All doubted code had been read by this time. It is `None` until the next sample after a read.
    doubted_ns: Option<u64>,
    tidied_ns: u64,
    seen: FxHashSet<Reference>,
    /// The addresses that have changed hands during this round.
    contested: Vec<Range<u64>>,
    references: Vec<Reference>,
}

impl<I: Inspector> Describer<I> {
    pub(super) fn new(pid: u32, inspector: I) -> Self {
        let (code, functions, seen, contested, references) = Default::default();
        let (round_ns, doubted_ns, tidied_ns) = Default::default();
        Self {
            pid,
            inspector,
            code,
            functions,
            round_ns,
            doubted_ns,
            tidied_ns,
            seen,
            contested,
            references,
        }
    }

    /// Emits what `sample` needs and the stream lacks. `now_ns` is on the samples' clock.
    pub(super) fn before(
        &mut self,
        sample: &Sample,
        is_generated: IsGenerated<'_>,
        now_ns: u64,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        self.doubted_ns.get_or_insert(now_ns);
        if sample.time_ns > self.round_ns {
            self.round_ns = now_ns;
            self.seen.clear();
            self.contested.clear();
            self.inspector.start_round(now_ns);
            self.tidy(emit)?;
        }
        let mut references = std::mem::take(&mut self.references);
        self.inspector.scan(sample, is_generated, &mut references);
        for reference in references.drain(..) {
            let (Reference::Code(address, _) | Reference::Bytecodes(address, _)) = reference;
            if !self.seen.insert(reference) || self.contested.iter().any(|it| it.contains(&address))
            {
                continue;
            }
            match reference {
                Reference::Code(_, hints) => self.code(address, hints, sample.time_ns, emit)?,
                Reference::Bytecodes(_, hints) => {
                    self.function(address, hints, sample.time_ns, emit)?
                }
            }
        }
        self.references = references;
        Ok(())
    }

    fn code(
        &mut self,
        address: u64,
        hints: Hints,
        sample_ns: u64,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        if !self.confirm_code(address, hints)
            && !self.replace_code(address, hints, sample_ns, emit)?
        {
            return Ok(());
        }
        let Some((_, entry)) = self.code.range_mut(..=address).next_back() else { return Ok(()) };
        // If its round was held up, the next has samples from before it was read too.
        if entry.is_doubted
            && self.doubted_ns.is_none_or(|ns| sample_ns <= ns)
            && self.inspector.may_have_freed_since(sample_ns)
        {
            return Ok(());
        }
        entry.is_doubted = false;
        entry.unsent.take().map_or(Ok(()), |record| emit(Record::VmCode(*record)))?;
        if entry.sites.range(..=address).next_back().is_some_and(|(_, &end)| address < end) {
            return Ok(());
        }
        // The code was checked earlier in the round, which may be long ago.
        let site = self.inspector.site(&entry.code, address);
        let site = site.filter(|_| self.inspector.still_has_code(&entry.code, address));
        let Some(site) = site else { return Ok(()) };
        entry.sites.insert(site.start, site.start.saturating_add(site.length.into()));
        if site.locations.is_empty() {
            return Ok(());
        }
        emit(Record::VmSite(VmSite { pid: self.pid, ..site }))
    }

    fn confirm_code(&mut self, address: u64, hints: Hints) -> bool {
        let entry = self.code.range_mut(..=address).next_back();
        let Some((_, entry)) = entry.filter(|(_, entry)| address < entry.end) else { return false };
        if self.inspector.belies_code(&entry.code, hints, entry.checked_ns) {
            return false;
        }
        if entry.checked_ns < self.round_ns && self.inspector.still_has_code(&entry.code, address) {
            entry.checked_ns = self.round_ns;
        }
        entry.checked_ns == self.round_ns
    }

    /// Gives `true` if this round may use what it has read of the code that is at `address` now.
    fn replace_code(
        &mut self,
        address: u64,
        hints: Hints,
        sample_ns: u64,
        emit: Emit<'_>,
    ) -> io::Result<bool> {
        let range_of = |it: &VmCode| it.start..it.start.saturating_add(it.length.into());
        let new = self.inspector.code_at(address, hints);
        let new = new.filter(|(record, _)| range_of(record).contains(&address));
        let range = new.as_ref().map_or(address..address.saturating_add(1), |it| range_of(&it.0));
        let below = self.code.range(..range.end).rev();
        let old: Vec<_> = (below.take_while(|(_, entry)| entry.end > range.start))
            .map(|(&start, entry)| (start..entry.end, entry.checked_ns))
            .collect();
        if new.is_none() && old.iter().all(|&(_, ns)| self.inspector.has_ended_calmly(ns)) {
            return Ok(false);
        }
        let was_recent = |checked_ns| checked_ns + RECENT_NS >= sample_ns;
        let is_recent = old.iter().any(|&(_, ns)| was_recent(ns));
        for (range, checked_ns) in old {
            self.code.remove(&range.start);
            self.contested.extend(was_recent(checked_ns).then(|| range.clone()));
            self.forget_code(range, emit)?;
        }
        let Some((record, code)) = new else { return Ok(false) };
        if is_recent {
            self.contested.push(range);
            return Ok(false);
        }
        let is_doubted =
            record.kind() == CodeKind::Compiled && self.inspector.may_have_freed_since(sample_ns);
        let (end, checked_ns, sites) = (range.end, self.round_ns, BTreeMap::new());
        let unsent = Some(Box::new(VmCode { pid: self.pid, ..record }));
        self.code
            .insert(range.start, CodeEntry { end, checked_ns, sites, code, unsent, is_doubted });
        self.doubted_ns.take_if(|_| is_doubted);
        self.contested.extend(is_doubted.then_some(range));
        Ok(!is_doubted)
    }

    fn function(
        &mut self,
        address: u64,
        hints: Hints,
        sample_ns: u64,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        let mut old_ns = None;
        if let Some((checked_ns, function)) = self.functions.get_mut(&address) {
            if (*checked_ns == self.round_ns || self.inspector.still_has_function(function))
                && !self.inspector.belies_function(function, hints, *checked_ns)
            {
                *checked_ns = self.round_ns;
                return Ok(());
            }
            old_ns = Some(*checked_ns);
        }
        let new = self.inspector.function_at(address, hints);
        let is_recent = old_ns.is_some_and(|ns| ns + RECENT_NS >= sample_ns)
            || new.is_some() && self.inspector.may_have_freed_since(sample_ns);
        match new {
            None if old_ns.is_none_or(|ns| self.inspector.has_ended_calmly(ns)) => Ok(()),
            Some((record, function)) if !is_recent => {
                self.functions.insert(address, (self.round_ns, function));
                emit(Record::VmBytecodes(VmBytecodes { pid: self.pid, address, ..record }))
            }
            _ => {
                self.contested.extend(is_recent.then(|| address..address.saturating_add(1)));
                self.functions.remove(&address);
                self.forget_function(address, emit)
            }
        }
    }

    fn tidy(&mut self, emit: Emit<'_>) -> io::Result<()> {
        let past_ns = self.round_ns.saturating_sub(KEPT_NS);
        if self.round_ns.saturating_sub(self.tidied_ns) < KEPT_NS / 4 {
            return Ok(());
        }
        self.tidied_ns = self.round_ns;
        let code: Vec<_> = self.code.extract_if(.., |_, it| it.checked_ns < past_ns).collect();
        code.into_iter().try_for_each(|(start, entry)| self.forget_code(start..entry.end, emit))?;
        let functions: Vec<_> = self.functions.extract_if(|_, (ns, _)| *ns < past_ns).collect();
        functions.into_iter().try_for_each(|(address, _)| self.forget_function(address, emit))
    }

    fn forget_code(&self, Range { start, end }: Range<u64>, emit: Emit<'_>) -> io::Result<()> {
        let length = (end - start) as u32;
        emit(Record::VmCode(VmCode { pid: self.pid, start, length, ..VmCode::default() }))
    }

    fn forget_function(&self, address: u64, emit: Emit<'_>) -> io::Result<()> {
        emit(Record::VmBytecodes(VmBytecodes { pid: self.pid, address, ..VmBytecodes::default() }))
    }
}
