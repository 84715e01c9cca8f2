//! Finds the counters that a name stands for on one machine.

use std::path::{Path, PathBuf};

use perf_event_open_sys::bindings::{PERF_PMU_TYPE_SHIFT, PERF_TYPE_RAW};
use perfpipe_formats::{Event, EventKind};

use super::arm;
use super::error::{Error, Result, refuse};
use super::generic::{self, Generic};
use super::pmu::{Alias, Pmu};
use super::syntax::{self, Term};
use super::vendor::{self, VendorEvent};
use super::{Counter, ResolvedEvent, Scope, terms};

/// A machine's PMUs and the names of their events.
pub(super) struct Catalog {
    pub(super) pmus: Vec<Pmu>,
    vendor: Vec<VendorEvent>,
    root: PathBuf,
}

impl Catalog {
    pub(super) fn load(root: &Path, vendor_tables: Option<&Path>) -> Result<Self> {
        let vendor = vendor_tables.map(|folder| vendor::load(folder, root)).transpose()?;
        Ok(Self { pmus: Pmu::all(root), vendor: vendor.unwrap_or_default(), root: root.to_owned() })
    }

    pub(super) fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core)
    }

    pub(super) fn vendor_aliases<'a>(&'a self, pmu: &'a Pmu) -> impl Iterator<Item = &'a Alias> {
        self.vendor.iter().filter(|event| event.belongs_to(pmu)).map(|event| &event.alias)
    }

    pub(super) fn alias<'a>(&'a self, pmu: &'a Pmu, name: &str) -> Option<&'a Alias> {
        let is_named = |alias: &Alias| alias.name.eq_ignore_ascii_case(name);
        let vendor = self.vendor.iter().find(|e| is_named(&e.alias) && e.belongs_to(pmu));
        vendor.map(|event| &event.alias).or_else(|| pmu.aliases().iter().find(|a| is_named(a)))
    }

    /// Every name that needs no PMU before it.
    pub(super) fn names(&self) -> Vec<String> {
        let aliases = self.pmus.iter().flat_map(Pmu::aliases).map(|alias| alias.name.clone());
        let vendor = self.vendor.iter().map(|event| event.alias.name.clone());
        generic::all().into_iter().map(|(name, _)| name).chain(aliases).chain(vendor).collect()
    }

    /// The event `name`, or the one that `terms` choose on the PMU `name`. `None` if it is neither.
    pub(super) fn resolve(&self, name: &str, terms: &[Term<'_>]) -> Result<Option<ResolvedEvent>> {
        let mut own: Vec<_> = terms.iter().copied().filter(|t| !terms::is_common(t)).collect();
        let is_portable = Generic::named(name).is_some() || raw_code(name).is_some();
        if is_portable
            && own.is_empty()
            && self.cores().count() < 2
            && !self.cores().any(Pmu::is_apple)
        {
            return Ok(Some(portable(name)));
        }
        if Generic::named(name).is_some_and(Generic::is_software) {
            terms::refuse_others(&own)?;
            return Ok(Some(portable(name)));
        }
        let mut pmus: Vec<_> = match is_portable {
            true => self.cores().collect(),
            false => self.pmus.iter().filter(|pmu| self.alias(pmu, name).is_some()).collect(),
        };
        if is_portable && pmus.is_empty() {
            terms::refuse_others(&own)?;
        } else if pmus.is_empty() {
            pmus = self.pmus_called(name);
        } else {
            own.insert(0, Term { key: name, value: None });
        }
        if pmus.is_empty() && self.vendor.iter().any(|e| e.alias.name.eq_ignore_ascii_case(name)) {
            refuse!("the vendor's table has it, but this machine lacks its PMU");
        }
        (!pmus.is_empty()).then(|| self.on_pmus(&pmus, &own)).transpose()
    }

    /// `cpu` also stands for the cores' PMUs where they have other names.
    fn pmus_called(&self, name: &str) -> Vec<&Pmu> {
        match self.pmus.iter().find(|pmu| pmu.name == name) {
            Some(pmu) => vec![pmu],
            None if name == "cpu" => self.cores().collect(),
            None => self.pmus.iter().filter(|pmu| pmu.matches(name)).collect(),
        }
    }

    fn on_pmus(&self, pmus: &[&Pmu], terms: &[Term<'_>]) -> Result<ResolvedEvent> {
        let mut event = ResolvedEvent::new("", EventKind::Counter, Event::EVENTS, Vec::new());
        for pmu in pmus {
            let mut counter = pmu.counter();
            // Aliases go first, so that a term beside one overrides what it sets.
            let formats = pmu.term_names();
            let (fields, names): (Vec<&Term<'_>>, Vec<_>) =
                terms.iter().partition(|term| formats.iter().any(|name| name == term.key));
            for term in names {
                self.choose(pmu, term, terms, &mut counter, &mut event)?;
            }
            fields.iter().try_for_each(|term| pmu.set(term, &mut counter))?;
            event.counters.push(counter);
            if pmu.is_uncore() {
                event.scope = Scope::PmuWide;
            }
        }
        Ok(event)
    }

    /// Sets `counter` to the generic event, alias or raw code that `term` names.
    fn choose(
        &self,
        pmu: &Pmu,
        term: &Term<'_>,
        given: &[Term<'_>],
        counter: &mut Counter,
        event: &mut ResolvedEvent,
    ) -> Result<()> {
        let generic = Generic::named(term.key).filter(|g| pmu.is_core && !g.is_software());
        let alias = self.alias(pmu, term.key).or_else(|| self.arm_alias(pmu, generic?));
        if let Some(generic) = generic {
            event.description.unit = generic.unit().to_owned();
            event.generic = Some(generic);
        }
        match (alias, generic, raw_code(term.key)) {
            (Some(alias), ..) => {
                for part in syntax::terms(&alias.terms).iter().filter(|t| !terms::is_common(t)) {
                    match part.value {
                        Some("?") if given.iter().any(|term| term.key == part.key) => {}
                        Some("?") => refuse!("{} needs a value for {}", alias.name, part.key),
                        _ => pmu.set(part, counter)?,
                    }
                }
                (event.scale, event.display_unit) =
                    (alias.scale.unwrap_or(1.0), alias.unit.clone());
            }
            (None, Some(generic), _) => {
                let which = if self.cores().count() > 1 { pmu.type_.into() } else { 0u64 };
                counter.attr.type_ = generic.type_;
                counter.attr.config = generic.config | which << PERF_PMU_TYPE_SHIFT;
            }
            (None, None, Some(code)) => counter.attr.config = code,
            (None, None, None) => return Err(self.unknown_term(pmu, term.key)),
        }
        Ok(())
    }

    /// The architecture's event for `generic`, on a processor with several kinds of Arm core.
    fn arm_alias<'a>(&self, pmu: &'a Pmu, generic: Generic) -> Option<&'a Alias> {
        let is_cluster = pmu.name.starts_with("armv") && self.cores().count() > 1;
        let names = if is_cluster { arm::aliases_of(generic, &self.root) } else { &[] };
        names.iter().find_map(|name| pmu.aliases().iter().find(|alias| alias.name == *name))
    }

    fn unknown_term(&self, pmu: &Pmu, key: &str) -> Error {
        let mut known = pmu.term_names();
        let advice = format!("{} takes {}", pmu.name, known.join(", "));
        known.extend(pmu.aliases().iter().map(|alias| alias.name.clone()));
        known.extend(self.vendor_aliases(pmu).map(|alias| alias.name.clone()));
        known.extend(terms::COMMON.map(String::from));
        Error::unknown("term or event", key, &known, &advice)
    }
}

/// A generic or raw event, left to the kernel to place.
pub(super) fn portable(name: &str) -> ResolvedEvent {
    let generic = Generic::named(name);
    let counter = match generic {
        Some(generic) => Counter::new(generic.type_, generic.config),
        None => Counter::new(PERF_TYPE_RAW, raw_code(name).unwrap_or(0)),
    };
    let unit = generic.map_or(Event::EVENTS, Generic::unit);
    ResolvedEvent { generic, ..ResolvedEvent::new(name, EventKind::Counter, unit, vec![counter]) }
}

/// The code in `r01c2` or `r0x1c2`.
fn raw_code(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}
