//! A stream that is cut at any byte gives its whole records, and status 2.

use crate::READERS;
use crate::streams::{RAW_SAMPLE, definitions, named_sample, number, record, stream};
use crate::support::{Folded, Scratch};

const SAMPLES: usize = 3;
const END_BYTES: usize = 6;

/// Each proper beginning of a stream that ends in `SAMPLES` copies of `sample`, with the number of
/// whole ones in it.
fn cuts<'a>(whole: &'a [u8], sample: &[u8]) -> impl Iterator<Item = (&'a [u8], u64)> {
    let (first, size) = (whole.len() - END_BYTES - SAMPLES * sample.len(), sample.len());
    (0..whole.len()).map(move |cut| (&whole[..cut], (cut.saturating_sub(first) / size) as u64))
}

#[test]
fn every_reader_of_a_cut_named_stream_ends_with_status_2() {
    let (scratch, sample) = (Scratch::new(), named_sample(2));
    let whole = stream('N', &[definitions("f", 1, 2), sample.repeat(SAMPLES)]);
    let script = READERS.map(|reader| format!("{reader} >/dev/null; echo $?")).join("\n");
    for (cut, samples) in cuts(&whole, &sample) {
        scratch.write("in", cut);
        let outcome = scratch.run(&script);
        assert_eq!(outcome.stdout, "2\n".repeat(READERS.len()), "at {}: {outcome:?}", cut.len());
        assert_eq!(Folded::parse(&scratch.run("pfold in").stdout).weight("f;f"), samples);
    }
}

#[test]
fn psym_passes_on_the_whole_records_and_the_cut() {
    let (scratch, sample) =
        (Scratch::new(), record(RAW_SAMPLE, &[number(3, 1), number(6, 9)].concat()));
    let whole = stream('R', &[sample.repeat(SAMPLES)]);
    for (cut, samples) in cuts(&whole, &sample) {
        scratch.write("in", cut);
        let outcome = scratch.run("psym in | pfold; echo ${PIPESTATUS[@]} >&2");
        assert!(outcome.stderr.ends_with("\n2 2\n"), "at {}: {outcome:?}", cut.len());
        assert_eq!(Folded::parse(&outcome.stdout).total(), samples, "at {}", cut.len());
    }
}

#[test]
#[ignore = "needs perf events"]
fn a_longer_part_of_a_real_recording_never_has_fewer_samples() {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o w; pcollect -o raw -- ./w 400");
    let (raw, all) = (scratch.read("raw"), scratch.folded("psym --no-inline raw | pfold").total());
    let mut totals = Vec::new();
    for length in (1..raw.len()).step_by(raw.len() / 8).chain([raw.len() - 1]) {
        scratch.write("in", &raw[..length]);
        let outcome = scratch.run("psym --no-inline in | pfold");
        assert_eq!(outcome.status, 2, "at {length}: {outcome:?}");
        totals.push(Folded::parse(&outcome.stdout).total());
    }
    assert!(totals.is_sorted() && totals.last() == Some(&all), "{totals:?} of {all}");
}
