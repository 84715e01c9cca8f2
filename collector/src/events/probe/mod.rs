//! Probes in programs and in the kernel. Once defined, each is a tracepoint with fields.

mod arguments;
mod definitions;
mod kernel;
mod library;
mod registers;
mod site;
mod spec;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use arguments::{Fetch, RETURN_VALUE};
use definitions::Definitions;
pub(super) use definitions::may_define;
use perf_event_open_sys::bindings as abi;
use perfpipe_formats::{EventKind, Field};
pub use site::{Location, Locator, Site, Type, Variable};
pub(super) use spec::ProbeSpec;
pub use spec::ProbeTarget;

use super::error::{Error, Result, refuse};
use super::{Listed, ResolvedEvent, Resolver, Role, UserState, trial};
use crate::open_error::dummy;

/// Calls that one kretprobe can follow at a time. The default loses those of sleeping functions.
const CALLS_IN_FLIGHT: u32 = 4096;

/// The probes that a run has defined.
#[derive(Default)]
pub(super) struct Probes {
    definitions: Option<Definitions>,
    spots: Vec<ProbedCode>,
}

/// The code that a probe watches.
struct ProbedCode {
    /// What [`perfpipe_formats::Event::probe`] says.
    label: String,
    /// `None` in the kernel.
    file: Option<File>,
    sites: Vec<Site>,
}

impl ProbedCode {
    /// Equal for two spellings of one place.
    fn identity(&self) -> impl PartialEq {
        let file = self.file.as_ref().and_then(|file| file.metadata().ok());
        let sites: Vec<_> =
            self.sites.iter().map(|site| (site.file_offset, &site.function)).collect();
        (file.map(|file| (file.dev(), file.ino())), sites)
    }

    /// The place in the kernel's notation, which has no room for spaces in a path.
    fn notation(&self, site: &Site) -> String {
        match &self.file {
            Some(file) => format!("/proc/self/fd/{}:{:#x}", file.as_raw_fd(), site.file_offset),
            None => format!("{}+{}", site.function, site.file_offset),
        }
    }
}

