//! Ctrl-C reaches every stage of a pipeline. A stage that is fed by another outlives the first
//! one, which stops the collector, so that it can drain its input and finish. The second ends it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::SIGINT;
use signal_hook::flag;

pub(super) fn outlive_the_first() -> io::Result<()> {
    if is_ignored() {
        return Ok(());
    }
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
    flag::register(SIGINT, interrupted).map(drop)
}

/// A script's background jobs start with the signal ignored, and must stay that way.
fn is_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask >> (SIGINT - 1) & 1 == 1)
}
