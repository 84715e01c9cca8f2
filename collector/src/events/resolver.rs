//! Gathers the events of one run, from the user's text to a [`Selection`].

use std::sync::Arc;

use perfpipe_formats::EventKind;

use super::counters::Catalog;
use super::error::{Error, Result, refuse};
use super::modifiers::Modifiers;
use super::probe::ProbedCode;
use super::probe_spec::ProbeSpec;
use super::syntax::{self, Body, Entry, Spec};
use super::tracefs::Tracefs;
use super::{ResolvedEvent, Role, SearchPaths, Selection, breakpoint, filter, terms};

const SEE_LIST: &str = "`pcollect --list` shows what there is";

/// Resolves events one `-e` at a time.
pub struct Resolver {
    pub(super) search_paths: SearchPaths,
    pub(super) catalog: Catalog,
    pub(super) selection: Selection,
    tracefs: Option<Arc<Tracefs>>,
    groups: u32,
}

impl Resolver {
    /// Reads what PMUs the machine has.
    pub fn new(search_paths: SearchPaths) -> Result<Self> {
        Ok(Self {
            catalog: Catalog::load(&search_paths.root, search_paths.pmu_events.as_deref())?,
            search_paths,
            selection: Selection::default(),
            tracefs: None,
            groups: 0,
        })
    }

    /// Adds the events of one `-e`, with the `--filter` expressions that follow it.
    pub fn add(&mut self, text: &str, filters: &[String]) -> Result<()> {
        let events = self.add_expanded(text)?;
        filter::attach(filters, events).map_err(|error| error.about(text))
    }

    /// Whether no event has been added.
    pub fn is_empty(&self) -> bool {
        self.selection.events.is_empty()
    }

    /// The events, for counting.
    pub fn finish_for_counting(mut self) -> Selection {
        if let Some((anchor, notice)) = self.selection.probes.anchor() {
            self.selection.anchor = Some(anchor);
            self.selection.notices.extend(notice);
        }
        self.selection
    }

    /// The events, with those that `psym` needs beside them.
    pub fn finish_for_recording(mut self) -> Result<Selection> {
        if let Some(tracefs) = &self.tracefs {
            self.selection.probes.pair_return_probes(&mut self.selection.events, tracefs)?;
        }
        Ok(self.finish_for_counting())
    }

    pub(super) fn notice(&mut self, text: String) {
        if !self.selection.notices.contains(&text) {
            self.selection.notices.push(text);
        }
    }

    pub(super) fn tracefs(&mut self) -> Result<Arc<Tracefs>> {
        let tracefs = match self.tracefs.take() {
            Some(tracefs) => tracefs,
            None => Arc::new(Tracefs::open(&self.search_paths.root)?),
        };
        Ok(Arc::clone(self.tracefs.insert(tracefs)))
    }

    /// Adds the events of `text`, at least one, and gives them back to be adjusted.
    pub(super) fn add_expanded(&mut self, text: &str) -> Result<&mut [ResolvedEvent]> {
        let first = self.selection.events.len();
        for entry in syntax::parse(text).map_err(|error| error.about(text))? {
            let events = self.entry(&entry)?;
            self.selection.events.extend(events);
        }
        Ok(&mut self.selection.events[first..])
    }

    fn entry(&mut self, entry: &Entry<'_>) -> Result<Vec<ResolvedEvent>> {
        let shared = entry.group.clone().unwrap_or_default();
        let mut events = Vec::new();
        for spec in &entry.members {
            for mut event in self.spec(spec).map_err(|error| error.about(spec.text))? {
                spec.modifiers.within(&shared, events.is_empty()).apply(&mut event);
                terms::apply(&spec.terms, &mut event).map_err(|error| error.about(spec.text))?;
                events.push(event);
            }
        }
        let reads_group = shared.reads_group() || entry.members[0].modifiers.reads_group();
        if entry.group.is_some() || reads_group {
            self.groups += 1;
            for (index, event) in events.iter_mut().enumerate() {
                event.description.group = self.groups;
                if reads_group {
                    event.role = if index == 0 { Role::ReadsGroup } else { Role::ReadOnly };
                }
            }
        }
        Ok(events)
    }

    fn spec(&mut self, spec: &Spec<'_>) -> Result<Vec<ResolvedEvent>> {
        if !matches!(spec.body, Body::Name(_)) {
            terms::refuse_others(&spec.terms)?;
        }
        let mut event = match &spec.body {
            Body::Tracepoint(pattern) => return self.tracepoints(pattern, spec.text),
            Body::Name(name) => self.counter(name, spec)?,
            Body::Breakpoint(address) => breakpoint::resolve(address)?,
            Body::Probe(probe) => self.probe(probe)?,
        };
        spec.text.clone_into(&mut event.description.name);
        Ok(vec![event])
    }

    pub(super) fn probed_code(&mut self, spec: &ProbeSpec<'_>) -> Result<ProbedCode> {
        ProbedCode::find(spec, &self.search_paths.clone(), &mut |text| self.notice(text))
    }

    fn probe(&mut self, spec: &ProbeSpec<'_>) -> Result<ResolvedEvent> {
        let code = self.probed_code(spec)?;
        if spec.is_return() && code.is_go {
            refuse!(
                "a return probe would crash a Go program, whose stacks move; probe the line of its return"
            );
        }
        let tracefs = self.tracefs()?;
        self.selection.probes.add(code, spec, &tracefs)
    }

    fn counter(&mut self, name: &str, spec: &Spec<'_>) -> Result<ResolvedEvent> {
        let has_terms = spec.text.contains('/');
        let is_bare_pmu = !has_terms && self.catalog.pmus.iter().any(|pmu| pmu.name == name);
        match self.catalog.resolve(name, &spec.terms)? {
            Some(_) if is_bare_pmu => {
                refuse!("that is a PMU; choose its event as in {name}/EVENT/")
            }
            Some(event) => Ok(event),
            None if name == "cpu" => refuse!("this machine has no hardware counters; {SEE_LIST}"),
            None if name.contains('.') && self.search_paths.pmu_events.is_none() => {
                refuse!("a vendor's event needs its table: add --pmu-events FOLDER")
            }
            None => {
                let mut known = self.all_names();
                if has_terms {
                    known.extend(self.catalog.pmus.iter().map(|pmu| pmu.name.clone()));
                }
                Err(Error::unknown("event", name, &known, SEE_LIST))
            }
        }
    }

    fn tracepoints(&mut self, pattern: &str, text: &str) -> Result<Vec<ResolvedEvent>> {
        let (subsystem, letters) = pattern.split_once(':').unwrap_or((pattern, ""));
        let found = self.tracefs().and_then(|tracefs| tracefs.matching(pattern));
        if found.as_ref().map_or(true, Vec::is_empty)
            && super::generic::Generic::named(subsystem).is_some()
        {
            Modifiers::parse(letters)?;
        }
        let (found, tracefs) = (found?, self.tracefs()?);
        if found.is_empty() {
            return Err(Error::unknown("tracepoint", pattern, &self.all_names(), SEE_LIST));
        }
        let event = |name: &String| {
            let mut event = tracefs.event(name, EventKind::Tracepoint)?;
            event.description.name = text.replacen(pattern, name, 1);
            Ok(event)
        };
        found.iter().map(event).collect()
    }

    pub(super) fn all_names(&mut self) -> Vec<String> {
        let tracepoints = self.tracefs().and_then(|tracefs| tracefs.matching("*:*"));
        [self.catalog.names(), tracepoints.unwrap_or_default()].concat()
    }
}
