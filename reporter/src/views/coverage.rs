//! The line of the ledger that opens every view: which samples it shows, and where the rest went.

use std::fmt;

use perfpipe_profile::Summary;

use crate::table::{Column, Table, grouped};

/// `shown`, `filtered`, `unnamed`, `guest` and `idle` add up to `samples`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    samples: u64,
    shown: u64,
    filtered: u64,
    unnamed: u64,
    guest: u64,
    idle: u64,
    lost: u64,
    /// How many of the samples that passed the filters lost frames to stack edits.
    edited: u64,
}

/// Why a view leaves out a sample that passed the filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Omission {
    Filtered,
    Unnamed,
    Guest,
}

impl Coverage {
    /// The coverage of a view that shows whatever passes the filters.
    pub(super) fn of(summary: &Summary) -> Self {
        Self {
            samples: summary.ledger.samples,
            shown: summary.shown,
            filtered: summary.filtered,
            idle: summary.hidden_idle,
            lost: summary.ledger.lost,
            edited: summary.edited,
            ..Self::default()
        }
    }

    /// The coverage of a view that has a use for only `shown` of those.
    pub(super) fn showing(summary: &Summary, shown: u64) -> Self {
        let mut coverage = Self::of(summary);
        coverage.omit(Omission::Filtered, summary.shown.saturating_sub(shown));
        coverage
    }

    pub(super) fn omit(&mut self, reason: Omission, samples: u64) {
        let samples = samples.min(self.shown);
        self.shown -= samples;
        *match reason {
            Omission::Filtered => &mut self.filtered,
            Omission::Unnamed => &mut self.unnamed,
            Omission::Guest => &mut self.guest,
        } += samples;
    }

    /// A table that opens with this line.
    pub(super) fn table(self, columns: impl IntoIterator<Item = Column>) -> Table {
        let mut table = Table::new(columns);
        table.above(self.to_string());
        table.field("samples", self.samples);
        table.field("shown", self.shown);
        self.rest().into_iter().for_each(|(key, count)| table.field(key, count));
        table.field("lost", self.lost);
        table.field("edited", self.edited);
        table
    }

    fn rest(self) -> [(&'static str, u64); 4] {
        let Self { filtered, unnamed, guest, idle, .. } = self;
        [("filtered", filtered), ("unnamed", unnamed), ("guest", guest), ("idle", idle)]
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [shown, samples, lost] = [self.shown, self.samples, self.lost].map(grouped);
        let rest = self.rest().map(|(reason, count)| format!("{} {reason}", grouped(count)));
        write!(f, "{shown} of {samples} samples; left out: {}; {lost} lost", rest.join(", "))?;
        if self.edited > 0 {
            write!(f, "; {} with edited stacks", grouped(self.edited))
        } else {
            Ok(())
        }
    }
}
