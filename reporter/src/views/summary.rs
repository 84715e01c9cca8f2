//! The ledger in full.

use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_formats::text::counted;
use perfpipe_formats::{Event, EventLedger, Flaw, Header, Ledger};
use perfpipe_profile::{Hit, Summary, Visitor, format_date};
use serde_json::{Value, json};

use super::Coverage;
use super::view::{Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table, duration, grouped};
use crate::trust::ledger_json;

/// Text lists this many of the modules with unnamed samples.
const LISTED_MODULES: usize = 10;

/// Says where a profile comes from and accounts for its samples.
#[derive(Default)]
pub struct Account {
    first: Option<Header>,
}

impl Visitor for Account {
    fn sample(&mut self, _: Hit<'_>, _: &Tables) -> io::Result<()> {
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        if let (Item::Start, true) = (item, wanted) {
            self.first.get_or_insert_with(|| tables.header().clone());
        }
        Ok(())
    }
}

impl View for Account {
    /// The ledger's totals are the fields of the JSON object. No filter changes them.
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        let ledger = &summary.ledger;
        let mut table = Table::new([
            Column::data("measure"),
            Column::data("name"),
            Column::new("value", ""),
            Column::new("percent", ""),
            Column::display(""),
        ]);
        ledger_json(ledger).into_iter().for_each(|(key, value)| table.field(&key, value));
        table.field("shown", summary.shown);
        table.field("filtered", summary.filtered);
        table.field("edited", summary.edited);
        self.describe(summary, &mut table);
        let mut rows = Rows(&mut table);
        rows.delivered(ledger);
        if summary.filtered > 0 {
            rows.share("shown", None, (summary.shown, ledger.samples), "pass the filters");
        }
        if summary.edited > 0 {
            rows.share("edited", None, (summary.edited, ledger.samples), "have edited stacks");
        }
        rows.missing(ledger);
        rows.flawed(ledger);
        rows.time(ledger);
        for event in &ledger.events {
            rows.event(event, self.first.iter().flat_map(|first| &first.events));
        }
        ledger.notices.iter().for_each(|notice| table.below(format!("Notice: {notice}")));
        ledger.cut.iter().for_each(|cause| table.below(format!("Cut off: {cause}")));
        let advice = ledger.advice();
        advice.iter().for_each(|advice| table.below(format!("Advice: {advice}")));
        table.field("advice", advice);
        Ok((table, Coverage::of(summary)))
    }
}

impl Account {
    fn describe(&self, Summary { ledger, hosts, dates, .. }: &Summary, table: &mut Table) {
        let Some(first) = &self.first else { return };
        let length = duration(ledger.duration_ns);
        let place = match hosts.len() {
            1 if first.host.is_empty() => String::new(),
            1 => format!(" on {} (Linux {}, {})", first.host, first.kernel, first.arch),
            hosts => format!(" on {hosts} hosts"),
        };
        match ledger.streams {
            1 => table.above(format!("{length} recorded{place}")),
            streams => table.above(format!("{length} in {streams} recordings{place}")),
        }
        if let Some(dates) = dates {
            let [start, end] = [dates.0, dates.1].map(format_date);
            table.above(format!("From {start} to {end}"));
            table.field("start", start);
            table.field("end", end);
        }
        if ledger.streams == 1 && !first.command_line.is_empty() {
            table.above(format!("Command: {}", first.command_line.join(" ")));
        }
        let labels = || first.labels.iter().map(|label| (&label.key, &label.value));
        if ledger.streams == 1 && !first.labels.is_empty() {
            let pairs: Vec<_> = labels().map(|(key, value)| format!("{key}={value}")).collect();
            table.above(format!("Labels: {}", pairs.join(", ")));
        }
        table.field("hosts", json!(hosts));
        table.field("command_line", json!(first.command_line));
        table.field("labels", Value::from_iter(labels().map(|(k, v)| (k.clone(), v.clone()))));
    }
}

/// Adds rows of a measure, a name within it, a value, a share and the words for them.
struct Rows<'a>(&'a mut Table);

