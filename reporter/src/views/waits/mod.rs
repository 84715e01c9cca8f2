//! Waiting time, by the function that waited or by the object that it waited for.

mod figures;
mod gathering;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use perfpipe_formats::named::Reason;
use perfpipe_profile::Summary;

use self::figures::{Figures, Site, Texts};
pub use self::gathering::Waits;
use super::Coverage;
use super::view::{Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table, duration};

/// How many of a lock's waiters and holders are named.
const NAMED_USERS: usize = 4;

impl View for Waits {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        self.needs.check()?;
        let coverage = Coverage::showing(summary, self.shown);
        let rows = self.rows();
        let total_ns = rows.values().map(Figures::total_ns).fold(0, u64::saturating_add);
        let mut table = match self.by_object {
            true => self.objects(rows, coverage),
            false => self.functions(rows, coverage),
        };
        table.above(format!("Waits of all threads: {}", duration(total_ns)));
        table.field("total_ns", total_ns);
        self.needs.note(self.uncertain_ns, &mut table);
        Ok((table, coverage))
    }
}

impl Waits {
    fn name(&self, id: u32) -> Cell {
        Some(self.texts.get(id)).filter(|text| !text.is_empty()).map(Cell::name).into()
    }

    fn function(&self, id: u32) -> Cell {
        Some(self.texts.get(id)).filter(|it| !it.is_empty()).map(|it| Cell::function("", it)).into()
    }

    fn functions(&self, rows: BTreeMap<(bool, Site), Figures>, coverage: Coverage) -> Table {
        let columns = Figures::columns().into_iter().chain([
            Column::new("percent", "Share").spare(),
            Column::new("reason", "Reason"),
            Column::data("function"),
            Column::display("Function"),
            Column::new("object", "Object").optional(),
            Column::new("waker_comm", "Woken by"),
            Column::new("waker_function", "In").optional(),
            Column::new("callers", "Callers").optional(),
            Column::data("comm"),
            Column::data("idle"),
        ]);
        let mut table = coverage.table(columns);
        let mut totals_ns = [0u64; 2];
        for ((is_idle, _), figures) in &rows {
            let total_ns = &mut totals_ns[usize::from(*is_idle)];
            *total_ns = total_ns.saturating_add(figures.total_ns());
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by_key(|((is_idle, _), figures)| (*is_idle, Reverse(figures.total_ns())));
        for ((is_idle, site), figures) in rows {
            let function = self.texts.get(site.function);
            let share = percent(figures.total_ns(), totals_ns[0]);
            table.row(figures.cells().into_iter().chain([
                (!is_idle).then_some(Cell::Percent(share)).into(),
                Cell::text(site.reason.name()),
                Cell::name(function),
                Cell::function(if is_idle { "(idle) " } else { "" }, function),
                self.name(site.object),
                self.name(site.waker),
                self.function(figures.waker_functions.first()),
                self.name(figures.callers.first()),
                self.name(figures.threads.first()),
                Cell::Flag(is_idle),
            ]));
        }
        table.field("idle_ns", totals_ns[1]);
        if totals_ns[1] > 0 {
            let time = duration(totals_ns[1]);
            table.below(format!("(idle) marks {time} of threads that only wait for work."));
        }
        table
    }

    fn objects(&self, rows: BTreeMap<(bool, Site), Figures>, coverage: Coverage) -> Table {
        let mut objects = BTreeMap::<(u32, u32, Reason), (Figures, Texts, bool)>::new();
        for ((is_idle, site), figures) in rows.iter().filter(|((_, site), _)| site.object != 0) {
            let entry = objects.entry((site.object, site.process, site.reason));
            let (all, waiters, is_busy) = entry.or_default();
            all.merge(figures);
            waiters.add(site.function, figures.total_ns());
            *is_busy |= !is_idle;
        }
        let mut objects: Vec<_> = objects.into_iter().collect();
        objects.sort_by_key(|(_, (all, _, is_busy))| Reverse((*is_busy, all.total_ns())));
        let mut table = coverage.table(Figures::columns().into_iter().chain([
            Column::new("reason", "Reason"),
            Column::new("object", "Object"),
            Column::new("waiters", "Waiters"),
            Column::new("holders", "Holders"),
            Column::new("idle", "Idle").spare(),
        ]));
        let list = |texts: &Texts| {
            let ranked = texts.ranked().into_iter().take(NAMED_USERS);
            let names: Vec<_> = ranked.map(|id| self.texts.get(id)).collect();
            Cell::Json(Box::new(names.clone().into())).shown_as(names.join(", "))
        };
        for ((object, _, reason), (all, waiters, is_busy)) in objects {
            table.row(all.cells().into_iter().chain([
                Cell::text(reason.name()),
                self.name(object),
                list(&waiters),
                list(&all.waker_functions),
                Cell::Flag(!is_busy),
            ]));
        }
        table
    }
}
