//! Gathers what perf says about a recording, piece by piece, and makes a [`Header`] of it.

use rustc_hash::FxHashMap;

use super::attr::{self, Attr};
use super::build_ids::BuildIds;
use super::fields::{Fields, text};
use super::{off_cpu, tracing_data};
use crate::header::is_core_pmu;
use crate::kernel::Parser;
use crate::limits::NESTED_MESSAGES;
use crate::{Event, EventKind, Header};

/// The numbers of perf's "features", the sections of its header.
pub(super) mod feature {
    pub(crate) const TRACING_DATA: u64 = 1;
    pub(crate) const BUILD_ID: u64 = 2;
    pub(crate) const HOSTNAME: u64 = 3;
    pub(crate) const OSRELEASE: u64 = 4;
    pub(crate) const VERSION: u64 = 5;
    pub(crate) const ARCH: u64 = 6;
    pub(crate) const NRCPUS: u64 = 7;
    pub(crate) const CPUDESC: u64 = 8;
    pub(crate) const CMDLINE: u64 = 11;
    pub(crate) const EVENT_DESC: u64 = 12;
    pub(crate) const GROUP_DESC: u64 = 17;
    pub(crate) const DIR_FORMAT: u64 = 24;
    pub(crate) const CLOCK_DATA: u64 = 29;
}

pub(super) const MOST_EVENTS: usize = 1 << 14;
pub(super) const MOST_IDS: usize = 1 << 22;
const MOST_ARGUMENTS: u32 = 1 << 12;

const UPDATE_NAME: u64 = 2;

#[derive(Default)]
pub(super) struct Description {
    header: Header,
    attrs: Vec<Attr>,
    /// The event of each of the kernel's ids.
    ids: FxHashMap<u64, u32>,
    /// One moment on the wall clock and on the clock of the records.
    reference_ns: Option<(u64, u64)>,
    /// A bit for each feature that has been taken.
    features: u64,
    pub(super) build_ids: BuildIds,
}

