//! Counts each lost record once, although perf.data can report it twice.
//!
//! The kernel reports losses in the ring, but not those at its very end. Since version 6.1, perf
//! also ends a recording with each event's own total.

use crate::{Event, Lost};

pub(super) struct Losses {
    /// By event: what has been passed on, and its total.
    counts: Vec<(u64, u64)>,
    /// By event: the event to charge.
    charged: Vec<u32>,
}

impl Losses {
    /// A ring's losses are reported by whichever event writes next, even one that takes no samples.
    pub(super) fn new(events: &[Event]) -> Self {
        let sampled = events.iter().position(|event| !event.internal).unwrap_or(0) as u32;
        let charged = |(event, index): (&Event, u32)| if event.internal { sampled } else { index };
        Self {
            counts: vec![(0, 0); events.len()],
            charged: events.iter().zip(0..).map(charged).collect(),
        }
    }

    /// Takes the kernel's report of a full ring, which is passed on.
    pub(super) fn add_report(&mut self, lost: &mut Lost) {
        lost.event = self.charged[lost.event as usize];
        let (reported, _) = &mut self.counts[lost.event as usize];
        *reported = reported.saturating_add(lost.count);
    }

    /// Takes a part of an event's total, which is not.
    pub(super) fn add_total(&mut self, lost: &Lost) {
        let (_, total) = &mut self.counts[lost.event as usize];
        *total = total.saturating_add(lost.count);
    }

    /// What the totals have beyond the reports.
    pub(super) fn unreported(&self, time_ns: u64) -> Vec<Lost> {
        let sum = |count: fn(&(u64, u64)) -> u64| {
            self.counts.iter().map(count).fold(0, u64::saturating_add)
        };
        let mut left = sum(|counts| counts.1).saturating_sub(sum(|counts| counts.0));
        let rest = self.counts.iter().zip(0..).map(|(&(reported, total), event)| {
            let count = total.saturating_sub(reported).min(left);
            left -= count;
            Lost { time_ns, event, count, ..Lost::default() }
        });
        rest.filter(|lost| lost.count > 0).collect()
    }
}
