//! Recordings that lost samples, were cut off or were never finished.

use std::collections::VecDeque;
use std::fs::File;

use perfpipe_formats::raw::{DeferredStack, Source, Step};
use perfpipe_formats::{Error, Header, perf_data};
use perfpipe_symbolizer::{Options, symbolize};

use crate::{RECORD, WORKLOAD, counts, counts_by_perf, ledger, scratch_with};

#[test]
fn lost_samples_are_counted_once() {
    let scratch = scratch_with("");
    // While perf is stopped, its ring overflows.
    let command = "sh -c 'kill -STOP $PPID; ./w 100; kill -CONT $PPID; ./w 100'";
    scratch.ok(&format!("{RECORD} -m 8 --call-graph dwarf {command}"));
    let ours = ledger(&scratch, "psym perf.data");
    assert_eq!(counts(&ours), counts_by_perf(&scratch));
    let total = "perf report -D | awk '/PERF_RECORD_LOST_SAMPLES/ { sub(/.*:/, \"\"); n += $0 } END { print n }'";
    assert!(ours.lost > 50);
    assert_eq!(format!("{}\n", ours.lost), scratch.ok(total));
}

#[test]
fn a_cut_off_file_gives_its_whole_records() {
    for output in ["-o perf.data", "-z -m 64 -o perf.data", "-o - > perf.data"] {
        let scratch = scratch_with("");
        scratch.ok(&format!("{RECORD} -F 999 --call-graph dwarf {output} {WORKLOAD}"));
        let whole = scratch.folded("psym perf.data | pfold").total();
        // A file's header says where its records are. Compressed, they may be its smaller part.
        let bytes = scratch.read("perf.data");
        let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
        let (start, length) =
            if output.contains('>') { (0, bytes.len()) } else { (word(40), word(48)) };
        scratch.write("cut", &bytes[..(start + length * 2 / 3) | 1]);
        let outcome = scratch.run("psym cut > named");
        assert!(outcome.status == 2 && outcome.stderr.contains("cut off"), "{outcome:?}");
        let folded = scratch.folded("pfold named || true");
        assert!((whole / 4..whole).contains(&folded.total()), "{output}: {folded:?} of {whole}");
        folded.assert_share(r";main;(large|medium|small)\b", 0.8);
    }
}

#[test]
fn perf_was_killed() {
    let scratch = scratch_with("");
    let command = format!("sh -c '{WORKLOAD}; sleep 0.2; kill -KILL $PPID'");
    scratch.run(&format!("{RECORD} -F 999 -m 64 --call-graph dwarf {command}"));
    let outcome = scratch.run("psym perf.data > named");
    assert!(outcome.status == 2 && outcome.stderr.contains("has not finished"), "{outcome:?}");
    scratch.folded("pfold named || true").assert_share(r";main;(large|medium|small)\b", 0.8);
}

/// A recording that has been read to its end, apart from its stack copies.
struct Skimmed {
    header: Option<Header>,
    steps: VecDeque<(Step, Option<DeferredStack>)>,
    deferred: Option<DeferredStack>,
}

impl Source for Skimmed {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        Ok(self.header.take())
    }

    fn step(&mut self) -> Step {
        let (step, deferred) = self.steps.pop_front().unwrap();
        self.deferred = deferred;
        step
    }

    fn is_drained(&self) -> bool {
        false
    }

    fn take_deferred(&mut self) -> Option<DeferredStack> {
        self.deferred.take()
    }
}

#[test]
fn a_file_that_shrinks_before_its_stacks_are_read_counts_as_cut() {
    let scratch = scratch_with("");
    scratch.ok(&format!("{RECORD} -F 999 --call-graph dwarf {WORKLOAD}"));
    let whole = ledger(&scratch, "psym perf.data");
    let file = File::open(scratch.path("perf.data")).unwrap();
    let mut reader = perf_data::Reader::from_file(file);
    let (header, mut steps) = (reader.open().unwrap(), VecDeque::new());
    while !matches!(steps.back(), Some((Step::End(_), _))) {
        steps.push_back((reader.step(), reader.take_deferred()));
    }
    scratch.ok("truncate -s $(($(stat -c %s perf.data) / 2)) perf.data");

    let source = || Ok(Box::new(Skimmed { header, steps, deferred: None }) as Box<dyn Source>);
    let ours =
        symbolize(std::iter::once_with(source), &mut Vec::new(), &Options::default()).unwrap();
    assert_eq!(ours.samples, whole.samples);
    assert!((ours.samples / 4..ours.samples * 3 / 4).contains(&ours.truncated), "{ours:?}");
    assert!(ours.cut.unwrap().contains("can no longer be read"));
}
