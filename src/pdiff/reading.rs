//! Reads the runs one by one, and tells the user what is doubtful about them.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Context, bail};
use perfpipe_formats::{InputKind, Ledger};
use perfpipe_profile::Filter;
use perfpipe_reporter::diff::{Runs, Side};

use crate::shell::{Input, Messages, Status};

pub(super) struct Reading<'a> {
    runs: Runs,
    filter: Filter,
    ledger: Ledger,
    /// Kept, so that each is said once and not for every run.
    complaints: BTreeSet<String>,
    messages: &'a Messages,
}

impl<'a> Reading<'a> {
    pub(super) fn new(filter: Filter, messages: &'a Messages) -> Self {
        let (runs, ledger, complaints) = Default::default();
        Self { runs, filter, ledger, complaints, messages }
    }

    pub(super) fn add_file(&mut self, side: Side, input: Input) -> anyhow::Result<()> {
        let name = input.name.clone();
        if input.kind != InputKind::Other {
            return self.add_stream(side, input, &name);
        }
        if !self.filter.is_empty() || !self.filter.edits.is_empty() {
            bail!(
                "{name} is not a named stream, which filters need, as do stack edits: give them to pfold instead"
            );
        }
        let notes = self.runs.read_folded(side, input).with_context(|| name.clone())?;
        notes.remarks.iter().for_each(|line| self.messages.warn(format_args!("{name}: {line}")));
        if notes.is_cut {
            self.ledger.mark_cut(&format!("{name} says so"));
        }
        Ok(())
    }

    pub(super) fn add_stream(
        &mut self,
        side: Side,
        input: impl Read,
        name: &str,
    ) -> anyhow::Result<()> {
        let summary = self.runs.read_named(side, input, &self.filter).context(name.to_owned())?;
        if let Some(cause) = &summary.ledger.cut {
            self.ledger.mark_cut(&format!("{name}: {cause}"));
        }
        self.ledger.merge(&summary.ledger);
        self.complaints.extend(summary.unmatched);
        Ok(())
    }

    /// The runs, and the status that they earn whatever the verdict.
    pub(super) fn finish(self) -> (Runs, Status) {
        self.complaints.iter().for_each(|line| self.messages.warn(line));
        if let Some(advice) = self.ledger.advice().filter(|_| self.ledger.streams > 0) {
            self.messages.note(advice);
        }
        (self.runs, self.messages.status_of(&self.ledger))
    }
}
