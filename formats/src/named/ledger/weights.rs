//! The flaws of a profile by weight. A wait of a second counts a thousand times as much as a sample
//! of a millisecond, so a share here is the share that the flaw has of the flame graph.

use std::collections::BTreeMap;
use std::fmt;

/// Something that makes a part of a profile less useful.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw<'a> {
    /// Its records were dropped.
    Lost,
    /// It is CPU time without a stack: no tick fell in it, or it was in a kernel not sampled.
    Unsampled,
    /// It is the second kind of such time.
    KernelNotSampled,
    /// Its stack stops short of the root.
    Truncated,
    /// The same, for the reason with this name.
    TruncatedBy(&'a str),
    /// Its innermost frame has no symbol.
    Unnamed,
    /// The same, in the module with this name.
    UnnamedIn(&'a str),
}

/// How much of one flame graph has a flaw. Its `Display` reads `2.5% of the time`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share<'a> {
    /// The share.
    pub percent: f64,
    /// The graph's event; `None` for the graph of time, on and off the CPU.
    pub event: Option<&'a str>,
}

impl fmt::Display for Share<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:.digits$}% of the ", self.percent)?;
        match self.event {
            None => f.write_str("time"),
            Some(event) => write!(f, "{} profile", crate::text::printable(event)),
        }
    }
}

/// The weights of one event: nanoseconds if it measures time, and otherwise periods. Idle samples
/// have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Weights {
    pub(super) sampled: f64,
    pub(super) lost: f64,
    /// This includes `kernel_not_sampled`.
    pub(super) unsampled: f64,
    pub(super) kernel_not_sampled: f64,
    pub(super) truncated: BTreeMap<&'static str, f64>,
    pub(super) unnamed: BTreeMap<String, f64>,
}

impl Weights {
    pub(super) fn whole(&self) -> f64 {
        self.sampled + self.lost + self.unsampled
    }

    pub(super) fn of(&self, flaw: Flaw<'_>) -> f64 {
        match flaw {
            Flaw::Lost => self.lost,
            Flaw::Unsampled => self.unsampled,
            Flaw::KernelNotSampled => self.kernel_not_sampled,
            Flaw::Truncated => self.truncated.values().sum(),
            Flaw::TruncatedBy(reason) => self.truncated.get(reason).copied().unwrap_or(0.0),
            Flaw::Unnamed => self.unnamed.values().sum(),
            Flaw::UnnamedIn(module) => self.unnamed.get(module).copied().unwrap_or(0.0),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.sampled += other.sampled;
        self.lost += other.lost;
        self.unsampled += other.unsampled;
        self.kernel_not_sampled += other.kernel_not_sampled;
        for (reason, weight) in &other.truncated {
            *self.truncated.entry(reason).or_default() += weight;
        }
        for (module, weight) in &other.unnamed {
            *self.unnamed.entry(module.clone()).or_default() += weight;
        }
    }
}
