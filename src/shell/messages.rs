//! Lines for the user, on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use perfpipe_formats::Ledger;
use perfpipe_formats::text::printable;

use super::Status;

/// Prints a tool's messages under its name, safe for a terminal.
#[derive(Clone, Debug)]
pub struct Messages {
    tool: String,
    quiet: bool,
}

impl Messages {
    /// `quiet` is the tool's `-q`.
    pub fn new(tool: &str, quiet: bool) -> Self {
        Self { tool: tool.to_owned(), quiet }
    }

    /// Says something that `-q` silences.
    pub fn note(&self, message: impl Display) {
        if !self.quiet {
            self.warn(message);
        }
    }

    /// Says something that the user must see.
    pub fn warn(&self, message: impl Display) {
        let line = format!("{}: {}\n", self.tool, printable(&message.to_string()));
        // One write keeps the line whole among the other stages'. A closed stderr stops nothing.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    /// Whether progress may be drawn.
    pub fn shows_progress(&self) -> bool {
        !self.quiet && io::stderr().is_terminal()
    }

    /// The status that input with this ledger earns, with a warning if it was cut off.
    pub fn status_of(&self, ledger: &Ledger) -> Status {
        let Some(cause) = &ledger.cut else { return Status::SUCCESS };
        self.warn(format_args!("the input is cut off ({cause}); everything before that is used"));
        Status::TROUBLE
    }
}
