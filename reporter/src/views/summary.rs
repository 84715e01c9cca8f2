//! The ledger in full, and the limits that a profile must keep to be trusted.

use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_formats::text::counted;
use perfpipe_formats::{Event, EventLedger, Header, Ledger};
use perfpipe_profile::{Hit, Summary, Visitor};
use serde_json::{Value, json};

use super::{Coverage, Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table, duration, grouped};

/// Text lists this many of the modules with unnamed samples.
const LISTED_MODULES: usize = 10;

/// What a profile must meet. Shares are percentages.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Limits {
    /// The most that may be lost, of the samples that were taken.
    pub max_lost: Option<f64>,
    /// The most that may be truncated, of the samples that are not idle.
    pub max_truncated: Option<f64>,
    /// The most that may be unnamed, of the samples that are not idle.
    pub max_unnamed: Option<f64>,
    /// The fewest samples that pass the filters, which idle ones do not unless asked for.
    pub min_samples: Option<u64>,
}

impl Limits {
    /// One line for each limit that a profile breaks.
    pub fn broken_by(&self, Summary { ledger, shown, .. }: &Summary) -> Vec<String> {
        let at_work = ledger.samples - ledger.idle;
        let shares = [
            ("lost", self.max_lost, ledger.lost, ledger.samples.saturating_add(ledger.lost)),
            ("truncated", self.max_truncated, ledger.truncated, at_work),
            ("unnamed", self.max_unnamed, ledger.unnamed, at_work),
        ];
        let exceeded = shares.into_iter().filter_map(|(what, limit, part, whole)| {
            let share = percent(part, whole);
            limit.filter(|&limit| share > limit).map(|limit| {
                format!(
                    "{share:.2}% of the samples ({part} of {whole}) are {what}, and --max-{what} \
                     is {limit}%"
                )
            })
        });
        let too_few = self.min_samples.filter(|least| shown < least).map(|least| {
            let samples = counted(*shown, "sample");
            format!("the profile has {samples} to show, and --min-samples is {least}")
        });
        exceeded.chain(too_few).collect()
    }
}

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
        if let Ok(Value::Object(totals)) = serde_json::to_value(ledger) {
            totals.into_iter().for_each(|(key, value)| table.field(&key, value));
        }
        table.field("shown", summary.shown);
        table.field("filtered", summary.filtered);
        self.describe(summary, &mut table);
        let mut rows = Rows(&mut table);
        rows.delivered(ledger);
        if summary.filtered > 0 {
            rows.share("shown", None, (summary.shown, ledger.samples), "pass the filters");
        }
        rows.missing(ledger);
        rows.flawed(ledger);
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
    fn describe(&self, Summary { ledger, hosts, .. }: &Summary, table: &mut Table) {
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
        let share = percent(part, whole);
        // Not a `Cell::Percent` to people, who would read its colour as a warning.
        let share = Cell::Percent(share).shown_as(format!("{share:.1}%"));
        self.add(measure, name, Cell::Count(part), share, words);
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
        self.share("guest", None, (ledger.guest, all), "  guest");
        self.share("idle", None, (ledger.idle, all), "  idle");
    }

    fn missing(&mut self, ledger: &Ledger) {
        let taken = ledger.samples.saturating_add(ledger.lost);
        self.share("lost", None, (ledger.lost, taken), "lost");
        if ledger.lost_in_queue > 0 {
            let words = "  because the pipe was read too slowly";
            self.share("lost_in_queue", None, (ledger.lost_in_queue, taken), words);
        }
        if ledger.lost_side_band > 0 {
            self.count("lost_side_band", ledger.lost_side_band, "lost records of processes");
        }
        self.count("throttled", ledger.throttled, "throttled");
        if ledger.skipped > 0 {
            self.count("skipped", ledger.skipped, "ticks that the kernel's timer skipped");
        }
        if ledger.unseen_kernel_ns > 0 {
            let (time, words) = (ledger.unseen_kernel_ns, "in the kernel, which was not sampled");
            self.add("unseen_kernel_ns", None, Cell::Duration(time), Cell::Empty, words);
        }
    }

    fn flawed(&mut self, ledger: &Ledger) {
        let at_work = ledger.samples - ledger.idle;
        self.share("truncated", None, (ledger.truncated, at_work), "truncated");
        for (reason, count) in largest_first(&ledger.truncated_by_reason) {
            let words = format!("  {reason}");
            self.share("truncated_by_reason", Some(reason), (count, at_work), &words);
        }
        self.share("unnamed", None, (ledger.unnamed, at_work), "unnamed");
        let modules = largest_first(&ledger.unnamed_by_module);
        let (listed, rest) = modules.split_at(modules.len().min(LISTED_MODULES));
        for &(module, count) in listed {
            self.share("unnamed_by_module", Some(module), (count, at_work), &format!("  {module}"));
        }
        if !rest.is_empty() {
            let count = rest.iter().map(|(_, count)| count).sum();
            let words = format!("  {}", counted(rest.len() as u64, "other module"));
            self.share("unnamed_by_module", None, (count, at_work), &words);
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

fn largest_first<'a, K: 'a>(
    counts: impl IntoIterator<Item = (&'a K, &'a u64)>,
) -> Vec<(&'a K, u64)> {
    let mut counts: Vec<_> = counts.into_iter().map(|(key, count)| (key, *count)).collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
