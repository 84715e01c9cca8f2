//! The cache lines that threads contend for.

mod line;
mod table;

use std::io;

use perfpipe_formats::named::{Access, DataAccess, FrameId, Item, Tables};
use perfpipe_formats::{Event, EventKind};
use perfpipe_profile::{DisplayFrame, Hit, Memo, Numbering, Visitor};
use rustc_hash::FxHashMap;

use self::line::{LINE_BYTES, Site, Tally};
use super::roster::{Per, Roster, Task};

/// Bits of the kernel's `perf_mem_data_src`.
const SOURCE_LOAD: u64 = 0x02;
const SOURCE_STORE: u64 = 0x04;
const SOURCE_HITM: u64 = 0x10 << 19;
const SOURCE_PEER: u64 = 0x02 << 38;

/// Bits of [`Event::breakpoint_access`].
const WATCHES_READS: u32 = 1;
const WATCHES_WRITES: u32 = 2;

/// The cache line view.
#[derive(Default)]
pub struct C2c {
    roster: Roster,
    places: Numbering<SourceLine>,
    /// The place of each of the stream's frames.
    frames: Memo<Vec<Option<u32>>>,
    variables: Numbering<Variable>,
    variable_names: Numbering<String>,
    sites: FxHashMap<(Line, Site), Tally>,
    with_address: u64,
    without_address: u64,
    estimated: u64,
    can_have_addresses: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Line {
    /// Addresses mean nothing outside their process, or for the kernel their host.
    process: Task,
    address: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct SourceLine {
    function: String,
    file: String,
    line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variable {
    name: u32,
    offset: u64,
}

impl C2c {
    fn place(&mut self, id: FrameId, tables: &Tables) -> u32 {
        *self.frames.entry(id, tables).get_or_insert_with(|| {
            // The outermost line is the user's own, where the innermost is an atomic's definition.
            let frames = DisplayFrame::at(id, tables);
            let is_library =
                |f: &DisplayFrame| f.file.starts_with("/usr/") || f.file.starts_with("/rustc/");
            let frame = frames.rev().find(|frame| !frame.is_inlined() || !is_library(frame));
            let (function, file, line) =
                frame.map_or(("", "", 0), |f| (f.function, f.file, f.line));
            self.places.number_of(&SourceLine {
                function: function.to_owned(),
                file: file.to_owned(),
                line,
            })
        })
    }
}

fn tally(data: &DataAccess, event: &Event, time_ns: u64) -> Tally {
    let (reads, writes) = match (data.access(), event.breakpoint_access) {
        (Access::Read, _) | (Access::Unknown, WATCHES_READS) => (true, false),
        (Access::Write, _) | (Access::Unknown, WATCHES_WRITES) => (false, true),
        (Access::ReadWrite, _) => (true, true),
        (Access::Unknown, _) => (data.source & SOURCE_LOAD != 0, data.source & SOURCE_STORE != 0),
    };
    Tally {
        samples: 1,
        reads: reads.into(),
        writes: writes.into(),
        hitm: (data.source & (SOURCE_HITM | SOURCE_PEER) != 0).into(),
        may_write: writes || !reads,
        first_ns: time_ns,
        last_ns: time_ns,
    }
}

impl Visitor for C2c {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let (sample, event) = (hit.sample, tables.event(hit.sample.event));
        let Some(data) = sample.data.filter(|data| data.address != 0) else {
            self.without_address += hit.samples();
            return Ok(());
        };
        self.with_address += 1;
        self.estimated += u64::from(data.estimated);
        let thread = self.roster.meet(sample.thread, tables);
        let is_kernel = data.address >> 63 == 1;
        let kernel = Task { host: thread.host, ..Task::default() };
        let process = if is_kernel { kernel } else { thread.within(Per::Process) };
        let offset = data.address % LINE_BYTES;
        let size = if data.size == 0 { event.breakpoint_bytes } else { data.size };
        let frame =
            if data.instruction == 0 { tables.leaf(sample.stack) } else { data.instruction };
        let variable = (data.variable != 0).then(|| {
            let name = self.variable_names.number_of(tables.string(data.variable));
            self.variables.number_of(&Variable { name, offset: data.variable_offset })
        });
        let site = Site {
            offset: offset as u8,
            size: u64::from(size).clamp(1, LINE_BYTES - offset) as u8,
            tid: thread.tid.unwrap_or(0),
            place: self.place(frame, tables),
            variable,
        };
        let line = Line { process, address: data.address - offset };
        self.sites.entry((line, site)).or_default().merge(&tally(&data, event, sample.time_ns));
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.roster.follow(item, wanted, tables);
        if let Item::Start = item {
            let gives = |e: &Event| e.estimates_data_address || e.kind() == EventKind::Breakpoint;
            self.can_have_addresses |= tables.header().events.iter().any(gives);
        }
        Ok(())
    }
}