impl Resolver<'_> {
    pub(super) fn probe(&mut self, spec: &ProbeSpec<'_>) -> Result<ResolvedEvent> {
        let spot = self.spot(spec)?;
        if spec.is_return() && spot.file.as_ref().is_some_and(library::is_go) {
            refuse!(
                "a return probe would crash a Go program, whose stacks move; probe the line of its return"
            );
        }
        let spots = &mut self.probes.spots;
        let known = spots.iter().position(|other| other.identity() == spot.identity());
        let index = known.unwrap_or_else(|| {
            spots.push(spot);
            spots.len() - 1
        });
        self.define(index, spec.kind, &spec.arguments)
    }

    fn spot(&mut self, spec: &ProbeSpec<'_>) -> Result<ProbedCode> {
        let label = spec.label.to_owned();
        let Some(name) = spec.file else {
            return Ok(ProbedCode { label, file: None, sites: vec![kernel::site(spec.place)?] });
        };
        let path = library::find(name, &self.search_paths)?;
        let file = File::open(&path).map_err(Error::new)?;
        if !name.contains('/') {
            let shown = path.canonicalize().unwrap_or_else(|_| path.clone());
            self.notice(format!("{name} is {}", shown.display()));
        }
        let mut sites = self.locator.sites(&path, spec.place).map_err(Error::new)?;
        // Only at a function's first instruction is the return address where the kernel looks.
        sites.retain(|site| site.is_entry || !spec.is_return());
        if sites.is_empty() {
            refuse!("{name} has no code to probe there; the function may always be inlined");
        }
        Ok(ProbedCode { label, file: Some(file), sites })
    }

    fn define(&mut self, spot: usize, kind: EventKind, listed: &[&str]) -> Result<ResolvedEvent> {
        let tracefs = self.tracefs()?;
        let spot = &self.probes.spots[spot];
        let (space, form) = match kind {
            EventKind::Uprobe => ("u", "p".to_owned()),
            EventKind::Uretprobe => ("u", "r".to_owned()),
            EventKind::Kprobe => ("k", "p".to_owned()),
            _ => ("k", format!("r{CALLS_IN_FLIGHT}")),
        };
        let fetches = spot.sites.iter().map(|site| fetches(listed, form != "p", site));
        let fetches = fetches.collect::<Result<Vec<_>>>()?;
        arguments::check_agreement(&fetches)?;
        let place = |(site, fetches): (&Site, &Vec<Fetch>)| {
            fetches.iter().fold(spot.notation(site), |line, fetch| line + " " + &fetch.definition())
        };
        let places: Vec<_> = spot.sites.iter().zip(&fetches).map(place).collect();
        let definitions = match &mut self.probes.definitions {
            Some(definitions) => definitions,
            none => none.insert(Definitions::new(&tracefs)?),
        };
        let tracepoint = definitions.add(&tracefs, space, &form, &places).or_else(|error| {
            if spot.file.is_none() && may_define(&tracefs, space) {
                kernel::check_exists(&spot.sites[0].function)?;
            }
            Err(error)
        })?;
        let mut event = tracefs.event(&tracepoint, kind)?;
        let description = &mut event.description;
        description.fields =
            fetches[0].iter().filter_map(|f| f.field(&description.fields)).collect();
        description.probe.clone_from(&spot.label);
        Ok(event)
    }

    /// Makes each return probe and its entry probe record every hit, so that they pair up. `psym`
    /// needs a uretprobe's entry to restore the return address, so one is added if need be.
    pub(super) fn pair_return_probes(&mut self) -> Result<()> {
        for index in 0..self.selection.events.len() {
            let event = &mut self.selection.events[index];
            let (entry_kind, user_state) = match event.description.kind() {
                EventKind::Uretprobe => (EventKind::Uprobe, UserState::RegistersAndStackTop),
                EventKind::Kretprobe => (EventKind::Kprobe, UserState::None),
                _ => continue,
            };
            event.always_every_hit = true;
            let label = event.description.probe.clone();
            let sees_every_call = |other: &&mut ResolvedEvent| {
                (other.description.kind(), &other.description.probe) == (entry_kind, &label)
                    && (other.filter.is_none()
                        && other.rate.is_none()
                        && other.role != Role::ReadOnly)
            };
            match self.selection.events.iter_mut().find(sees_every_call) {
                Some(entry) => (entry.always_every_hit, entry.user_state) = (true, user_state),
                None if entry_kind == EventKind::Uprobe => self.add_internal_entry(&label)?,
                None => {}
            }
        }
        Ok(())
    }

    fn add_internal_entry(&mut self, label: &str) -> Result<()> {
        let spot = self.probes.spots.iter().position(|spot| spot.label == label).unwrap_or(0);
        let mut entry = self.define(spot, EventKind::Uprobe, &[])?;
        entry.description.name = format!("uprobe:{label}");
        entry.description.internal = true;
        entry.always_every_hit = true;
        entry.stacks = Some(crate::StackMethod::None);
        entry.user_state = UserState::RegistersAndStackTop;
        self.selection.events.push(entry);
        Ok(())
    }

    /// On a switch between tasks whose events are copies of each other, the kernel swaps the two
    /// sets. A uprobe stays tied to its first task, so when one of them exits, the other loses it.
    /// An inherited event that reads itself into its samples forbids the swap (Linux 6.12); before
    /// that, one that is not inherited forbids it for the first generation.
    pub(super) fn anchor_uprobes(&mut self) {
        if self.probes.spots.iter().all(|spot| spot.file.is_none()) {
            return;
        }
        let mut plain = dummy();
        plain.set_disabled(1);
        let mut inherited = plain;
        inherited.set_inherit(1);
        inherited.sample_type = (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_TID).into();
        let is_offered = trial::open(&inherited).is_ok();
        self.selection.anchor = Some(if is_offered { inherited } else { plain });
        if !is_offered {
            let risk = "before Linux 6.12, a child of the target can lose its uprobes when a task \
                        that it started exits; -a and -G are not affected";
            self.notice(risk.to_owned());
        }
    }

    /// One line for each site of a probe, with the variables that can be read there.
    pub(super) fn list_probe(&mut self, spec: &ProbeSpec<'_>, text: &str) -> Result<Vec<Listed>> {
        let spot = self.spot(spec)?;
        if spot.file.is_none() {
            kernel::check_exists(&spot.sites[0].function)?;
        }
        let field = |name: &str, type_: &Type| Field {
            name: name.to_owned(),
            declared_type: type_.name.clone(),
            ..Field::default()
        };
        let listed = |site: &Site| {
            let mut variables = arguments::variables_at(site);
            variables.retain(|variable| Fetch::argument(&variable.name, site).is_ok());
            let fields = match spec.is_return() {
                true => site.returns.iter().map(|type_| field(RETURN_VALUE, type_)).collect(),
                false => variables.iter().map(|v| field(&v.name, &v.type_)).collect(),
            };
            let mut about = match &spot.file {
                Some(_) => format!("in {} at file offset {:#x}", site.function, site.file_offset),
                None => String::new(),
            };
            if site.variables.is_empty() && !spec.is_return() {
                about += " (no named variables; use arg1, arg2, … or registers)";
            }
            Listed { fields, ..Listed::new(text, "probe", about.trim()) }
        };
        Ok(spot.sites.iter().map(listed).collect())
    }
}

fn fetches(listed: &[&str], is_return: bool, site: &Site) -> Result<Vec<Fetch>> {
    let fetches = match (is_return, listed) {
        (true, []) => vec![Fetch::return_value(RETURN_VALUE, site)?],
        (true, _) => {
            listed.iter().map(|text| Fetch::return_value(text, site)).collect::<Result<_>>()?
        }
        (false, _) => {
            listed.iter().map(|text| Fetch::argument(text, site)).collect::<Result<_>>()?
        }
    };
    arguments::check_list(&fetches)?;
    Ok(fetches)
}
