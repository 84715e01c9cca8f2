//! Ctrl-C, SIGTERM and SIGKILL.

use crate::stream::Stream;
use crate::support::alone;
use crate::{assert_contains, built, with_jobs};

/// Runs `argv[1]` in a shell on a terminal, and types Ctrl-C as each further argument, a file,
/// gets contents. It prints what the terminal showed, and exits as the shell did.
const TERMINAL: &str = r#"
import os, pty, signal, sys, time
pid, terminal = pty.fork()
if pid == 0:
    for number in signal.SIGINT, signal.SIGPIPE:
        signal.signal(number, signal.SIG_DFL)
    os.execvp("bash", ["bash", "-o", "pipefail", "-c", "trap : INT; " + sys.argv[1]])
signal.alarm(60)
for cue in sys.argv[2:]:
    while not (os.path.exists(cue) and os.path.getsize(cue)):
        time.sleep(0.02)
    time.sleep(0.7)
    os.write(terminal, b"\x03")
status = os.waitpid(pid, 0)[1]
os.set_blocking(terminal, False)
print(os.read(terminal, 1 << 16).decode())
sys.exit(os.waitstatus_to_exitcode(status))
"#;

fn with_terminal() -> crate::Scratch {
    let scratch = built(&["shares"]);
    scratch.write("terminal.py", TERMINAL);
    scratch
}

#[test]
fn ctrl_c_on_a_terminal_finishes_the_flame_graph() {
    let scratch = with_terminal();
    // `cue` passes the stream on, and says when it has begun.
    scratch.write("cue", "trap '' INT; dd bs=1 count=1 status=none; echo >begun; exec cat");
    scratch.ok(&alone(&with_jobs(
        "cp shares was-running; nice -n -5 ./was-running 100000 &
         python3 terminal.py 'pcollect -a | sh cue | psym | pfold | flamegraph >out.svg' begun
         status=$?; for name in '>was-running (' '>large (' '</svg>'; do
             grep -qF \"$name\" out.svg || { echo \"no $name\" >&2; status=1; }
         done; exit $status",
    )));
}

#[test]
fn ctrl_c_gives_the_commands_profile_and_status() {
    let scratch = with_terminal();
    // `timeout` leaves the terminal's process group, so the signal has to be passed on.
    for command in ["./shares 100000", "timeout 50 ./shares 100000"] {
        let script = format!("rm -f out; python3 terminal.py 'pcollect -o out {command}' out");
        let outcome = scratch.run(&script);
        assert_eq!(outcome.status, 130, "{outcome:?}");
        let stream = Stream::read(&scratch, "out");
        assert!(stream.end.cut.is_empty() && stream.samples().count() > 10);
    }
}

#[test]
fn the_second_ctrl_c_aborts_and_the_command_is_not_left_in_silence() {
    let scratch = with_terminal();
    scratch.write("deaf", "trap '' INT HUP; echo $$ >pid; exec sleep 30");
    let outcome = scratch.run(
        "python3 terminal.py 'pcollect -o out sh deaf 2>said; exit' pid out; status=$?
         sleep 0.3; kill $(cat pid); cat said; exit $status",
    );
    assert_eq!(outcome.status, 130, "{outcome:?}");
    assert_contains(&outcome.stdout, "waiting for sh (pid");
    assert_contains(&outcome.stdout, "leaves sh (pid");
    assert_eq!(Stream::read(&scratch, "out").end.cut, "");
}

#[test]
fn a_signal_to_pcollect_alone_ends_the_stream_and_then_the_command() {
    let scratch = built(&[]);
    for (target, signal, status) in [
        ("sleep 30", "TERM", 143),
        ("env --default-signal=HUP sleep 30", "HUP", 129),
        ("env --default-signal=INT sleep 30", "INT", 130),
        ("-p $$", "TERM", 0),
        ("-p $$", "INT", 0),
    ] {
        let outcome = scratch.run(&with_jobs(&format!(
            "rm -f out; env --default-signal=HUP pcollect -o out {target} & await '[ -s out ]'; kill -{signal} $!; wait $!"
        )));
        assert_eq!(outcome.status, status, "{target}, {signal}: {outcome:?}");
        assert_eq!(Stream::read(&scratch, "out").end.cut, "");
    }
}

#[test]
fn a_terminal_is_refused_with_the_pipeline_to_type() {
    let outcome = with_terminal().run("python3 terminal.py 'pcollect true'");
    assert_eq!(outcome.status, 125);
    assert_contains(&outcome.stdout, "| psym | pfold");
}
