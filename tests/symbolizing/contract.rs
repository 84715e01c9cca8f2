//! Inputs, outputs, statuses and signals.

use perfpipe_formats::raw::{Reader, Record, Source, Step};

use crate::support::Scratch;
use crate::{ledger, recorded};

#[test]
fn the_output_is_the_same_at_any_thread_count() {
    let scratch = Scratch::new();
    // Of a raw stream, only deep stacks are unwound by the pool.
    scratch.ok("$CC deep.c -o deep
        pcollect -F 4999 -o w.raw -- sh -c 'g++ -c names.cpp; node calls.js 30; ./deep 2000'");
    let sums =
        scratch.ok("for n in 1 2 7; do psym -j $n w.raw | cksum; done; cat w.raw | psym | cksum");
    assert!(sums.lines().all(|sum| sums.starts_with(sum)), "{sums}");
}

#[test]
fn the_ledger_is_one_line_on_stderr_unless_quiet() {
    let scratch = recorded("shares.c", "");
    let samples = &ledger(&scratch, "psym w.raw")["samples"];
    let said = scratch.run("psym w.raw > /dev/null").stderr;
    assert!(said.starts_with(&format!("psym: {samples} samples (")), "{said}");
    assert_eq!(scratch.run("psym -q w.raw > /dev/null").stderr, "");
}

#[test]
fn files_and_joined_streams_add_up() {
    let scratch = recorded("shares.c", "");
    let once = ledger(&scratch, "psym w.raw")["samples"].as_u64().unwrap();
    assert_eq!(ledger(&scratch, "cat w.raw w.raw | psym - w.raw")["samples"], 3 * once);
}

#[test]
fn a_cut_yields_what_precedes_it_and_every_later_stage_knows() {
    let scratch = recorded("chain.c", "");
    let outcome = scratch.run("head -c -8 w.raw | psym | pfold; echo ${PIPESTATUS[@]}");
    assert!(
        outcome.stdout.contains(";main;outer;middle;spin") && outcome.stdout.ends_with("0 2 2\n")
    );
    assert_eq!(outcome.stderr.matches("the input is cut off").count(), 2, "{}", outcome.stderr);
    assert!(ledger(&scratch, "head -c -8 w.raw | psym")["cut"].is_string());
}

#[test]
fn a_bad_second_input_marks_the_output_as_cut() {
    let scratch = recorded("chain.c", "");
    let outcome = scratch.run("psym w.raw chain.c w.raw | pfold; echo ${PIPESTATUS[@]}");
    assert!(outcome.stdout.contains(";middle;spin") && outcome.stdout.ends_with("\n2 2\n"));
}

#[test]
fn the_wrong_input_is_named_with_its_cure() {
    let scratch = recorded("shares.c", "");
    for (script, message) in [
        ("psym -q w.raw | psym", "standard input: the input is a named stream"),
        ("psym w", "w: the input is not a perfpipe stream"),
        ("psym < /dev/null", "the input is empty"),
        ("psym absent", "psym: cannot read absent: No such file"),
        ("psym w.raw absent", "psym: cannot read absent: No such file"),
        ("psym .", "is a directory"),
        ("psym --sysroot absent w.raw", "cannot read the folder absent"),
        ("psym --vmlinux w.raw w.raw", "not a little-endian ELF file"),
        ("psym w.raw -o absent/out", "cannot write to absent/out"),
        ("psym w.raw > /dev/full", "No space left on device"),
    ] {
        let outcome = scratch.run(script);
        assert!(outcome.status == 2 && outcome.stderr.contains(message), "{script}: {outcome:?}");
    }
}

#[test]
fn a_terminal_is_refused_and_a_closed_pipe_is_no_failure() {
    let scratch = recorded("shares.c", "");
    let outcome = scratch.run("script -qec 'psym w.raw' /dev/null");
    assert!(outcome.status == 2 && outcome.stdout.contains("psym | pfold"), "{outcome:?}");
    // The input stays open, so psym must notice by writing.
    let script =
        "mkfifo in out; psym < in > out & exec 3> in 4< out; exec 4<&-; cat w.raw >&3; wait $!";
    let outcome = scratch.run(script);
    assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn a_finished_file_is_not_replaced_by_a_failed_one() {
    let scratch = recorded("chain.c", "");
    scratch.ok("psym w.raw -o out");
    let finished = scratch.read("out");
    for failing in ["psym w -o out", "head -c -8 w.raw | psym -o out"] {
        assert_eq!((scratch.run(failing).status, scratch.read("out") == finished), (2, true));
    }
    assert!(ledger(&scratch, "cat out.*.partial")["samples"].as_u64() > Some(100));
    scratch.ok("rm out.*.partial && chmod 640 out && psym --no-inline w.raw -o out && ! ls out.*");
    assert_eq!(scratch.ok("stat -c %a out"), "640\n");
    scratch.ok("psym w.raw --rotate 1h -o part && cp part.000000 finished
        head -c -8 w.raw | psym --rotate 1h -o part; cmp part.000000 finished");
}

#[test]
fn rotated_files_stand_alone_and_miss_nothing() {
    let scratch = recorded("chain.c", "");
    let whole = ledger(&scratch, "psym w.raw");
    let names = scratch.ok("psym w.raw --rotate 100ms -o 'part-%n.named' && ls part-*");
    assert!(
        names.starts_with("part-000000.named\npart-000001.named\npart-000002.named\n"),
        "{names}"
    );
    assert_eq!(ledger(&scratch, "cat part-*")["samples"], whole["samples"]);
    scratch.folded("pfold part-000002.named").assert_share(";main;outer;middle;spin", 0.9);
    assert_eq!(scratch.ok("pfold part-*"), scratch.ok("psym w.raw | pfold"));
}

#[test]
fn a_named_stream_holds_no_environment() {
    let scratch = Scratch::new();
    // The random gap below the environment can hold an untouched page, which ends the kernel's copy.
    scratch.ok("$CC shares.c -o w
        SECRET=marker$$marker setarch --addr-no-randomize pcollect --call-graph dwarf -o w.raw -- ./w 50");
    let marker = regex::bytes::Regex::new("marker[0-9]+marker").unwrap();
    let bytes = scratch.read("w.raw");
    let mut reader = Reader::new(&bytes[..]);
    reader.open().unwrap();
    let mut is_in_raw = false;
    while let Step::Record(record) = reader.step() {
        if let Record::Sample(sample) = record {
            is_in_raw |= sample.stack.iter().any(|region| marker.is_match(&region.bytes));
        }
    }
    scratch.ok("psym w.raw -o w.named");
    assert!(is_in_raw);
    assert!(!marker.is_match(&scratch.read("w.named")));
}
