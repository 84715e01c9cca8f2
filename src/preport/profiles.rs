//! The flags of the views that read any profile.

use perfpipe_reporter::trust::TrustLimits;
use perfpipe_reporter::views::{
    Account, Annotate, Key, Report, ReportOptions, Script, Tree, TreeOptions,
};

use super::common::{Common, Limit, SearchArgs, key};
use crate::shell::{Status, units};

/// Under this share, a terminal is spared the rows of a hierarchy.
const HIERARCHY_THRESHOLD: f64 = 0.5;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Percentage {
    #[default]
    Absolute,
    Relative,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Order {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

/// How the default view and the trees share out a profile.
#[derive(clap::Args)]
struct Shares {
    /// Give shares of the whole profile, which no filter moves, or of what is shown
    #[arg(long, value_enum, default_value_t)]
    percentage: Percentage,
    /// Charge inlined code to the function that holds it
    #[arg(long)]
    no_inline: bool,
}

#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// What a row stands for: comm, process, args, pid, tid, cpu, host, cgroup, unit, container,
    /// pod, module, function, file, line, a label or a tracepoint's field [default: module,function]
    #[arg(short, long, value_name = "KEY,…", value_delimiter = ',', value_parser = key)]
    sort: Vec<Key>,
    /// Nest each key under the one before [default keys: process,module,function]
    #[arg(long)]
    hierarchy: bool,
    /// The weight that orders the rows
    #[arg(long, value_enum, default_value_t)]
    order: Order,
    /// perf's way to say `--order total`
    #[arg(long, hide = true, conflicts_with = "order", overrides_with = "no_children")]
    children: bool,
    /// perf's way to say `--order self`
    #[arg(long, hide = true, conflicts_with = "order")]
    no_children: bool,
    /// Leave out rows whose share of that weight is under this, such as 1%
    #[arg(long, alias = "percent-limit", value_name = "PERCENT", value_parser = units::percent)]
    threshold: Option<f64>,
    #[command(flatten)]
    limit: Limit,
    /// Leave out code that has no symbol
    #[arg(short = 'U', long)]
    hide_unresolved: bool,
    /// Leave out the kernel's code
    #[arg(long)]
    hide_kernel: bool,
    /// Leave out programs' code
    #[arg(long)]
    hide_user: bool,
    #[command(flatten)]
    shares: Shares,
    #[command(flatten)]
    common: Common,
}

impl ReportArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let is_watched = self.common.is_watched();
        let usual = if self.hierarchy && is_watched { HIERARCHY_THRESHOLD } else { 0.0 };
        let options = ReportOptions {
            keys: match self.sort.is_empty() && self.hierarchy {
                true => vec![Key::Process, Key::Module, Key::Function],
                false => self.sort,
            },
            hierarchy: self.hierarchy,
            by_total: self.order == Order::Total || self.children,
            threshold: self.threshold.unwrap_or(usual),
            hide_unresolved: self.hide_unresolved,
            hide_kernel: self.hide_kernel,
            hide_user: self.hide_user,
            relative: self.shares.percentage == Percentage::Relative,
            no_inline: self.shares.no_inline,
        };
        self.common.show(Report::new(options), self.limit.rows(is_watched && !self.hierarchy))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect -- ./app | psym | preport summary
  preport summary --max-lost 1% --max-truncated 5% --min-samples 1000 app.named

Shares go by weight, as in a flame graph. A limit that is broken gives exit status 1.")]
pub(super) struct SummaryArgs {
    /// Fail if more than this share of the profile was lost
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    max_lost: Option<f64>,
    /// Fail if more than this share is CPU time without a stack
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    max_unsampled: Option<f64>,
    /// Fail if more than this share has stacks that stop short of their root
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    max_truncated: Option<f64>,
    /// Fail if more than this share is in code without a name
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    max_unnamed: Option<f64>,
    /// Fail if there are fewer samples than this, not counting idle or filtered ones
    #[arg(long, value_name = "N")]
    min_samples: Option<u64>,
    #[command(flatten)]
    common: Common,
}

impl SummaryArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let Self { max_lost, max_unsampled, max_truncated, max_unnamed, min_samples, .. } = self;
        let limits =
            TrustLimits { max_lost, max_unsampled, max_truncated, max_unnamed, min_samples };
        let (summary, output) = self.common.write(Account::default(), None)?;
        let (messages, broken) = (self.common.messages(), limits.broken_by(&summary));
        broken.iter().for_each(|line| messages.warn(line));
        match messages.status_of(&summary.ledger) {
            Status::SUCCESS if !broken.is_empty() => output.finish(Status::CHECK_FAILED),
            status => output.finish(status),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  preport tree app.named
  preport tree --bottom-up --threshold 2% app.named
  preport tree --callers malloc --callees malloc app.named")]
pub(super) struct TreeArgs {
    /// Start from the outermost functions (the default)
    #[arg(long, conflicts_with_all = ["bottom_up", "callers"])]
    top_down: bool,
    /// Start from the functions that samples landed in, and show who calls them
    #[arg(long, conflicts_with_all = ["callers", "callees"])]
    bottom_up: bool,
    /// Show who calls this function
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Show what this function calls
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,
    /// Leave out branches under this share of the profile, or of the named function
    #[arg(long, value_name = "PERCENT", value_parser = units::percent, default_value = "0.5%")]
    threshold: f64,
    /// Follow at most this many calls
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    #[command(flatten)]
    shares: Shares,
    #[command(flatten)]
    common: Common,
}

impl TreeArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let options = TreeOptions {
            bottom_up: self.bottom_up && !self.top_down,
            callers: self.callers,
            callees: self.callees,
            threshold: self.threshold,
            max_depth: self.max_depth,
            relative: self.shares.percentage == Percentage::Relative,
            no_inline: self.shares.no_inline,
        };
        self.common.show(Tree::new(options), None)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  preport script app.named | inferno-collapse-perf
  pcollect -e syscalls:sys_enter_write -- ./app | psym | preport script --one-line")]
pub(super) struct ScriptArgs {
    /// Give each sample one line, with its innermost frame and no stack
    #[arg(long)]
    one_line: bool,
    #[command(flatten)]
    common: Common,
}

impl ScriptArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let Self { one_line, common } = self;
        let (inputs, mut output) = common.open()?;
        let mut script =
            Script::new(&mut output, common.format.into(), one_line, common.is_watched())?;
        let summary = common.scan(&inputs, &mut script)?;
        common.note_for_csv([script.finish(&summary)?.to_string()]);
        output.finish(common.messages().status_of(&summary.ledger))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  preport annotate parse app.named
  preport annotate 'Lexer::*' --all --source-dir ~/src/app app.named")]
pub(super) struct AnnotateArgs {
    /// The function, with or without its scopes and parameters; takes * and ?
    #[arg(value_name = "FUNCTION")]
    name: String,
    /// Do not fold the stretches that have no samples
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    common: Common,
}

impl AnnotateArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let mut options = self.search.options(self.common.messages());
        options.unfolded = self.all;
        self.common.show(Annotate::new(&self.name, options), None)
    }
}
