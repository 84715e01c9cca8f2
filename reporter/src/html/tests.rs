//! The bounds of a page. What it shows is tested in a browser, by `tests/browser`.

use perfpipe_formats::named::State;
use perfpipe_profile::{CallTree, NodeId};

use super::cells::{Bounds, Profile, Thread};

const SECOND: i128 = 1_000_000_000;

fn stack(profile: &mut Profile, names: &[&str]) -> NodeId {
    names.iter().fold(CallTree::ROOT, |node, name| profile.tree.child_named(node, name))
}

fn weight_of(profile: &Profile, function: &str) -> f64 {
    let cells = profile.cells.iter();
    cells.filter(|(cell, _)| profile.tree.name(cell.node) == function).map(|c| c.1).sum()
}

#[test]
fn a_long_recording_stays_bounded_and_keeps_its_weight_and_its_hot_stacks() {
    let mut profile = Profile::default();
    profile.bounds = Bounds { cells: 2000, nodes: 500, name_bytes: 1 << 20 };
    let lane = profile.lane(0, Thread::default());
    for second in 0..20_000 {
        for leaf in ["hot", &format!("rare{second}")] {
            let node = stack(&mut profile, &["main", leaf]);
            profile.add(lane, node, State::Cpu, second * SECOND..second * SECOND, 1.0);
            if profile.is_full() {
                profile.shrink();
            }
        }
        assert!(profile.cells.len() <= 2000 && profile.tree.node_count() <= 500);
    }
    assert!((32..=512).contains(&(profile.bins.end - profile.bins.start)));
    assert_eq!(profile.cells.values().sum::<f64>(), 40_000.0);
    assert_eq!(weight_of(&profile, "hot"), 20_000.0);
    assert!(profile.is_pruned && weight_of(&profile, "[rare stacks]") > 19_000.0);
}

#[test]
fn a_wait_is_spread_over_its_time() {
    let mut profile = Profile::default();
    let node = stack(&mut profile, &["sleep"]);
    profile.add(0, node, State::Cpu, -500_000..2_500_000, 30.0);
    let mut cells: Vec<_> = profile.cells.iter().map(|(c, w)| (c.bin, w.round() as u32)).collect();
    cells.sort_unstable();
    assert_eq!(cells, [(-1, 5), (0, 10), (1, 10), (2, 5)]);
}

#[test]
fn the_farthest_times_fit() {
    let mut profile = Profile::default();
    let end = i128::from(u64::MAX);
    profile.add(0, CallTree::ROOT, State::Cpu, -2 * end..-2 * end, 1.0);
    profile.add(0, CallTree::ROOT, State::Cpu, 2 * end..3 * end, 1.0);
    assert!(profile.bins.end - profile.bins.start <= 512);
}

#[test]
fn threads_past_the_bound_share_a_lane() {
    let mut profile = Profile::default();
    let mut lane = |tid| profile.lane(0, Thread { tid, ..Thread::default() });
    let last = (0..10_000).map(&mut lane).max();
    assert_eq!((last, lane(7)), (Some(4096), 7));
}
