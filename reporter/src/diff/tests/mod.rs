//! Comparisons of made-up runs, whose truth is known.

mod machine;
mod matching;
mod simulations;

use super::{Comparison, Limits, Runs, Side, Verdict};

fn gate() -> Limits {
    Limits { growth_percent: Some(5.0), ..Limits::default() }
}

/// Each run is folded text.
fn runs_of<T: AsRef<[u8]>>(base: &[T], new: &[T]) -> Runs {
    let mut runs = Runs::default();
    for (side, texts) in [(Side::Base, base), (Side::New, new)] {
        for text in texts {
            runs.read_folded(side, text.as_ref()).unwrap();
        }
    }
    runs
}

fn named(comparison: &Comparison, verdict: Verdict) -> Vec<&str> {
    let rows = comparison.rows.iter().filter(|row| row.verdict == verdict);
    rows.map(|row| row.function.name.as_str()).collect()
}
