//! The limits and the outputs of a comparison, wherever its runs come from.

use std::path::PathBuf;

use perfpipe_reporter::diff::{Budget, Comparison, Limits, Verdict};
use perfpipe_reporter::table;

use super::reading::Reading;
use crate::args::format::style;
use crate::shell::{Content, Messages, Output, Status, units};

#[derive(clap::Args)]
pub(super) struct GateArgs {
    /// Fail if a function's own time, the whole program's or the elapsed time grows by more than this
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    fail_above: Option<f64>,
    /// Ignore functions under this share of the program
    #[arg(long, value_name = "PERCENT", value_parser = units::percent, default_value = "1%")]
    floor: f64,
    /// A function's own limit: its growth, as in parse=2%, or its time a run, as in parse=150ms
    #[arg(long, value_name = "FUNCTION=LIMIT", value_parser = budget)]
    budget: Vec<(String, Budget)>,
    /// Give no pass if more than this share of either side was lost
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    #[arg(default_value_t = Limits::default().max_lost_percent)]
    max_lost: f64,
    /// Give no pass if more than this share of either side is CPU time without a stack
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    #[arg(default_value_t = Limits::default().max_unsampled_percent)]
    max_unsampled: f64,
    /// How to write the table
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write the table to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a differential flame graph to this file
    #[arg(long, alias = "svg", value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// Also write the comparison to this file, as a page to explore in a browser
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print only warnings and errors beside the table
    #[arg(short, long)]
    pub(super) quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
    Markdown,
}

impl From<Format> for table::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
            Format::Csv => Self::Csv,
            Format::Markdown => Self::Markdown,
        }
    }
}

/// The last `=` divides, since C++ has functions such as `operator=`.
fn budget(text: &str) -> Result<(String, Budget), String> {
    let bad = || "expected FUNCTION=PERCENT or FUNCTION=TIME, such as parse=2% or parse=150ms";
    let (name, limit) =
        text.rsplit_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(bad)?;
    let budget = match limit.ends_with('%') {
        true => units::percent(limit).map(Budget::Growth),
        false => units::duration(limit).map(Budget::Time),
    };
    Ok((name.to_owned(), budget.map_err(|_| bad())?))
}

/// Made before any run is recorded, so that an output that cannot be written wastes none.
pub(super) struct Gate<'a> {
    limits: Limits,
    format: Format,
    table: Output,
    picture: Option<Output>,
    page: Option<Output>,
    messages: &'a Messages,
}

impl<'a> Gate<'a> {
    pub(super) fn new(args: &GateArgs, messages: &'a Messages) -> anyhow::Result<Self> {
        let limits = Limits {
            growth_percent: args.fail_above,
            floor_percent: args.floor,
            budgets: args.budget.clone(),
            max_lost_percent: args.max_lost,
            max_unsampled_percent: args.max_unsampled,
        };
        let open = |path| Output::new(path, Content::Document, messages);
        let table = open(args.output.as_deref())?;
        let picture = args.flamegraph.as_deref().map(|path| open(Some(path))).transpose()?;
        let page = args.html.as_deref().map(|path| open(Some(path))).transpose()?;
        Ok(Self { limits, format: args.format, table, picture, page, messages })
    }

    /// Compares the runs, writes the outputs, and returns the verdict as a status.
    pub(super) fn decide(mut self, reading: Reading<'_>) -> anyhow::Result<Status> {
        let (runs, read_status) = reading.finish();
        let comparison = Comparison::new(runs, &self.limits)?;
        let is_checked = self.limits.growth_percent.is_some() || !self.limits.budgets.is_empty();
        let status = match comparison.verdict() {
            _ if read_status != Status::SUCCESS || !is_checked => read_status,
            Verdict::Regressed => Status::CHECK_FAILED,
            Verdict::Inconclusive => Status::INCONCLUSIVE,
            Verdict::Improved | Verdict::Unchanged => Status::SUCCESS,
        };
        if let Some(mut picture) = self.picture {
            comparison.draw(&mut picture)?;
            picture.finish(status)?;
        }
        if let Some(mut page) = self.page {
            comparison.write_page(&mut page)?;
            page.finish(status)?;
        }
        // A job's log must say why it failed, wherever the table goes.
        let shows_words = self.format == Format::Text && self.table.file().is_some();
        if !shows_words {
            self.messages.note(comparison.headline());
            comparison.caveats().into_iter().for_each(|line| self.messages.note(line));
        }
        let style = style(self.format, self.table.file());
        comparison.table(self.format.into()).write(&mut self.table, style)?;
        self.table.finish(status)
    }
}
