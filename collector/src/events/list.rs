//! Lists the events that this user can open on this machine.

use std::collections::HashSet;

use perfpipe_formats::{EventKind, Field};
use rustix::thread::CapabilitySet;

use super::error::{Error, Result};
use super::generic::{self, Generic};
use super::probe_spec::ProbeSpec;
use super::resolver::Resolver;
use super::syntax::Term;
use super::{breakpoint, trial};
use crate::privilege::{cure, is_denial};

/// One line of `--list`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedEvent {
    /// What to give to `-e`.
    pub name: String,
    /// `hardware`, `cache`, `software`, `pmu`, `vendor`, `breakpoint`, `tracepoint` or `probe`.
    pub kind: &'static str,
    /// Other spellings, the vendor's words, or where a probe is.
    pub description: String,
    /// A tracepoint's fields or a probe's variables; only names and declared types are set for
    /// those.
    pub fields: Vec<Field>,
}

/// What [`Resolver::list`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The events that match and can be opened.
    pub events: Vec<ListedEvent>,
    /// Why others are missing, one line each.
    pub omissions: Vec<String>,
}

impl ListedEvent {
    pub(super) fn new(
        name: impl Into<String>,
        kind: &'static str,
        about: impl Into<String>,
    ) -> Self {
        Self { name: name.into(), kind, description: about.into(), fields: Vec::new() }
    }
}

/// A glob, a kind of event, or else any part of a name; in any case.
struct ListPattern {
    text: String,
    glob: Option<glob::Pattern>,
}

impl ListPattern {
    fn new(pattern: &str) -> Self {
        let text = match pattern {
            "hw" => "hardware".to_owned(),
            "sw" => "software".to_owned(),
            _ => pattern.to_lowercase(),
        };
        let glob = glob::Pattern::new(&text).ok().filter(|_| text.contains(['*', '?', '[']));
        Self { text, glob }
    }

    fn matches(&self, name: &str, kind: &str) -> bool {
        let name = name.to_lowercase();
        match &self.glob {
            Some(glob) => {
                glob.matches(&name) || name.split([':', '/']).any(|part| glob.matches(part))
            }
            None => kind == self.text || name.contains(&self.text),
        }
    }
}

impl Resolver {
    /// The events that match `pattern`; for a probe, its sites and the variables there.
    pub fn list(&mut self, pattern: &str) -> Result<Listing> {
        if ProbeSpec::is_one(pattern) {
            let events = ProbeSpec::parse(pattern).and_then(|spec| self.list_probe(&spec, pattern));
            let events = events.map_err(|error| error.about(pattern))?;
            return Ok(Listing { events, omissions: std::mem::take(&mut self.selection.notices) });
        }
        let wanted = ListPattern::new(pattern);
        let mut listing = Listing::default();
        self.list_counters(&wanted, &mut listing);
        if let Err(error) = self.list_traced(&wanted, &mut listing) {
            listing.omissions.push(format!("tracepoints and probes are left out: {error}"));
        }
        if listing.events.is_empty() && listing.omissions.is_empty() {
            let advice = "`pcollect --list` alone shows them all";
            return Err(Error::unknown("event like", pattern, &self.all_names(), advice));
        }
        Ok(listing)
    }

    /// One line for each site of a probe, with the variables that can be read there.
    fn list_probe(&mut self, spec: &ProbeSpec<'_>, text: &str) -> Result<Vec<ListedEvent>> {
        let sites = self.probed_code(spec)?.describe(spec.is_return())?.into_iter();
        Ok(sites
            .map(|(about, fields)| ListedEvent { fields, ..ListedEvent::new(text, "probe", about) })
            .collect())
    }

    fn list_counters(&self, wanted: &ListPattern, listing: &mut Listing) {
        let (mut seen, mut refused) = (HashSet::new(), Vec::new());
        let mut offer = |listed: ListedEvent, resolve: &dyn Fn() -> Result<_>| {
            if !wanted.matches(&listed.name, listed.kind) || !seen.insert(listed.name.clone()) {
                return;
            }
            match resolve().ok().flatten().map(|event| trial::count(&event)) {
                Some(Ok(())) => listing.events.push(listed),
                Some(Err(error)) => refused.push(is_denial(&error)),
                None => {}
            }
        };
        for (name, others) in generic::all() {
            let kind = Generic::named(&name).map_or("", Generic::kind);
            let also = others.iter().map(|other| format!("also {other}")).collect::<String>();
            offer(ListedEvent::new(&name, kind, also), &|| self.catalog.resolve(&name, &[]));
        }
        for pmu in &self.catalog.pmus {
            for alias in pmu.aliases() {
                let term = [Term { key: &alias.name, value: None }];
                let listed =
                    ListedEvent::new(format!("{}/{}/", pmu.name, alias.name), "pmu", &alias.terms);
                offer(listed, &|| self.catalog.resolve(&pmu.name, &term));
            }
            for alias in self.catalog.vendor_aliases(pmu) {
                let listed = ListedEvent::new(&alias.name, "vendor", &alias.description);
                offer(listed, &|| self.catalog.resolve(&alias.name, &[]));
            }
        }
        let listed = ListedEvent::new("mem:ADDRESS[/LENGTH][:ACCESS]", "breakpoint", "");
        offer(listed, &|| breakpoint::resolve("0x10000/8:w").map(Some));
        listing.explain(&refused);
    }

    fn list_traced(&mut self, wanted: &ListPattern, listing: &mut Listing) -> Result<()> {
        let tracefs = self.tracefs()?;
        for (prefix, target) in [("u", "PATH:FUNCTION"), ("k", "FUNCTION")] {
            if super::probe::may_define(&tracefs, prefix) {
                let names = [
                    format!("{prefix}probe:{target}[(ARGUMENTS)]"),
                    format!("{prefix}retprobe:{target}"),
                ];
                let names = names.into_iter().filter(|name| wanted.matches(name, "probe"));
                listing.events.extend(names.map(|name| ListedEvent::new(name, "probe", "")));
            }
        }
        // Closing a tracepoint takes tens of milliseconds, so one stands for its class: the kernel
        // lets anyone trace the system calls of their own processes, and no other tracepoint.
        let mut permitted = [None, None];
        let mut refused = Vec::new();
        for name in
            tracefs.matching("*:*")?.iter().filter(|name| wanted.matches(name, "tracepoint"))
        {
            let event = tracefs.event(name, EventKind::Tracepoint)?;
            let class = &mut permitted[usize::from(name.contains("syscalls:"))];
            if *class.get_or_insert_with(|| !trial::sample(&event).is_err_and(|e| is_denial(&e))) {
                let fields = event.description.fields;
                listing
                    .events
                    .push(ListedEvent { fields, ..ListedEvent::new(name, "tracepoint", "") });
            } else {
                refused.push(true);
            }
        }
        listing.explain(&refused);
        Ok(())
    }
}

impl Listing {
    /// `refused` says for each event that is left out whether it was for lack of permission.
    fn explain(&mut self, refused: &[bool]) {
        let cure = cure(CapabilitySet::PERFMON);
        for (denied, cause) in [
            (false, "that this machine has no counter for"),
            (true, &format!("that you may not open; see kernel.perf_event_paranoid, or {cure}")),
        ] {
            let count = refused.iter().filter(|&&other| other == denied).count() as u64;
            if count > 0 {
                let events = perfpipe_formats::text::counted(count, "event");
                self.omissions.push(format!("left out {events} {cause}"));
            }
        }
    }
}
