//! Sends reports to stderr or `-o` as they come.

use std::io::{self, Write};
use std::path::Path;

use perfpipe_collector::count::{Report, Settings};
use perfpipe_reporter::table::{Style, Table};

use super::table::Layout;
use crate::args::format::{Format, style};
use crate::shell::{Content, Messages, Output, Status};

pub(super) struct Printer {
    /// `None` for stderr.
    output: Option<Output>,
    format: Format,
    style: Style,
    layout: Layout,
    /// The intervals so far, since JSON is one object and is written at the end.
    gathered: Option<Table>,
    is_first: bool,
}

impl Printer {
    pub(super) fn new(
        path: Option<&Path>,
        format: Format,
        settings: &Settings,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let output =
            path.map(|path| Output::new(Some(path), Content::Document, messages)).transpose()?;
        let style = match &output {
            Some(output) => style(format, output.file()),
            None => style(format, Some(io::stderr())),
        };
        Ok(Self {
            output,
            format,
            style,
            layout: Layout::new(settings),
            gathered: None,
            is_first: true,
        })
    }

    pub(super) fn show(&mut self, report: &Report) -> io::Result<()> {
        let is_first = std::mem::replace(&mut self.is_first, false);
        let mut table = self.gathered.take().unwrap_or_else(|| self.layout.table());
        self.layout.fill(&mut table, report, is_first);
        if self.format == Format::Json && self.layout.has_intervals {
            self.gathered = Some(table);
            return Ok(());
        }
        self.write(&table, is_first)
    }

    pub(super) fn finish(mut self) -> anyhow::Result<()> {
        if let Some(table) = self.gathered.take() {
            self.write(&table, true)?;
        }
        self.output.map(|output| output.finish(Status::SUCCESS)).transpose().map(drop)
    }

    /// One write keeps the table whole among the command's own output.
    fn write(&mut self, table: &Table, is_first: bool) -> io::Result<()> {
        let mut bytes = Vec::new();
        if self.format == Format::Text && (self.output.is_none() || !is_first) {
            bytes.push(b'\n');
        }
        table.write(&mut bytes, self.style)?;
        if self.format == Format::Csv && !is_first {
            let keys_end = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            bytes.drain(..keys_end);
        }
        match &mut self.output {
            Some(output) => output.write_all(&bytes),
            None => io::stderr().write_all(&bytes),
        }
    }
}
