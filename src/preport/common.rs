//! The flags that views share, and the steps from the inputs to a written table.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use clap::CommandFactory;
use perfpipe_binary::DebugSearch;
use perfpipe_formats::text::{counted, nearest, nearest_line};
use perfpipe_profile::{Filter, Scan, Summary, Visitor};
use perfpipe_reporter::views::{AnnotateOptions, Key, View};

use crate::args::files::PerfInput;
use crate::args::filters::{FilterArgs, scan_inputs};
use crate::args::format::{self, Format};
use crate::shell::{Content, Inputs, Messages, Output, Status};

/// The rows of a ranking that a terminal gets unless `--limit` says otherwise.
const ROWS_ON_A_TERMINAL: usize = 40;

/// What a view reads.
#[derive(clap::Args)]
pub(super) struct InputArgs {
    /// Named streams or folders of them, which are merged; standard input if there is none
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: PerfInput,
    /// Print only warnings and errors on stderr
    #[arg(short, long)]
    quiet: bool,
    /// perf's way to ask for text, which is the default
    #[arg(long, hide = true)]
    stdio: bool,
    #[command(flatten)]
    pub(super) filters: FilterArgs,
}

impl InputArgs {
    pub(super) fn messages(&self) -> Messages {
        Messages::new("preport", self.quiet)
    }

    pub(super) fn inputs(&self) -> anyhow::Result<Inputs> {
        // What is not a view is taken for a file, so a misplaced or misspelt view ends up here.
        let missing = self.files.first().filter(|path| !path.exists());
        if let Some(word) =
            missing.and_then(|path| path.to_str()).filter(|word| !word.contains('.'))
        {
            let command = super::Args::command();
            ensure!(word != "report", "the table of functions is the default view: `preport FILE`");
            match nearest(word, command.get_subcommands().map(|view| view.get_name())).first() {
                Some(&view) if view == word => bail!("the view comes first: `preport {view} …`"),
                Some(view) if word != "-" => {
                    bail!("{word} is no file and no view; {}", nearest_line([*view]))
                }
                _ => {}
            }
        }
        self.filters.inputs(&self.input.and(&self.files), "pcollect -- COMMAND | psym | preport")
    }
}

/// What a view reads, and where and how it writes.
#[derive(clap::Args)]
pub(super) struct Common {
    /// The output's format
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

impl Common {
    pub(super) fn messages(&self) -> Messages {
        self.input.messages()
    }

    /// Whether a person will read the output as it is written.
    pub(super) fn is_watched(&self) -> bool {
        self.format == Format::Text && self.output.is_none() && io::stdout().is_terminal()
    }

    pub(super) fn open(&self) -> anyhow::Result<(Inputs, Output)> {
        self.open_for(Content::Document)
    }

    pub(super) fn filter(&self) -> Filter {
        self.input.filters.filter()
    }

    pub(super) fn open_for(&self, content: Content<'_>) -> anyhow::Result<(Inputs, Output)> {
        let inputs = self.input.inputs()?;
        Ok((inputs, Output::new(self.output.as_deref(), content, &self.messages())?))
    }

    pub(super) fn scan(&self, inputs: &Inputs, view: &mut impl Visitor) -> anyhow::Result<Summary> {
        scan_inputs(inputs, Scan::new(&self.input.filters.filter()), view, &self.messages())
    }

    /// Reads everything into `view`, and writes the first `rows` of its table, or all.
    pub(super) fn write(
        &self,
        mut view: impl View,
        rows: Option<usize>,
    ) -> anyhow::Result<(Summary, Output)> {
        let (inputs, mut output) = self.open()?;
        let summary = self.scan(&inputs, &mut view)?;
        let (mut table, coverage) = view.table(&summary, self.format.into()).inspect_err(|_| {
            // The cut may well be why there is no answer.
            self.messages().status_of(&summary.ledger);
        })?;
        if let dropped @ 1.. = table.truncate(rows.unwrap_or(usize::MAX)) {
            table.below(format!("{}: --limit 0 shows all.", counted(dropped as u64, "more row")));
        }
        table.field("notes", table.notes().to_vec());
        let style = format::style(self.format, output.file());
        table.write(&mut output, style)?;
        self.note_for_csv([coverage.to_string()].into_iter().chain(table.notes().to_vec()));
        Ok((summary, output))
    }

    /// CSV has room for rows alone, so what else there is to say goes to stderr.
    pub(super) fn note_for_csv(&self, lines: impl IntoIterator<Item = String>) {
        if self.format == Format::Csv {
            lines.into_iter().for_each(|line| self.messages().note(line));
        }
    }

    /// Writes the table of `view`, and finishes the output.
    pub(super) fn show(&self, view: impl View, rows: Option<usize>) -> anyhow::Result<Status> {
        let (summary, output) = self.write(view, rows)?;
        output.finish(self.messages().status_of(&summary.ledger))
    }
}

/// How many rows of a ranking are written.
#[derive(clap::Args)]
pub(super) struct Limit {
    /// Show only the first N rows; 0 shows all [default: 40 on a terminal, otherwise 0]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Limit {
    /// The number of rows, if it is limited. A ranking on a terminal is, by default.
    pub(super) fn rows(&self, is_watched_ranking: bool) -> Option<usize> {
        self.limit.or(is_watched_ranking.then_some(ROWS_ON_A_TERMINAL)).filter(|&rows| rows > 0)
    }
}

/// Where annotation finds code and source.
#[derive(clap::Args)]
pub(super) struct SearchArgs {
    /// Also look here for binaries and debug files
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Look for the profiled system's files under this folder
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Also look here for source files
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

impl SearchArgs {
    pub(super) fn options(self, messages: Messages) -> AnnotateOptions {
        let source_dirs = self.source_dir.into_iter().chain(self.sysroot.clone()).collect();
        let search = DebugSearch::default().with_debug_dirs(self.debug_dir);
        let search = search.with_sysroot(self.sysroot).with_debuginfod(|_| {});
        let search = Arc::new(search.with_warnings(move |warning| messages.warn(warning)));
        AnnotateOptions { search, source_dirs, unfolded: false }
    }
}

pub(super) fn key(name: &str) -> Result<Key, String> {
    match name.trim() {
        "" => Err("expected a name, such as comm".to_owned()),
        name => Ok(Key::named(name)),
    }
}
