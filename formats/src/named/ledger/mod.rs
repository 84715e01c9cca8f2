//! Accounts for every sample and every millisecond of a profile: delivered, lost, not sampled,
//! truncated or unnamed.

mod advice;
mod entries;
mod totals;
mod weights;

pub(super) use entries::Accountant;
pub use totals::{EventLedger, Ledger};
pub use weights::{Flaw, Share};
