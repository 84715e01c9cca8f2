//! Slow and dead readers, full disks, small limits, and crowds.

use perfpipe_formats::raw::Record;

use crate::stream::Stream;
use crate::{assert_contains, built, with_jobs};

/// Shell text for a command that says its pid, and then keeps a CPU busy.
const BUSY: &str = "sh -c 'echo $$ >pid; exec ./shares 100000'";

#[test]
fn a_reader_that_stalls_loses_nothing() {
    let scratch = built(&["shares"]);
    // The pipe is full from the outset, since no pipe holds more than 1 MiB.
    scratch.ok("(head -c 1M /dev/zero; pcollect --call-graph dwarf ./shares 1000) \
                | (python3 -c 'import fcntl, time; fcntl.fcntl(0, 1031, 1 << 20); time.sleep(2.5)'
                   tail -c +1048577 >out)");
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.lost(|_| true), 0);
    let expected = stream.total(0).running_ns as f64 * 999e-9;
    assert!(stream.samples().count() as f64 > 0.8 * expected);
}

#[test]
fn every_hit_is_delivered_or_counted_as_lost() {
    let scratch = built(&["refault"]);
    for (mode, faults) in [("auto", 20_000), ("dwarf,4096", 3000), ("none", 100_000)] {
        // The reader starts on its full pipe only when the command is through.
        scratch.ok(&with_jobs(&format!(
            "rm -f through; (head -c 1M /dev/zero; pcollect -e page-faults -c 1 --call-graph {mode} \
             -m 2M --queue-size 1M sh -c './refault {faults}; : >through') \
             | (python3 -c 'import fcntl; fcntl.fcntl(0, 1031, 1 << 20)'; await '[ -e through ]'
                tail -c +1048577 >out)"
        )));
        let stream = Stream::read(&scratch, "out");
        let lost = stream.lost(|lost| !lost.side_band);
        assert!(stream.lost(|lost| lost.in_queue) > 0, "{mode}");
        assert_eq!(stream.samples().count() as u64 + lost, stream.total(0).count, "{mode}");
    }
}

#[test]
fn a_dead_reader_ends_the_recording_and_the_command() {
    let scratch = built(&["shares"]);
    let outcome =
        scratch.run(&format!("pcollect {BUSY} | head -c1 >/dev/null && ! kill -0 $(<pid)"));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    assert_contains(&outcome.stderr, "with SIGTERM");
    // An idle target gives nothing to write, and so no failed write.
    let outcome = scratch.run("timeout 20 pcollect -q -p $$ | (sleep 1; head -c1 >/dev/null)");
    assert_eq!((outcome.status, &*outcome.stderr), (0, ""));
}

#[test]
fn a_full_disk_keeps_the_earlier_file_and_what_was_written() {
    let scratch = built(&["shares"]);
    scratch.write(
        "script",
        format!(
            "mkdir disk; mount -t tmpfs -o size=64k none disk; echo earlier >disk/out
             pcollect -F 9999 -o disk/out {BUSY}; status=$?
             cat disk/out; cp disk/out.*.partial out.partial; ! kill -0 $(<pid) && exit $status"
        ),
    );
    let outcome = scratch.run("unshare -m bash script");
    assert_eq!((outcome.status, &*outcome.stdout), (125, "earlier\n"), "{outcome:?}");
    assert_contains(&outcome.stderr, "No space left");
    assert_contains(&outcome.stderr, "disk/out is unchanged; the incomplete output is ");
    let stream = Stream::read(&scratch, "out.partial");
    assert!(!stream.end.cut.is_empty() && stream.samples().count() > 0);
}

#[test]
fn a_killed_collector_leaves_a_readable_stream_and_word_of_its_command() {
    let scratch = built(&["shares"]);
    let outcome = scratch.run(&with_jobs(&format!(
        "pcollect -o out {BUSY} 2>said & await '[ $(cat out | wc -c) -gt 12000 ]'; kill -KILL $!
         await 'grep -q \"pid $(<pid)) running\" said'; kill $(<pid); psym out >named"
    )));
    assert_eq!(outcome.status, 2, "{outcome:?}");
    assert!(Stream::read(&scratch, "out").samples().count() > 0);
}

#[test]
fn two_thousand_threads_are_attached_under_a_low_file_limit() {
    let scratch = built(&["crowd"]);
    let attach = "./crowd 2000 60 >said & await '[ -s said ]'; ulimit -Sn 1024";
    let script = format!("{attach}; pcollect -p $! --duration 0.5 -o out && psym out | pfold");
    scratch.folded(&with_jobs(&script)).assert_share("^crowd;.*;visit", 0.5);
    let stream = Stream::read(&scratch, "out");
    assert!(stream.count(|record| matches!(record, Record::Comm(_))) > 2000);
    assert_eq!(stream.lost(|_| true), 0);

    let script = format!("rm said; {attach}; ulimit -Hn 1024; pcollect -p $! -o other");
    let outcome = scratch.run(&with_jobs(&script));
    assert_eq!(outcome.status, 125);
    assert_contains(&outcome.stderr, "ulimit -Hn");
}

#[test]
fn five_thousand_short_processes_are_all_followed() {
    let scratch = built(&[]);
    scratch.ok("echo 'int main(void) { return 0; }' | $CC -static -xc - -o brief
                pcollect -o out sh -c 'i=0; while [ $((i += 1)) -le 5000 ]; do ./brief; done'");
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.count(|record| matches!(record, Record::Fork(_))), 5000);
    assert_eq!(stream.count(|record| matches!(record, Record::Exit(_))), 5001);
    let is_brief =
        |record: &Record| matches!(record, Record::Mapping(m) if m.path.ends_with(b"/brief"));
    assert_eq!((stream.count(is_brief), stream.lost(|_| true)), (5000, 0));
    let ledger = scratch.json("psym out | preport summary --format json");
    assert_eq!(ledger["samples"], stream.samples().count());
}

#[test]
fn a_reused_pid_takes_nothing_from_its_predecessor() {
    let scratch = built(&["same_pid"]);
    // At fixed addresses, the second program's code lies where the first one's did.
    let folded = scratch.folded(
        "$CC -no-pie shares.c -o first; $CC -no-pie -Dlarge=other shares.c -o second
         pcollect ./same_pid ./first ./second | psym | pfold",
    );
    folded.assert_share("^first;.*;main;large", 0.15);
    folded.assert_share("^second;.*;main;other", 0.15);
    assert_eq!(folded.weight("^first;.*;other|^second;.*;large"), 0);
}

#[test]
fn rings_shrink_to_a_small_memlock_allowance() {
    let scratch = built(&["shares"]);
    // The allowance beyond `ulimit -l` is shared by a user's processes, so no other test has this user.
    let script = scratch.as_nobody("ulimit -l 64; pcollect -o out ./shares 200");
    let outcome = scratch.run(&script.replace("65534", "65533"));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    assert_contains(&outcome.stderr, "raise `ulimit -l` (it is 64)");
    let folded = scratch.folded("psym out | pfold");
    let whole = folded.weight("^shares;_start;.*;main;");
    assert!(whole > 50 && whole > folded.weight(r"[^\]]$") / 10 * 9, "{folded:?}");
}