impl Description {
    /// Adds an event, given its attr and the words of its ids. `None` if that is past a limit.
    pub(super) fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Option<()> {
        if self.attrs.len() == MOST_EVENTS || self.ids.len() + ids.len() / 8 > MOST_IDS {
            return None;
        }
        let (attr, event) = (Attr::new(attr), self.attrs.len() as u32);
        self.ids.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), event)));
        self.header.events.push(attr.event());
        self.attrs.push(attr);
        Some(())
    }

    /// The same from a pipe's record, where the ids follow the attr.
    pub(super) fn add_event_record(&mut self, body: &[u8]) -> Option<()> {
        let length = Fields(body.get(4..)?).u32()? as usize;
        let (attr, ids) = body.split_at_checked(length.max(attr::LEAST_BYTES))?;
        self.add_event(attr, ids)
    }

    /// Adds an id to an event, within the limit.
    pub(super) fn add_id(&mut self, id: u64, event: u32) {
        if self.ids.len() < MOST_IDS && (event as usize) < self.attrs.len() {
            self.ids.insert(id, event);
        }
    }

    /// Tells `parser` of an id that was added after it was made.
    pub(super) fn copy_id(&self, id: u64, parser: &mut Parser) {
        if let Some(&event) = self.ids.get(&id) {
            parser.add_id(id, event);
        }
    }

    /// Takes a pipe's record that says more about an event.
    pub(super) fn update_event(&mut self, body: &[u8]) -> Option<()> {
        let mut fields = Fields(body);
        let (what, event) = (fields.u64()?, *self.ids.get(&fields.u64()?)?);
        (what == UPDATE_NAME).then(|| self.header.events[event as usize].name = text(fields.0))
    }

    /// Takes what it can from a feature. A damaged one costs only what it says.
    pub(super) fn add_feature(&mut self, number: u64, bytes: &[u8]) -> Option<()> {
        // Repeating a short record must not buy work in proportion to all events.
        let bit =
            1u64.checked_shl(number.try_into().ok()?).filter(|bit| self.features & bit == 0)?;
        self.features |= bit;
        let (header, mut fields) = (&mut self.header, Fields(bytes));
        match number {
            feature::TRACING_DATA => self.add_formats(bytes)?,
            feature::BUILD_ID => self.build_ids.add(bytes)?,
            feature::HOSTNAME => header.host = fields.string()?,
            feature::OSRELEASE => header.kernel = fields.string()?,
            feature::VERSION => header.producer = format!("perf {}", fields.string()?),
            feature::ARCH => header.arch = fields.string()?,
            feature::NRCPUS => header.cpus = fields.u32().and_then(|_present| fields.u32())?,
            feature::CPUDESC => header.cpu_model = fields.string()?,
            feature::CMDLINE => {
                let arguments = 0..fields.u32()?.min(MOST_ARGUMENTS);
                header.command_line = arguments.map_while(|_| fields.string()).collect();
            }
            feature::EVENT_DESC => name_events(&mut header.events, fields)?,
            feature::GROUP_DESC => group_events(&mut header.events, fields)?,
            feature::CLOCK_DATA => {
                let _version_and_clock = fields.u64()?;
                self.reference_ns = Some((fields.u64()?, fields.u64()?));
            }
            _ => {}
        }
        Some(())
    }

    fn add_formats(&mut self, data: &[u8]) -> Option<()> {
        let mut events: FxHashMap<u64, Vec<&mut Event>> = FxHashMap::default();
        for (attr, event) in self.attrs.iter().zip(&mut self.header.events) {
            if let Some(id) = attr.tracepoint_id() {
                events.entry(id).or_default().push(event);
            }
        }
        let mut fields = 0;
        tracing_data::for_each_format(data, |subsystem, format| {
            for event in events.remove(&format.id).unwrap_or_default() {
                if event.name == format!("tracepoint:{}", format.id) {
                    event.name = format!("{subsystem}:{}", format.name);
                }
                fields += format.fields.len();
                if fields <= NESTED_MESSAGES - MOST_EVENTS {
                    event.fields.clone_from(&format.fields);
                }
            }
        })
    }

    pub(super) fn events(&self) -> &[Event] {
        &self.header.events
    }

    /// The index of the event of `perf record --off-cpu`.
    pub(super) fn off_cpu_event(&self) -> Option<u32> {
        let mut events = self.attrs.iter().zip(&self.header.events);
        events.position(|(attr, event)| off_cpu::is_event(attr, event)).map(|index| index as u32)
    }

    /// Whether every sample says when it was taken, so that records can be sorted.
    pub(super) fn has_times(&self) -> bool {
        self.attrs.iter().all(Attr::has_times)
    }

    /// A parser for the events so far.
    pub(super) fn parser(&mut self) -> Parser {
        if self.header.arch.is_empty() {
            // The file is cut off before its features, and is most likely from this machine.
            let arch = self.attrs.iter().find_map(Attr::arch).unwrap_or(std::env::consts::ARCH);
            self.header.arch = arch.to_owned();
        }
        let arch = self.header.architecture();
        let mut parser = Parser::new(self.attrs.iter().map(|attr| attr.layout(arch)).collect());
        self.ids.iter().for_each(|(&id, &event)| parser.add_id(id, event));
        parser
    }

    /// The header of a recording whose first record has the time `start_ns`.
    pub(super) fn header(&self, start_ns: u64) -> Header {
        let mut header = Header { start_ns, ..self.header.clone() };
        header.clock = self.attrs.first().map_or("", Attr::clock).to_owned();
        if let Some((wall_ns, clock_ns)) = self.reference_ns {
            header.wall_start_ns = wall_ns.saturating_add(start_ns).saturating_sub(clock_ns);
        }
        for (attr, event) in self.attrs.iter().zip(&mut header.events) {
            if off_cpu::is_event(attr, event) {
                off_cpu::describe(event);
            } else if event.kind() == EventKind::Counter && is_named_cycles(&event.name) {
                Event::CYCLES.clone_into(&mut event.unit);
            }
        }
        if header.producer.is_empty() {
            header.producer = "perf".to_owned();
        }
        header
    }
}

/// perf opens `PMU/cycles/` by the code that sysfs gives it, so only the name tells what it counts.
fn is_named_cycles(name: &str) -> bool {
    let Some((pmu, rest)) = name.split_once('/') else { return false };
    is_core_pmu(pmu)
        && matches!(
            rest.split(['/', ',', ':']).next(),
            Some("cycles" | "cpu-cycles" | "cpu_cycles")
        )
}

fn name_events(events: &mut [Event], mut fields: Fields<'_>) -> Option<()> {
    let (count, attr_bytes) = (fields.u32()?, fields.u32()?);
    for event in events.iter_mut().take(count as usize) {
        fields.bytes(attr_bytes)?;
        let ids = fields.u32()?;
        event.name = fields.string()?;
        fields.bytes(8 * u64::from(ids))?;
    }
    Some(())
}

fn group_events(events: &mut [Event], mut fields: Fields<'_>) -> Option<()> {
    for group in 1..=fields.u32()?.min(events.len() as u32) {
        let (_name, leader, members) = (fields.string()?, fields.u32()?, fields.u32()?);
        let members = events.get_mut(leader as usize..)?.iter_mut().take(members as usize);
        members.for_each(|event| event.group = group);
    }
    Some(())
}
