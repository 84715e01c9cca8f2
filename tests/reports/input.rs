//! The ledger and its limits, and what every view does with unwelcome input.

use perfpipe_formats::named::{Mode, Sample, StackEnd};
use perfpipe_formats::{EventKind, Lost};

use crate::made_up::{Stream, clock, hit, traced};
use crate::support::Scratch;
use crate::terminal::Terminal;

/// Of 100 samples of work, 4 are truncated and 8 unnamed; 20 more are idle and 5 were lost.
fn flawed() -> Scratch {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    let cut = Sample { period: 1_000_000, end: StackEnd::CopyFull.into(), ..Sample::default() };
    let idle = Sample { mode: Mode::Idle.into(), ..Sample::default() };
    stream.burn(78, "main").burn(10, "main;sys_read").burn(8, "?stripped");
    stream.add(4, ("app", 1), "deep", cut).add(20, ("swapper", 0), "", idle);
    stream.writer.lost(&Lost { count: 5, ..Lost::default() }).unwrap();
    stream.save(&scratch, "flawed");
    scratch
}

#[test]
fn the_summary_adds_up_and_says_what_to_do() {
    let scratch = flawed();
    let ledger = scratch.json("preport summary --format json flawed");
    let keys = ["samples", "user", "kernel", "guest", "idle", "lost", "throttled", "truncated"];
    assert_eq!(keys.map(|key| ledger[key].as_u64().unwrap()), [120, 90, 10, 0, 20, 5, 0, 4]);
    assert_eq!(ledger["truncated_by_reason"]["copy_full"], 4);
    assert_eq!(ledger["unnamed_by_module"]["app"], 8);
    assert!(
        (crate::row(&ledger, "measure", "lost")["percent"].as_f64().unwrap() - 4.0).abs() < 1e-9
    );
    assert!(scratch.ok("preport summary flawed").contains("Advice: 4.0% of the time was lost"));
}

#[test]
fn each_limit_fails_a_job_just_past_its_value() {
    let scratch = flawed();
    for (flag, kept, broken) in [
        ("--max-lost", "4.1%", "3.9%"),
        ("--max-truncated", "3.9%", "3.8%"),
        ("--max-unnamed", "7.7%", "7.6%"),
        ("--min-samples", "100", "101"),
    ] {
        scratch.ok(&format!("preport summary {flag} {kept} flawed"));
        let outcome = scratch.run(&format!("preport summary -q {flag} {broken} flawed"));
        assert!(outcome.status == 1 && outcome.stderr.contains(flag), "{outcome:?}");
    }
}

#[test]
fn cut_off_input_is_shown_with_status_2() {
    let scratch = flawed();
    for view in ["", "summary --min-samples 999", "tree", "script", "hist"] {
        let outcome = scratch.run(&format!("head -c -1 flawed | preport {view}"));
        assert!(outcome.status == 2 && outcome.stderr.contains("cut off"), "{view}: {outcome:?}");
        assert!(outcome.stdout.contains("samples"), "{view}: {outcome:?}");
    }
}

#[test]
fn each_refusal_names_its_cure() {
    let scratch = flawed();
    scratch.ok("cp $PROJECT/tests/golden/cpu.raw raw; printf PERFILE2 > perf.data");
    for (arguments, cure) in [
        ("raw", "psym"),
        ("tree perf.data", "psym"),
        ("syscalls flawed", "--syscalls"),
        ("sched flawed", "--sched"),
        ("c2c flawed", "--mem"),
        ("latency flawed", "uretprobe"),
        ("top flawed", "terminal"),
        ("hist --by count flawed", "no event has such a field"),
        ("--sort fnction flawed", "nearest: function"),
        ("tree --callers mian flawed", "nearest: main"),
        ("annotate mian flawed", "nearest: main"),
        ("sumary flawed", "nearest: summary"),
        ("-q summary flawed", "the view comes first"),
    ] {
        let outcome = scratch.run(&format!("preport {arguments}"));
        assert!(outcome.status == 2 && outcome.stderr.contains(cure), "{arguments}: {outcome:?}");
    }
}

#[test]
fn names_stay_text_in_every_view_and_format() {
    const NAME: &str = "=evil\x1b[2J\u{9b}\r\n";
    let scratch = Scratch::new();
    let mut stream = Stream::on(NAME, NAME, [traced(NAME, EventKind::Tracepoint, &[NAME])]);
    stream.add(1, (NAME, 1), NAME, hit(0, 0, &[1]));
    stream.save(&scratch, "evil");
    for view in ["--sort comm,tid,host,function", "summary", "tree", "script", "hist --by comm"] {
        for format in ["text", "json", "csv"] {
            let text = scratch.ok(&format!("preport {view} --format {format} evil 2>&1"));
            assert!(text.contains("=evil") && !text.contains(['\x1b', '\u{9b}', '\r']), "{text}");
            let has_formula = text.split([',', '\n']).any(|cell| cell.starts_with('='));
            assert!(format != "csv" || !has_formula, "{text}");
        }
    }
}

#[test]
fn a_closed_pipe_ends_every_format_quietly() {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    (0..3000).for_each(|number| _ = stream.burn(1, &format!("{number:0>100}")));
    stream.save(&scratch, "wide");
    for view in ["", "script"] {
        for format in ["text", "json", "csv"] {
            let outcome =
                scratch.run(&format!("preport {view} --format {format} wide | head -c 1"));
            assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{view} {format}");
        }
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_gets_the_first_rows_within_its_width() {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    (0..50).for_each(|number| _ = stream.burn(1, &format!("head{:_>200}tail", number)));
    stream.save(&scratch, "wide");
    let terminal = Terminal::open(&scratch, (60, 60));
    terminal.run("preport wide");
    let screen = terminal.wait_for("10 more rows");
    let is_whole = |line: &&str| line.contains("[.] head") && line.ends_with("tail");
    assert_eq!(screen.lines().filter(is_whole).count(), 40, "{screen}");
}
