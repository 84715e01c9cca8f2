//! Ranks the contended lines and lays them out. JSON has a row for each line, with its accesses
//! nested; CSV has one for each access, and text has both.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use perfpipe_profile::Summary;
use serde_json::{Value, json};

use super::line::{Sharing, Site, Tally, contended};
use super::{C2c, Line, Variable};
use crate::table::{Cell, Column, Format, Table, grouped};
use crate::views::Coverage;
use crate::views::view::{Unanswerable, View, percent};

/// The keys of an access.
const ACCESS: [&str; 12] = [
    "offset", "size", "tid", "samples", "reads", "writes", "hitm", "sharing", "variable",
    "function", "file", "line",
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
        let variable =
            site.variable.map(|id| Cell::name(&self.variable_names[self.variables[id].name]));
        [
            Cell::Count(site.offset.into()),
            Cell::Count(site.size.into()),
            Cell::Integer(site.tid.into()),
            Cell::Count(tally.samples),
            Cell::Count(tally.reads),
            Cell::Count(tally.writes),
            Cell::Count(tally.hitm),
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
                ACCESS.into_iter().zip(values).collect()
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
        let mut table =
            coverage.table(["address", "pid"].into_iter().chain(ACCESS).map(Column::data));
        for Contention { line, sites, .. } in lines {
            let pid = line.process.pid.map(|pid| Cell::Integer(pid.into()));
            let heading = [Cell::Address(line.address), pid.into()];
            for site in sites {
                table.row(heading.clone().into_iter().chain(self.access_cells(site)));
            }
        }
        table
    }

    fn outline(&self, lines: &[Contention], coverage: Coverage) -> Table {
        let titles = ["Share", "Line, bytes", "Sharing", "Samples", "Writes", "HITM", "Thread"];
        let [share, place, sharing, samples, writes, hitm, thread] = titles.map(Column::display);
        let columns = [share, place, sharing, samples.spare(), writes.spare(), hitm, thread];
        let mut table =
            coverage.table(columns.into_iter().chain(["Variable", "Code"].map(Column::display)));
        let figures = |place: String, sharing: Sharing, tally: &Tally| {
            let hitm = (tally.hitm > 0).then_some(Cell::Count(tally.hitm));
            let [samples, writes] = [tally.samples, tally.writes].map(Cell::Count);
            [Cell::Text(place), Cell::text(sharing.name()), samples, writes, hitm.into()]
        };
        for contention @ Contention { line, sites, tally } in lines {
            let mut cells = vec![Cell::Percent(percent(tally.samples, self.with_address))];
            cells.extend(figures(format!("{:#x}", line.address), contention.sharing(), tally));
            cells.extend([
                Cell::Empty,
                Cell::Empty,
                Cell::name(self.roster.describe(line.process)),
            ]);
            table.row(cells);
            for (site, tally, sharing) in sites {
                let bytes = format!("  {}-{}", site.offset, site.offset + site.size - 1);
                let cells = [Cell::Empty].into_iter().chain(figures(bytes, *sharing, tally));
                table.row(cells.chain(self.whereabouts(site)));
            }
        }
        table
    }

    /// An access's thread, variable and code, for people.
    fn whereabouts(&self, site: &Site) -> [Cell; 3] {
        let variable = site.variable.map(|id| {
            let Variable { name, offset } = self.variables[id];
            Cell::name(format!("{}+{offset}", self.variable_names[name]))
        });
        let place = &self.places[site.place];
        let code = match place.file.rsplit('/').next() {
            None | Some("") => place.function.clone(),
            Some(file) => format!("{} {file}:{}", place.function, place.line),
        };
        [Cell::Integer(site.tid.into()), variable.into(), Cell::function("", code)]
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
            Format::Csv => self.rows_of_accesses(&lines, coverage),
            Format::Text | Format::Markdown => self.outline(&lines, coverage),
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
