//! The flags of the views that explain waits.

use perfpipe_profile::Scan;
use perfpipe_reporter::views::{Path, Waits};

use super::common::{Common, Limit};
use crate::args::filters::scan_inputs;
use crate::shell::{Content, Status};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    /// The function that waited, with the reason and the waker
    Function,
    /// The lock or the file, with its waiters and holders
    Object,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sudo pcollect --off-cpu -- ./app | psym | preport waits
  preport waits --by object app.named")]
pub(super) struct WaitsArgs {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "function")]
    by: By,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl WaitsArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let rows = self.limit.rows(self.common.is_watched());
        self.common.show(Waits::new(self.by == By::Object), rows)
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "The filters choose the thread in which the path ends, and --time its stretch.

Examples:
  sudo pcollect --off-cpu -- make -j8 | psym | preport path
  preport path -t 4711 --time 2.5s,2.6s server.named
  preport path --named build.named | pfold | flamegraph > path.svg"
)]
pub(super) struct PathArgs {
    /// Write the path as a named stream, for the other tools to draw
    #[arg(long, conflicts_with_all = ["format", "limit"])]
    named: bool,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl PathArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let filter = self.common.filter();
        let mut path = Path::new(filter.time);
        if !self.named {
            return self.common.show(path, self.limit.rows(self.common.is_watched()));
        }
        let messages = self.common.messages();
        let pipeline = "preport path --named FILE | pfold | flamegraph > path.svg";
        let (inputs, mut output) = self.common.open_for(Content::NamedStream(pipeline))?;
        let summary = scan_inputs(&inputs, Scan::new(&filter), &mut path, &messages)?;
        path.write_stream(&mut output)??;
        output.finish(messages.status_of(&summary.ledger))
    }
}
