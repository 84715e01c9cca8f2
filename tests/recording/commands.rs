//! Running a command: what it inherits, how it ends, and what its stream says.

use std::os::unix::fs::PermissionsExt;

use perfpipe_formats::CallGraph;

use crate::stream::Stream;
use crate::support::Scratch;
use crate::{assert_contains, built};

#[test]
fn shares_come_out_right_with_and_without_privileges() {
    let scratch = built(&["shares"]);
    let script = "pcollect -F 2999 -- ./shares 400 | psym | pfold";
    for script in [script, &scratch.as_nobody(script)] {
        let folded = scratch.folded(script);
        for (function, share) in [("large", 0.6), ("medium", 0.3), ("small", 0.1)] {
            let found = folded.share(&format!("^shares;_start;.*;main;{function}"));
            assert!((found - share).abs() < 0.07, "{function}: {found:.3} in {folded:?}");
        }
    }
}

#[test]
fn statuses_follow_env() {
    let scratch = Scratch::new();
    for (arguments, status, message) in [
        ("sh -c 'exit 7'", 7, ""),
        ("sh -c 'kill -SEGV $$'", 139, ""),
        ("./no-such-program", 127, "cannot run ./no-such-program"),
        ("./spin.h", 126, "Permission denied"),
        ("--no-such-flag true", 125, "--no-such-flag"),
        ("--delay 500 true", 125, "give a unit"),
        ("", 125, "nothing to watch"),
        ("-p 4194305", 125, "no running process 4194305"),
        ("-C 9999", 125, "CPU 9999 is not online"),
        ("-G no-such-cgroup", 125, "no-such-cgroup"),
        ("-e cpu-clock --call-graph lbr true", 125, "--call-graph auto"),
    ] {
        let outcome = scratch.run(&format!("rm -f out; pcollect -o out {arguments}"));
        assert_eq!(outcome.status, status, "{arguments}: {}", outcome.stderr);
        assert_contains(&outcome.stderr, message);
        if message.is_empty() {
            assert_eq!(Stream::read(&scratch, "out").end.command_status, Some(status as u32));
        } else {
            assert!(!scratch.path("out").exists(), "{arguments}");
        }
    }
}

#[test]
fn the_command_inherits_what_pcollect_was_given() {
    let scratch = Scratch::new();
    let look = "sh -c 'cat; env | grep -v ^_=; ulimit -n; ls /proc/self/fd; \
                grep -E \"^Sig(Ign|Blk)\" /proc/self/status; nice'";
    for setup in ["ulimit -Sn 500", "trap '' INT PIPE HUP CHLD"] {
        let run = |tool| scratch.ok(&format!("{setup}; echo input | {tool} {look}"));
        assert_eq!(run("pcollect -o /dev/null"), run("env"));
    }
}

