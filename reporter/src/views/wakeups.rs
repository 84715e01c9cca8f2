//! What the views of waits need of a recording, and what they say when it is missing.

use perfpipe_formats::named::{Item, Tables};
use perfpipe_formats::{Event, EventKind};

use super::view::Unanswerable;
use crate::table::{Table, duration};

const RECORD: &str = "`sudo pcollect --off-cpu -- COMMAND`";

#[derive(Default)]
pub(super) struct Needs {
    has_waits: bool,
    lacks_wakers: bool,
}

impl Needs {
    pub(super) fn follow(&mut self, item: Item<'_>, tables: &Tables) {
        if let Item::Start = item {
            for event in tables.header().events.iter().filter(|it| it.kind() == EventKind::OffCpu) {
                self.has_waits = true;
                self.lacks_wakers |= !has_wakers(event);
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), Unanswerable> {
        let refusal = || Unanswerable(format!("the profile has no waits: record with {RECORD}"));
        self.has_waits.then_some(()).ok_or_else(refusal)
    }

    pub(super) fn check_wakers(&self) -> Result<(), Unanswerable> {
        self.check()?;
        let refusal = || Unanswerable(format!("the profile has no wakers: {}", wakers_cure()));
        (!self.lacks_wakers).then_some(()).ok_or_else(refusal)
    }

    /// Says what a table's `uncertain_ns` of waits without a known end do to it.
    pub(super) fn note(&self, uncertain_ns: u64, table: &mut Table) {
        table.field("uncertain_ns", uncertain_ns);
        if self.lacks_wakers {
            table.below(format!("The profile has no wakers: {}.", wakers_cure()));
        } else if uncertain_ns > 0 {
            table.below(format!(
                "The stacks or wake-ups of {} of these waits were lost. They have no waker, and \
                 include the time spent waiting for a CPU.",
                duration(uncertain_ns)
            ));
        }
    }
}

/// Whether the event's samples are waits that say who ended them.
pub(super) fn has_wakers(event: &Event) -> bool {
    event.kind() == EventKind::OffCpu && event.reports_gaps && !event.lacks_wakeups
}

fn wakers_cure() -> String {
    format!("they take BPF, as in {RECORD}")
}
