//! The limits that a profile must keep to be trusted.

use perfpipe_formats::text::counted;
use perfpipe_formats::{Flaw, Ledger};
use perfpipe_profile::Summary;
use serde_json::Value;

/// What a profile must meet. Shares are percentages of its weight: see [`Ledger::share`].
#[derive(Clone, Copy, Debug, Default)]
pub struct TrustLimits {
    /// The most that may be lost.
    pub max_lost: Option<f64>,
    /// The most that may be CPU time without a stack.
    pub max_unsampled: Option<f64>,
    /// The most that may have truncated stacks.
    pub max_truncated: Option<f64>,
    /// The most that may be in code without a name.
    pub max_unnamed: Option<f64>,
    /// The fewest samples that pass the filters, which idle ones do not unless asked for.
    pub min_samples: Option<u64>,
}

/// The flaws that have limits, with their names in flags and JSON keys.
pub(crate) const FLAWS: [(Flaw<'_>, &str); 4] = [
    (Flaw::Lost, "lost"),
    (Flaw::Unsampled, "unsampled"),
    (Flaw::Truncated, "truncated"),
    (Flaw::Unnamed, "unnamed"),
];

impl TrustLimits {
    /// One line for each limit that a profile breaks.
    pub fn broken_by(&self, Summary { ledger, shown, .. }: &Summary) -> Vec<String> {
        let too_few = self.min_samples.filter(|least| shown < least).map(|least| {
            let samples = counted(*shown, "sample");
            format!("the profile has {samples} to show, and --min-samples is {least}")
        });
        let limits = [self.max_lost, self.max_unsampled, self.max_truncated, self.max_unnamed];
        let exceeded = FLAWS.into_iter().zip(limits).filter_map(|((flaw, name), limit)| {
            let share = ledger.share(flaw);
            let limit = limit.filter(|&limit| share.percent > limit)?;
            Some(format!("{share:.2} is {name}, and --max-{name} is {limit}%"))
        });
        exceeded.chain(too_few).collect()
    }
}

/// The ledger as a JSON object, with the share of each flaw as `lost_percent` and so on.
pub(crate) fn ledger_json(ledger: &Ledger) -> serde_json::Map<String, Value> {
    let Ok(Value::Object(mut object)) = serde_json::to_value(ledger) else {
        return serde_json::Map::new();
    };
    for (flaw, name) in FLAWS {
        object.insert(format!("{name}_percent"), ledger.share(flaw).percent.into());
    }
    object
}