impl Rows<'_> {
    fn add(&mut self, measure: &str, name: Option<&str>, value: Cell, share: Cell, words: &str) {
        let name = name.map(Cell::name).into();
        self.0.row([Cell::text(measure), name, value, share, Cell::text(words)]);
    }

    fn share(&mut self, measure: &str, name: Option<&str>, (part, whole): (u64, u64), words: &str) {
        self.with_share(measure, name, Cell::Count(part), percent(part, whole), words);
    }

    fn with_share(
        &mut self,
        measure: &str,
        name: Option<&str>,
        value: Cell,
        share: f64,
        words: &str,
    ) {
        // Not a `Cell::Percent` to people, who would read its colour as a warning.
        let share = Cell::Percent(share).shown_as(format!("{share:.1}%"));
        self.add(measure, name, value, share, words);
    }

    /// A count of samples, beside the share that they have of the profile's weight.
    fn flaw(
        &mut self,
        measure: &str,
        (ledger, flaw): (&Ledger, Flaw<'_>),
        count: u64,
        words: &str,
    ) {
        let name = match flaw {
            Flaw::TruncatedBy(name) | Flaw::UnnamedIn(name) => Some(name),
            Flaw::Lost | Flaw::Unsampled | Flaw::KernelNotSampled => None,
            Flaw::Truncated | Flaw::Unnamed => None,
        };
        self.with_share(measure, name, Cell::Count(count), ledger.share(flaw).percent, words);
    }

    fn count(&mut self, measure: &str, count: u64, words: &str) {
        self.add(measure, None, Cell::Count(count), Cell::Empty, words);
    }

    fn delivered(&mut self, ledger: &Ledger) {
        let all = ledger.samples;
        self.count("samples", all, "samples");
        self.share("user", None, (ledger.user, all), "  user");
        self.share("kernel", None, (ledger.kernel, all), "  kernel");
        if ledger.off_cpu > 0 {
            self.share("off_cpu", None, (ledger.off_cpu, all), "    waits off the CPU");
        }
        if ledger.borrowed_stacks > 0 {
            let words = "      short ones, with the stack of a sampled one";
            self.share("borrowed_stacks", None, (ledger.borrowed_stacks, all), words);
        }
        self.share("guest", None, (ledger.guest, all), "  guest");
        self.share("idle", None, (ledger.idle, all), "  idle");
    }

    fn missing(&mut self, ledger: &Ledger) {
        self.flaw("lost", (ledger, Flaw::Lost), ledger.lost, "lost");
        if ledger.lost_in_queue > 0 {
            let part = ledger.lost_in_queue as f64 / ledger.lost as f64;
            let (count, share) = (ledger.lost_in_queue, part * ledger.share(Flaw::Lost).percent);
            let words = "  because the output was taken too slowly";
            self.with_share("lost_in_queue", None, Cell::Count(count), share, words);
        }
        if ledger.lost_side_band > 0 {
            self.count("lost_side_band", ledger.lost_side_band, "lost records of processes");
        }
        self.count("throttled", ledger.throttled, "throttled");
        if ledger.skipped > 0 {
            self.count("skipped", ledger.skipped, "ticks that the kernel's timer skipped");
        }
    }

    fn time(&mut self, ledger: &Ledger) {
        if ledger.cpu_ns > 0 {
            self.add("cpu_ns", None, Cell::Duration(ledger.cpu_ns), Cell::Empty, "of CPU time");
        }
        let parts = [
            ("unsampled_ns", ledger.unsampled_ns, Flaw::Unsampled, "  unsampled, without a stack"),
            (
                "unseen_kernel_ns",
                ledger.unseen_kernel_ns,
                Flaw::KernelNotSampled,
                "    in the kernel",
            ),
        ];
        for (key, ns, flaw, words) in parts.into_iter().filter(|part| part.1 > 0) {
            self.with_share(key, None, Cell::Duration(ns), ledger.share(flaw).percent, words);
        }
    }

    fn flawed(&mut self, ledger: &Ledger) {
        self.flaw("truncated", (ledger, Flaw::Truncated), ledger.truncated, "truncated");
        let reasons = ledger.truncated_by_reason.iter().map(|(reason, count)| (*reason, *count));
        for (reason, count) in heaviest_first(reasons, ledger, Flaw::TruncatedBy) {
            let flaw = (ledger, Flaw::TruncatedBy(reason));
            self.flaw("truncated_by_reason", flaw, count, &format!("  {reason}"));
        }
        self.flaw("unnamed", (ledger, Flaw::Unnamed), ledger.unnamed, "unnamed");
        let modules = ledger.unnamed_by_module.iter().map(|(module, count)| (&**module, *count));
        let modules = heaviest_first(modules, ledger, Flaw::UnnamedIn);
        let (listed, rest) = modules.split_at(modules.len().min(LISTED_MODULES));
        for &(module, count) in listed {
            let flaw = (ledger, Flaw::UnnamedIn(module));
            self.flaw("unnamed_by_module", flaw, count, &format!("  {module}"));
        }
        if !rest.is_empty() {
            let count = Cell::Count(rest.iter().map(|(_, count)| count).sum());
            let shares =
                rest.iter().map(|(module, _)| ledger.share(Flaw::UnnamedIn(module)).percent);
            let share = shares.sum::<f64>().min(ledger.share(Flaw::Unnamed).percent);
            let words = format!("  {}", counted(rest.len() as u64, "other module"));
            self.with_share("unnamed_by_module", None, count, share, &words);
        }
    }

    fn event<'a>(&mut self, totals: &EventLedger, mut known: impl Iterator<Item = &'a Event>) {
        let rate = match known.find(|event| event.name == totals.event) {
            Some(event) if event.records_every_hit() => ", every hit".to_owned(),
            Some(event) if event.frequency > 0 => format!(" at {} Hz", grouped(event.frequency)),
            Some(event) if event.period > 0 => format!(", 1 in {}", grouped(event.period)),
            _ => String::new(),
        };
        let amount = match totals.unit.as_str() {
            Event::NANOSECONDS => duration(totals.period),
            unit => format!("{} {unit}", grouped(totals.period)),
        };
        let mut words = format!("of {}{rate}: {amount}", totals.event);
        if totals.running_ns < totals.enabled_ns - totals.enabled_ns / 100 {
            let share = percent(totals.running_ns, totals.enabled_ns);
            words += &format!(", with a counter {share:.0}% of the time");
        }
        self.add("event", Some(&totals.event), Cell::Count(totals.samples), Cell::Empty, &words);
    }
}

/// Names with their counts, ordered by the weight of the flaw that each names.
fn heaviest_first<'a>(
    counts: impl Iterator<Item = (&'a str, u64)>,
    ledger: &Ledger,
    flaw: fn(&'a str) -> Flaw<'a>,
) -> Vec<(&'a str, u64)> {
    let mut all: Vec<_> =
        counts.map(|entry| (ledger.share(flaw(entry.0)).percent, entry)).collect();
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().map(|(_, entry)| entry).collect()
}
