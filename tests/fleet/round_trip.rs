//! What goes into Parquet comes out again.

use perfpipe_formats::Lost;
use perfpipe_formats::named::{Gap, StackEnd, State};

use crate::recording::{MS, Recording, START_NS, clock, off_cpu, wait};
use crate::support::Scratch;

/// Has every marker, and a wait of 25 s.
pub(crate) fn flawed() -> Scratch {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    recording.add(5, "app;main;parse+next").add(1, "worker");
    recording.add_with(2, "worker;deep", |sample| sample.end = StackEnd::CopyFull.into());
    recording.add_with(1, "app;main;read", wait(State::Blocked, 25_000 * MS + 1));
    recording
        .add_with(1, "app", |sample| (sample.gap, sample.period) = (Gap::Unsampled.into(), 77));
    recording.writer.lost(&Lost { time_ns: START_NS, count: 3, ..Lost::default() }).unwrap();
    recording.saved()
}

#[test]
fn stacks_markers_hosts_and_labels_survive() {
    let scratch = flawed();
    let fold = "pfold --weight period --by host,label:rank,thread";
    let through = |flags| {
        scratch.ok(&format!(
            "pconvert --to parquet {flags} p | pconvert --from parquet | {fold} | sort"
        ))
    };
    let expected = scratch.ok(&format!("{fold} p")).replace("alpha;rank=0;[lost]", "[lost]");
    let mut expected: Vec<_> =
        expected.lines().map(|line| line.replace("[lost]", "alpha;rank=0;[lost]")).collect();
    expected.sort();
    assert_eq!(expected.len(), 6);
    for step in ["", "--step 1ms", "--step 1h", "--text-stacks"] {
        assert_eq!(through(step).lines().collect::<Vec<_>>(), expected, "{step}");
    }
    assert_eq!(through("--function absent"), "");
}

#[test]
fn a_damaged_file_gives_an_error_or_a_profile() {
    let scratch = flawed();
    scratch.ok("pconvert --to parquet p -o whole");
    let whole = scratch.read("whole");
    for at in (0..whole.len()).step_by(5) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << (at % 8);
        let mut named = Vec::new();
        let format = perfpipe_converter::ImportFormat::Parquet;
        let imported = perfpipe_converter::import(format, &damaged[..], &mut named);
        assert!(imported.is_err() || !named.is_empty(), "byte {at}");
    }
    for script in ["head -c -9 whole", "echo text"] {
        let outcome = scratch.run(&format!("{script} | pconvert --from parquet >out"));
        assert!(outcome.status == 2 && outcome.stderr.contains("read as Parquet"), "{outcome:?}");
    }
}
