//! How a comparison can fail.

/// Why runs cannot be compared.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A named stream cannot be read.
    #[error(transparent)]
    Stream(#[from] perfpipe_profile::ScanError),
    /// Folded text cannot be read.
    #[error(transparent)]
    Folded(#[from] perfpipe_formats::lines::LineError),
    /// A run has nothing to compare.
    #[error("the run has no samples to compare: make it longer, raise -F, or widen the filters")]
    EmptyRun,
    /// A filter leaves nothing of a run.
    #[error("{0}")]
    Filter(String),
    /// A side has no run.
    #[error("each side needs at least one run")]
    EmptySide,
    /// Two runs measure different things.
    #[error(
        "this run measures {0}, and an earlier one {1}: choose a common event with -e, or give \
         only named streams or only folded files"
    )]
    Mismatch(String, String),
    /// A budget cannot be checked.
    #[error("the budget for {0} cannot be checked: {1}")]
    Budget(String, String),
}
