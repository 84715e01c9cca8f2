//! Decides how long descriptions hold once their machine has gone, and they cannot be checked.
//!
//! The last samples of a process are always read after its end. They get the names that its code had
//! before, unless the machine has freed code so recently that it may have done so again.

/// A machine must have gone without a collection for this many times as long as it went unseen.
const MARGIN: u64 = 10;
/// A shorter span may be the gap between two collections of a series.
const SHORTEST_NS: u64 = 300_000_000;

/// The last span in which a machine was seen to make no collection that can free code.
#[derive(Clone, Copy, Default)]
pub(in crate::runtimes) struct Calm {
    /// `None` if it has never made one.
    since_ns: Option<u64>,
    until_ns: u64,
}

impl Calm {
    /// Notes a look at the living machine, which `has_collected` since the look before.
    pub(in crate::runtimes) fn note(&mut self, has_collected: bool, now_ns: u64) {
        self.since_ns = has_collected.then_some(now_ns).or(self.since_ns);
        self.until_ns = now_ns;
    }

    /// Whether what the machine had at `checked_ns` can be taken to be there at `sample_ns`.
    pub(in crate::runtimes) fn covers(self, checked_ns: u64, sample_ns: u64) -> bool {
        let Some(since_ns) = self.since_ns else { return true };
        let span_ns = self.until_ns.saturating_sub(since_ns);
        let allowed_ns = if span_ns < SHORTEST_NS { 0 } else { span_ns / MARGIN };
        since_ns <= checked_ns && sample_ns.saturating_sub(self.until_ns) <= allowed_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// The machine has collected at 1 s, and was last seen at `until_ms`.
    fn calm_until(until_ms: u64) -> Calm {
        let mut calm = Calm::default();
        calm.note(true, 1000 * MS);
        calm.note(false, until_ms * MS);
        calm
    }

    #[test]
    fn a_longer_calm_covers_a_longer_time_unseen() {
        for (until_ms, last_ms) in [(1200, 1200), (1300, 1330), (3000, 3200)] {
            let covers = |ms| calm_until(until_ms).covers(1000 * MS, ms * MS);
            assert!(covers(last_ms) && !covers(last_ms + 1), "{until_ms}");
        }
        assert!(Calm::default().covers(0, u64::MAX));
    }

    #[test]
    fn it_does_not_cover_what_was_last_checked_before_a_collection() {
        assert!(!calm_until(9000).covers(999 * MS, 9000 * MS));
    }
}
