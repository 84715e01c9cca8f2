//! Ranks the contended lines and lays them out. JSON has a row for each line, with its accesses
//! nested; text and CSV have one for each access.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use perfpipe_folder::Summary;
use serde_json::{Value, json};

use super::line::{Sharing, Site, Tally, contended};
use super::{C2c, Line, Variable};
use crate::table::{Cell, Column, Format, Table, grouped};
use crate::views::{Coverage, Unanswerable, View, percent};

/// The key and the title of each column of an access.
const ACCESS: [(&str, Option<&str>); 12] = [
    ("offset", Some("Offset")),
    ("size", Some("Size")),
    ("tid", Some("Thread")),
    ("samples", Some("Samples")),
    ("reads", None),
    ("writes", Some("Writes")),
    ("hitm", Some("HITM")),
    ("sharing", Some("Sharing")),
    ("variable", Some("Variable")),
    ("function", None),
    ("file", None),
    ("line", None),
];

struct Contention {
    line: Line,
    sites: Vec<(Site, Tally, Sharing)>,
    tally: Tally,
}

impl Contention {
    /// The kind of sharing that most of its samples show.
    fn sharing(&self) -> Sharing {
        let samples = |kind: &Sharing| -> u64 {
            self.sites.iter().filter(|site| site.2 == *kind).map(|site| site.1.samples).sum()
        };
        let kinds = [Sharing::Unknown, Sharing::False, Sharing::True];
        kinds.into_iter().max_by_key(samples).unwrap_or(Sharing::Unknown)
    }
}

impl C2c {
    fn ranked(&self) -> Vec<Contention> {
        let mut sites: Vec<_> = self.sites.iter().collect();
        sites.sort_unstable_by_key(|(key, _)| **key);
        let judge = |of_line: &[(&(Line, Site), &Tally)]| {
            let sites: Vec<_> = of_line.iter().map(|((_, site), tally)| (*site, **tally)).collect();
            let (sites, mut tally) = (contended(&sites), Tally::default());
            sites.iter().for_each(|(_, of_site, _)| tally.merge(of_site));
            (!sites.is_empty()).then_some(Contention { line: of_line[0].0.0, sites, tally })
        };
        let mut lines: Vec<_> = sites.chunk_by(|a, b| a.0.0 == b.0.0).filter_map(judge).collect();
        lines.sort_by_key(|line| Reverse((line.tally.hitm, line.tally.samples)));
        lines
    }

    fn access_cells(
        &self,
        (site, tally, sharing): &(Site, Tally, Sharing),
    ) -> [Cell; ACCESS.len()] {
        let place = &self.places[site.place];
        let variable = site.variable.map(|id| {
            let Variable { name, offset } = self.variables[id];
            let name = &self.variable_names[name];
            Cell::name(name).shown_as(format!("{name}+{offset}"))
        });
        [
            Cell::Count(site.offset.into()),
            Cell::Count(site.size.into()),
            Cell::Integer(site.tid.into()),
            Cell::Count(tally.samples),
            Cell::Count(tally.reads),
            Cell::Count(tally.writes),
            (tally.hitm > 0).then_some(Cell::Count(tally.hitm)).into(),
            Cell::text(sharing.name()),
            variable.into(),
            Cell::name(&place.function),
            (!place.file.is_empty()).then(|| Cell::name(&place.file)).into(),
            (place.line > 0).then_some(Cell::Integer(place.line.into())).into(),
        ]
    }

    fn rows_of_lines(&self, lines: &[Contention], coverage: Coverage) -> Table {
        let keys = "address pid comm sharing variable samples percent hitm tids offsets accesses";
        let mut table = coverage.table(keys.split(' ').map(Column::data));
        let list = |value: Value| Cell::Json(Box::new(value));
        for contention @ Contention { line, sites, tally } in lines {
            let named = sites.iter().filter(|(site, ..)| site.variable.is_some());
            let busiest =
                named.max_by_key(|(_, tally, _)| tally.samples).and_then(|s| s.0.variable);
            let access = |site| -> Value {
                let values = self.access_cells(site).map(|cell| cell.json());
                ACCESS.iter().map(|(key, _)| *key).zip(values).collect()
            };
            table.row([
                Cell::Address(line.address),
                line.process.pid.map(|pid| Cell::Integer(pid.into())).into(),
                Cell::name(self.roster.name(line.process)),
                Cell::text(contention.sharing().name()),
                busiest.map(|id| Cell::name(&self.variable_names[self.variables[id].name])).into(),
                Cell::Count(tally.samples),
                Cell::Percent(percent(tally.samples, self.with_address)),
                Cell::Count(tally.hitm),
                list(json!(sites.iter().map(|(site, ..)| site.tid).collect::<BTreeSet<_>>())),
                list(json!(sites.iter().map(|(site, ..)| site.offset).collect::<BTreeSet<_>>())),
                list(sites.iter().map(access).collect()),
            ]);
        }
        table
    }

    fn rows_of_accesses(&self, lines: &[Contention], coverage: Coverage) -> Table {
        let access = ACCESS.map(|(key, title)| match (key, title) {
            ("size" | "writes", Some(title)) => Column::new(key, title).optional(),
            (_, Some(title)) => Column::new(key, title),
            (_, None) => Column::data(key),
        });
        let mut columns = ["address", "pid"].map(Column::data).to_vec();
        columns.extend(["Cache line", "Share"].map(Column::display));
        columns.extend(access.into_iter().chain([Column::display("Code")]));
        let mut table = coverage.table(columns);
        for Contention { line, sites, tally } in lines {
            let share = Cell::Percent(percent(tally.samples, self.with_address));
            let mut heading = [Cell::Address(line.address), share];
            for site in sites {
                let pid = line.process.pid.map(|pid| Cell::Integer(pid.into()));
                let mut cells = vec![Cell::Address(line.address), pid.into()];
                cells.extend(std::mem::replace(&mut heading, [Cell::Empty, Cell::Empty]));
                cells.extend(self.access_cells(site));
                let place = &self.places[site.0.place];
                cells.push(Cell::name(match place.file.rsplit('/').next() {
                    None | Some("") => place.function.clone(),
                    Some(file) => format!("{} {file}:{}", place.function, place.line),
                }));
                table.row(cells);
            }
        }
        table
    }
}

impl View for C2c {
    fn table(&self, summary: &Summary, format: Format) -> Result<(Table, Coverage), Unanswerable> {
        if self.with_address == 0 && !self.can_have_addresses && summary.filtered == 0 {
            let cure = "record them with `pcollect --mem -- COMMAND`";
            return Err(Unanswerable(format!("the input has no data addresses: {cure}")));
        }
        let (lines, coverage) = (self.ranked(), Coverage::showing(summary, self.with_address));
        let mut table = match format {
            Format::Json => self.rows_of_lines(&lines, coverage),
            _ => self.rows_of_accesses(&lines, coverage),
        };
        table.field("estimated", self.estimated > 0);
        table.field("without_address", self.without_address);
        if self.estimated > 0 {
            table.above("This is an estimate: addresses come from sampled registers, not a PMU.");
        }
        if lines.is_empty() {
            table.below("No cache line was written by one thread while another used it.");
        }
        if self.without_address > 0 {
            let count = grouped(self.without_address);
            table.below(format!("Filtered for want of a known data address: {count} samples."));
        }
        Ok((table, coverage))
    }
}
