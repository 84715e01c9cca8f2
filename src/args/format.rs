//! The `--format` flag of every table, and what the output's terminal allows.

use std::io::IsTerminal;
use std::os::fd::AsFd;

use perfpipe_reporter::table::{self, Style};

/// The formats that every table takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

impl From<Format> for table::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
            Format::Csv => Self::Csv,
        }
    }
}

/// How to write `format` to `output`, which is `None` for a file. Only a terminal gets colour. Text
/// is fitted to its width, or to `COLUMNS` where that is exported, as it is under `watch`.
pub fn style(format: impl Into<table::Format>, output: Option<impl AsFd>) -> Style {
    let mut style = Style::plain(format.into());
    if let Some(output) = output {
        let exported = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let reported = rustix::termios::tcgetwinsize(&output).ok().map(|size| size.ws_col);
        style.width = [exported, reported].into_iter().flatten().find(|&n| n > 0).map(usize::from);
        style.color = output.as_fd().is_terminal() && allows_color();
    }
    style
}

/// Whether the user and the kind of terminal allow colour.
pub(crate) fn allows_color() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}
