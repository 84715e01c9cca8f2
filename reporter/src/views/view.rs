//! What every view has in common.

use perfpipe_formats::text::suggestion;
use perfpipe_profile::{ShortName, Summary, Visitor};

use super::coverage::Coverage;
use crate::table::{Format, Table};

/// A way to look at a profile.
pub trait View: Visitor {
    /// The table of all that was visited, laid out for `format`, and which samples it shows.
    fn table(&self, summary: &Summary, format: Format) -> Result<(Table, Coverage), Unanswerable>;
}

/// The profile lacks what a view needs. The message names the cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswerable(pub(super) String);

impl Unanswerable {
    /// Says `problem`, and offers by their short names the functions that the user may have meant.
    pub(super) fn with_nearest_function<'a>(
        problem: &str,
        wanted: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let short: Vec<_> = known.map(ShortName::of).collect();
        Self::with_nearest(problem, wanted, short.iter().map(ShortName::as_str))
    }

    /// Says `problem`, and which of `known` the user may have meant by `wanted`.
    pub(super) fn with_nearest<'a>(
        problem: &str,
        wanted: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        Self(format!("{problem}; {}", suggestion(wanted, known)))
    }
}

/// `part` as a percentage of `whole`; 0 of nothing.
pub(super) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
