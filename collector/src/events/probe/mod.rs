//! Probes in programs and in the kernel. Once defined, each is a tracepoint with fields.

mod arguments;
mod code;
mod definitions;
mod kernel;
mod library;
mod registers;

use arguments::{Fetch, RETURN_VALUE};
pub(super) use code::ProbedCode;
use definitions::Definitions;
pub(super) use definitions::may_define;
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_binary::ProbeSite;
use perfpipe_formats::EventKind;

use super::error::Result;
use super::probe_spec::ProbeSpec;
use super::tracefs::Tracefs;
use super::{ResolvedEvent, Role, UserState, trial};
use crate::privilege::dummy;

/// Calls that one kretprobe can follow at a time. The default loses those of sleeping functions.
const CALLS_IN_FLIGHT: u32 = 4096;

/// The probes that a run has defined.
#[derive(Default)]
pub(super) struct Probes {
    definitions: Option<Definitions>,
    probed: Vec<ProbedCode>,
}

impl Probes {
    /// Defines the probe `spec` on `code`.
    pub(super) fn add(
        &mut self,
        code: ProbedCode,
        spec: &ProbeSpec<'_>,
        tracefs: &Tracefs,
    ) -> Result<ResolvedEvent> {
        let known = self.probed.iter().position(|other| other.identity() == code.identity());
        let index = known.unwrap_or_else(|| {
            self.probed.push(code);
            self.probed.len() - 1
        });
        self.define(index, spec.kind, &spec.arguments, tracefs)
    }

    fn define(
        &mut self,
        index: usize,
        kind: EventKind,
        listed: &[&str],
        tracefs: &Tracefs,
    ) -> Result<ResolvedEvent> {
        let code = &self.probed[index];
        let (space, form) = match kind {
            EventKind::Uprobe => ("u", "p".to_owned()),
            EventKind::Uretprobe => ("u", "r".to_owned()),
            EventKind::Kprobe => ("k", "p".to_owned()),
            _ => ("k", format!("r{CALLS_IN_FLIGHT}")),
        };
        let fetches = code.sites.iter().map(|site| fetches(listed, form != "p", site));
        let fetches = fetches.collect::<Result<Vec<_>>>()?;
        arguments::check_agreement(&fetches)?;
        let line = |(site, fetches): (&ProbeSite, &Vec<Fetch>)| {
            fetches.iter().fold(code.notation(site), |line, fetch| line + " " + &fetch.definition())
        };
        let lines: Vec<_> = code.sites.iter().zip(&fetches).map(line).collect();
        let definitions = match &mut self.definitions {
            Some(definitions) => definitions,
            none => none.insert(Definitions::new(tracefs)?),
        };
        let tracepoint = definitions.add(tracefs, space, &form, &lines).or_else(|error| {
            if code.file.is_none() && may_define(tracefs, space) {
                kernel::check_exists(&code.sites[0].function)?;
            }
            Err(error)
        })?;
        let mut event = tracefs.event(&tracepoint, kind)?;
        let description = &mut event.description;
        description.fields =
            fetches[0].iter().filter_map(|f| f.field(&description.fields)).collect();
        description.probe.clone_from(&code.label);
        Ok(event)
    }

    /// Makes each return probe and its entry probe record every hit, so that they pair up. `psym`
    /// needs a uretprobe's entry to restore the return address, so one is added if need be.
    pub(super) fn pair_return_probes(
        &mut self,
        events: &mut Vec<ResolvedEvent>,
        tracefs: &Tracefs,
    ) -> Result<()> {
        for index in 0..events.len() {
            let event = &mut events[index];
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
            match events.iter_mut().find(sees_every_call) {
                Some(entry) => (entry.always_every_hit, entry.user_state) = (true, user_state),
                None if entry_kind == EventKind::Uprobe => {
                    events.push(self.internal_entry(&label, tracefs)?)
                }
                None => {}
            }
        }
        Ok(())
    }

    fn internal_entry(&mut self, label: &str, tracefs: &Tracefs) -> Result<ResolvedEvent> {
        let index = self.probed.iter().position(|code| code.label == label).unwrap_or(0);
        let mut entry = self.define(index, EventKind::Uprobe, &[], tracefs)?;
        entry.description.name = format!("uprobe:{label}");
        entry.description.internal = true;
        entry.always_every_hit = true;
        entry.stacks = Some(crate::StackMethod::None);
        entry.user_state = UserState::RegistersAndStackTop;
        Ok(entry)
    }

    /// On a switch between tasks whose events are copies of each other, the kernel swaps the two
    /// sets. A uprobe stays tied to its first task, so when one of them exits, the other loses it.
    /// An inherited event that reads itself into its samples forbids the swap (Linux 6.12); before
    /// that, one that is not inherited forbids it for the first generation. This gives such an
    /// event if there are uprobes, and a notice if it is the weaker one.
    pub(super) fn anchor(&self) -> Option<(perf_event_attr, Option<String>)> {
        if self.probed.iter().all(|code| code.file.is_none()) {
            return None;
        }
        let mut plain = dummy();
        plain.set_disabled(1);
        let mut inherited = plain;
        inherited.set_inherit(1);
        inherited.sample_type = (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_TID).into();
        let risk = "before Linux 6.12, a child of the target can lose its uprobes when a task \
                    that it started exits; -a and -G are not affected";
        Some(trial::open(&inherited).map_or((plain, Some(risk.to_owned())), |()| (inherited, None)))
    }
}

fn fetches(listed: &[&str], is_return: bool, site: &ProbeSite) -> Result<Vec<Fetch>> {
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
