//! What the raw stream holds: the bytes that were there, and no more of them than are needed.

use perfpipe_formats::raw::{Reader, Record, Sample, Source, Step};

use crate::support::Scratch;
use crate::with_stacks;

const STACK_POINTER: u32 = 7;

/// The samples of `pcollect ARGUMENTS`, and how many were lost.
fn record(scratch: &Scratch, arguments: &str) -> (Vec<Sample>, u64) {
    scratch.ok(&format!("pcollect -o raw {arguments}"));
    let raw = scratch.read("raw");
    let mut reader = Reader::new(&raw[..]);
    reader.open().unwrap().unwrap();
    let (mut samples, mut lost) = (Vec::new(), 0);
    while let Step::Record(record) = reader.step() {
        match record {
            Record::Sample(sample) => samples.push(*sample),
            Record::Lost(record) => lost += record.count,
            _ => {}
        }
    }
    (samples, lost)
}

fn size(sample: &Sample) -> usize {
    sample.stack.iter().map(|region| region.bytes.len()).sum()
}

#[track_caller]
fn assert_shallow(scratch: &Scratch, command: &str) {
    let (samples, _) = record(scratch, &format!("-- {command}"));
    let fits = |sample: &&Sample| (1..8192).contains(&size(sample)) && !sample.stack_full;
    let fitting = samples.iter().filter(fits).count();
    assert!(fitting * 100 >= samples.len() * 90, "{command}: {fitting} of {}", samples.len());
}

#[test]
fn a_shallow_stack_takes_few_bytes() {
    for compiler in ["$CC", "$CC -m32", "musl-gcc -O2 -static"] {
        let scratch = with_stacks(compiler);
        assert_shallow(&scratch, "./stacks 100 spin");
        assert_shallow(&scratch, "./stacks 100 thread spin");
    }
    assert_shallow(&with_stacks("$CC"), "./stacks 100 coroutine spin");
}

#[test]
fn so_does_a_go_stack_in_the_heap() {
    let scratch = Scratch::new();
    scratch.ok("go build -o chain chain.go && go build -o goroutines goroutines.go");
    assert_shallow(&scratch, "./chain");
    assert_shallow(&scratch, "./goroutines clock");
}

#[test]
fn the_copy_starts_with_the_red_zone_and_leaves_holes_out() {
    let (samples, _) = record(&with_stacks("$CC"), "-- ./stacks 100 roomy spin");
    let sample = &samples[samples.len() / 2];
    let [inner, outer] = &sample.stack[..] else { panic!("{} regions", sample.stack.len()) };
    let stack_pointer = sample.register(STACK_POINTER).unwrap();
    let page = stack_pointer & !4095;
    assert!([stack_pointer - 128, page.max(stack_pointer - 128)].contains(&inner.address));
    assert!(outer.address - inner.address > 80_000 && size(sample) < 20_000);
}

#[test]
fn a_sample_has_both_chains_beside_its_copy() {
    let scratch = with_stacks("gcc -O2 -fno-omit-frame-pointer");
    let (samples, _) = record(&scratch, "-e page-faults -e cs -c 1 -- ./stacks 50 large nap");
    let deep = |sample: &&Sample| size(sample) > 120_000;
    let switch = samples.iter().filter(deep).rfind(|sample| sample.event == 1).unwrap();
    assert!(switch.kernel_chain.len() > 3 && switch.user_chain.len() > 2);
    assert!(samples.iter().filter(deep).any(|sample| sample.event == 0));
}

#[test]
fn the_size_limit_is_exact_and_marked() {
    let (samples, _) = record(&with_stacks("$CC"), "--stack-size 100K -- ./stacks 100 deep spin");
    let sample = &samples[samples.len() / 2];
    assert_eq!((size(sample), sample.stack_full), (100 << 10, true));
}

/// `churn.c` stamps its buffer with the number that it holds in a register.
#[test]
fn changing_memory_is_never_stale_even_when_the_ring_overflows() {
    const R12: u32 = 20;
    let scratch = Scratch::new();
    scratch.ok("$CC churn.c -pthread -o churn");
    let (samples, lost) = record(&scratch, "-- ./churn stop");
    let mut checked = 0;
    for sample in
        samples.iter().filter(|sample| sample.register(R12).is_some_and(|r12| r12 >> 48 == 0x5747))
    {
        let stamp = sample.register(R12).unwrap();
        let words = sample.stack.iter().flat_map(|region| region.bytes.as_chunks().0);
        let stamps: Vec<u64> = words
            .map(|word| u64::from_le_bytes(*word))
            .filter(|word| word >> 48 == 0x5747)
            .collect();
        assert!(
            stamps.len() >= 256 && stamps.iter().all(|&word| word == stamp),
            "{stamp:x}: {stamps:x?}"
        );
        checked += 1;
    }
    assert!(checked > 50 && lost > 0, "{checked} checked, {lost} lost");
}
