//! Input past a limit is refused by name, within a small address space.

use perfpipe_formats::limits::{
    INLINE_DEPTH, NAME_BYTES, NESTED_MESSAGES, STACK_BYTES, STACK_DEPTH,
};

use crate::streams::{
    BATCH, RAW_SAMPLE, STRING, definitions, named_sample, nested, number, record, stream, varint,
};
use crate::support::Scratch;
use crate::{CONFINED, READERS};

#[track_caller]
fn assert_refused(scratch: &Scratch, script: &str, cause: &str) {
    let outcome = scratch.run(&format!("{CONFINED}; {script} >/dev/null"));
    assert!(outcome.status == 2 && outcome.stderr.contains(cause), "`{script}`: {outcome:?}");
}

/// Records that no stream may have, each with its cause.
fn oversized_records() -> [(Vec<u8>, &'static str); 2] {
    let terabyte = [&b"\x28\xb5\x2f\xfd\xe0"[..], &(1u64 << 40).to_le_bytes(), &[1, 0, 0]].concat();
    [
        (vec![STRING, 0, 0xff, 0xff, 0xff, 0xff], "over the 16 MiB limit"),
        (record(BATCH, &terabyte), "over the limit"),
    ]
}

#[test]
#[ignore = "needs perf events"]
fn ordinary_input_needs_less_than_a_gigabyte() {
    let scratch = Scratch::new();
    scratch
        .ok(&format!("$CC shares.c -o w; {CONFINED}; pcollect -- ./w 200 | psym --jobs 16 > in"));
    let confined = |script: &str| format!("{CONFINED}; {script}");
    scratch.folded(&confined("pfold in")).assert_share(";main;", 0.8);
    assert!(scratch.ok(&confined("pfold in | flamegraph")).contains("large"));
    for reader in READERS {
        assert!(!scratch.ok(&confined(reader)).is_empty(), "{reader}");
    }
}

#[test]
fn named_streams_past_a_limit() {
    let scratch = Scratch::new();
    let cases = [
        (
            record(STRING, &nested(1, &vec![b'x'; NAME_BYTES + 1])),
            "a name is over the length limit",
        ),
        (definitions("f", 1, STACK_DEPTH + 1), "a stack is over the depth limit"),
        (definitions("f", INLINE_DEPTH + 1, 1), "too many"),
        (definitions("f", NESTED_MESSAGES + 1, 1), "entries"),
    ];
    for (bad, cause) in cases.into_iter().chain(oversized_records()) {
        scratch.write("in", stream('N', &[definitions("f", 1, 1), named_sample(1), bad]));
        READERS.iter().for_each(|reader| assert_refused(&scratch, reader, cause));
    }
}

#[test]
fn the_deepest_stack_is_no_trouble() {
    let scratch = Scratch::new();
    scratch
        .write("in", stream('N', &[definitions("f", 1, STACK_DEPTH), named_sample(STACK_DEPTH)]));
    for reader in READERS.into_iter().chain(["pfold in | flamegraph"]) {
        scratch.ok(&format!("{CONFINED}; {reader} >/dev/null"));
    }
}

#[test]
fn a_small_stream_cannot_spell_out_an_enormous_stack() {
    let scratch = Scratch::new();
    for (name, calls) in [("x".repeat(NAME_BYTES), 1), ("f".to_owned(), INLINE_DEPTH)] {
        let records = [definitions(&name, calls, STACK_DEPTH), named_sample(STACK_DEPTH)];
        scratch.write("in", stream('N', &records));
        READERS.iter().for_each(|reader| assert_refused(&scratch, reader, "256 MiB of names"));
    }
}

#[test]
fn a_profile_that_does_not_fit_in_memory_is_refused() {
    let names = "(seq -f 'main;%01000.0f 1' inf || true)";
    let script = format!("{names} | (ulimit -v 100000; flamegraph)");
    assert_refused(&Scratch::new(), &script, "flamegraph: out of memory");
}

#[test]
fn raw_streams_past_a_limit() {
    let scratch = Scratch::new();
    let size = STACK_BYTES + 1;
    let difference = [varint((size as u64) << 1 | 1), vec![0; size]].concat();
    let sample = record(RAW_SAMPLE, &[number(3, 1), nested(14, &nested(2, &difference))].concat());
    for (bad, cause) in oversized_records().into_iter().chain([(sample, "stack")]) {
        scratch.write("in", stream('R', &[bad]));
        assert_refused(&scratch, "psym in", cause);
    }
}

#[test]
fn endless_input_is_refused() {
    let scratch = Scratch::new();
    let line = "(yes | tr -d '\\n' || true)";
    for reader in ["flamegraph", "pconvert --from folded", "pconvert --from jsonl"] {
        assert_refused(&scratch, &format!("{line} | {reader}"), "over the 64 MiB limit");
    }
    assert_refused(&scratch, "pconvert --from pprof /dev/zero", "over the 256 MiB limit");
    for reader in ["psym", "pfold", "preport", "pconvert --to jsonl"] {
        assert_refused(&scratch, &format!("{reader} /dev/zero"), "stream");
    }
}

#[test]
fn lines_with_too_many_parts_are_refused() {
    let scratch = Scratch::new();
    scratch.write("folded", format!("{}f 1\n", "f;".repeat(4 * STACK_DEPTH)));
    assert_refused(&scratch, "flamegraph folded", "line 1");
    assert_refused(&scratch, "pconvert --from folded folded", "line 1");
    for line in [format!("[{}0]", "0,".repeat(5 << 20)), "[".repeat(1 << 20)] {
        scratch.write("lines", format!("{{\"stack\":{line}}}\n"));
        assert_refused(&scratch, "pconvert --from jsonl lines", "line 1");
    }
}
