//! Threads that `/proc` lacks while the records are behind.

use perfpipe_formats::Lost;
use perfpipe_formats::raw::{Exit, SwitchesLost};

use super::*;

/// Above the kernel's limit on ids.
const TID: u32 = 1 << 30;
const SECOND: u64 = 1_000_000_000;

/// Has followed the first two seconds, long past, of a thread whose switches were all lost.
fn behind() -> GapFinder {
    let coverage = Coverage { clock: None, off_cpu: Some(0), sees_only_target: true };
    let mut finder = GapFinder::new(coverage, Clock::Monotonic, 0);
    for record in [
        Record::Fork(Fork { pid: TID, tid: TID, ..Fork::default() }),
        Record::Lost(Lost { side_band: true, ..Lost::default() }),
        Record::SwitchesLost(SwitchesLost { time_ns: 0, until_ns: 3 * SECOND }),
    ] {
        finder.follow(&record, None);
    }
    finder.reach(2 * SECOND);
    finder
}

#[test]
fn a_thread_whose_exit_record_is_still_queued_keeps_its_lost_time() {
    let mut finder = behind();
    let exit = Exit { pid: TID, tid: TID, time_ns: 3 * SECOND };
    finder.follow(&Record::Exit(exit), None);
    let gaps: Vec<_> = finder.take_gaps().iter().map(|it| (it.since_ns, it.length_ns)).collect();
    assert_eq!(gaps, [(0, 3 * SECOND)]);
}

#[test]
fn a_thread_whose_exit_record_is_lost_is_forgotten() {
    let mut finder = behind();
    finder.reach(Clock::Monotonic.now_ns() + SECOND);
    assert!(finder.threads.is_empty());
    assert!(finder.take_gaps().is_empty());
}