#[test]
fn the_commands_output_stays_out_of_the_stream() {
    let scratch = Scratch::new();
    for output in ["", "-o /dev/stdout"] {
        assert_eq!(scratch.run(&format!("pcollect -q {output} echo hi | cat >a")).stderr, "hi\n");
        assert_eq!(Stream::read(&scratch, "a").end.cut, "");
    }
    assert_eq!(scratch.ok("pcollect -o b echo hi"), "hi\n");
    assert_eq!(scratch.ok("pcollect --command-output text echo hi >c; cat text"), "hi\n");
    assert_eq!(scratch.path("b").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn perfs_spellings_reach_the_header() {
    let scratch = Scratch::new();
    scratch.ok("R=3 pcollect -o 'r%q{R}' --event cpu-clock --freq 500 --call-graph dwarf,8192 \
                -k CLOCK_MONOTONIC_RAW -m 64 --label job=x=1 true -o ignored");
    let header = Stream::read(&scratch, "r3").header;
    let event = &header.events[0];
    assert_eq!((event.frequency, event.stack_bytes), (500, 8192));
    assert_eq!((event.call_graph(), &*header.clock), (CallGraph::KernelCopy, "monotonic_raw"));
    assert_eq!(header.label("job"), Some("x=1"));
    assert_eq!(header.kernel, scratch.ok("uname -r").trim());
}

#[test]
fn each_call_graph_mode_sends_what_it_promises() {
    let scratch = built(&["shares"]);
    for (mode, stack_bytes, has_chain) in [
        ("auto", 65..1 << 20, true),
        ("dwarf", 65..65529, true),
        ("fp", 1..65, true),
        ("none", 0..1, false),
    ] {
        scratch.ok(&format!("pcollect -e cpu-clock:u --call-graph {mode} -o {mode} ./shares 40"));
        let stream = Stream::read(&scratch, mode);
        let sample = stream.samples().nth(10).unwrap();
        let copied: usize = sample.stack.iter().map(|region| region.bytes.len()).sum();
        assert!(stack_bytes.contains(&copied), "{mode}: {copied}");
        assert_eq!(sample.user_chain.first(), has_chain.then_some(&sample.ip), "{mode}");
    }
}

#[test]
fn a_delay_skips_the_start_but_not_its_mappings() {
    let scratch = built(&["shares"]);
    let folded = scratch.folded(
        "cp shares early; pcollect --delay 1s --duration 300ms -- \
         sh -c './early 20; timeout 1.5 ./shares 100000; :' | psym | pfold",
    );
    folded.assert_share("^shares;_start;.*;main;", 0.95);
    assert_eq!(folded.weight("^early"), 0);
}

#[test]
fn a_duration_ends_the_stream_and_waits_for_the_command() {
    let scratch = Scratch::new();
    // The command ends only once the reader has seen the end of the stream.
    let outcome = scratch.run(
        "mkfifo ended; pcollect --duration 200ms sh -c 'cat ended; exit 5' | (cat >out; : >ended)",
    );
    assert_eq!(outcome.status, 5, "{}", outcome.stderr);
    let stream = Stream::read(&scratch, "out");
    assert!(stream.seconds() >= 0.2);
    assert_eq!((&*stream.end.cut, stream.end.command_status), ("", None));
}

#[test]
fn without_privileges_kernel_time_is_reported_as_unseen() {
    let scratch = Scratch::new();
    let script = "pcollect -o out dd if=/dev/urandom of=/dev/null bs=1M count=100";
    assert_contains(&scratch.run(&scratch.as_nobody(script)).stderr, "perf_event_paranoid");
    let stream = Stream::read(&scratch, "out");
    let total = stream.total(0);
    assert!(stream.header.events[0].excludes_kernel);
    assert!(total.unseen_kernel_ns > total.running_ns / 10 * 8, "{total:?}");
}

#[test]
fn refusals_name_the_setting_and_the_cure() {
    let scratch = built(&["deny_perf"]);
    for (script, cure) in [
        (scratch.as_nobody("pcollect -a true"), "sysctl kernel.perf_event_paranoid=0"),
        (scratch.as_nobody("pcollect -e cpu-clock:k true"), "kernel.perf_event_paranoid=1"),
        (scratch.as_nobody("pcollect -e context-switches true"), "kernel.perf_event_paranoid=1"),
        (format!("export P=$$; {}; exit", scratch.as_nobody("pcollect -p $P")), "another user"),
        ("./deny_perf pcollect touch ran".to_owned(), "seccomp"),
    ] {
        let outcome = scratch.run(&script);
        assert_eq!((outcome.status, &*outcome.stdout), (125, ""), "{}", outcome.stderr);
        assert_contains(&outcome.stderr, cure);
    }
    assert!(!scratch.path("ran").exists());
}

#[test]
fn ticks_that_a_clock_skips_are_not_taken_for_full_rings() {
    let scratch = built(&["shares"]);
    scratch.ok("pcollect -e cpu-clock -c 20000 --call-graph fp -m 64M -o out ./shares 20");
    assert_eq!(Stream::read(&scratch, "out").lost(|_| true), 0);
}
