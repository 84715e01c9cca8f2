//! Each export as its own viewer reads it, and the imports of folded text and pprof.

use perfpipe_formats::named::{StackEnd, State};
use perfpipe_formats::{Event, Lost};

use crate::browser::Browser;
use crate::recording::{MS, Recording, START_NS, clock, event, off_cpu, wait};
use crate::support::{Scratch, project};

/// 100 ms of wall time, 5 ms lost, and 7 page faults.
fn profile() -> Scratch {
    let faults = event("page-faults", Event::EVENTS, 0);
    let mut recording = Recording::new(&[clock(1000), off_cpu(), faults]);
    recording.add(50, "app;main;large+sum").add(10, "app;main;read@[kernel]");
    recording.add_with(10, "worker;deep", |sample| sample.set_end(StackEnd::CopyFull));
    recording.add_with(1, "app;main;nap", wait(State::Blocked, 30 * MS));
    recording.add_with(7, "app;main;touch", |sample| (sample.event, sample.period) = (2, 1));
    recording.writer.lost(&Lost { time_ns: START_NS, count: 5, ..Lost::default() }).unwrap();
    recording.saved()
}

/// `text` with single spaces between its words.
fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(words(text).contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
#[ignore = "needs Go"]
fn go_tool_pprof_reads_units_lines_inline_frames_and_labels() {
    let scratch = profile();
    scratch.ok("pconvert --to pprof -o p.pb.gz p");
    let pprof = |flags| scratch.ok(&format!("TZ=UTC go tool pprof {flags} p.pb.gz 2>&1"));
    assert_has(
        &pprof("-top -lines"),
        &[
            "Type: wall Time: Jan 15, 2027",
            "Duration: 78ms, Total samples = 105ms",
            "50ms 47.62% sum /src/app.c:3 (inline)",
            "90ms 85.71% main /src/app.c:4",
            "30ms 28.57% [blocked]",
            "5ms 4.76% [lost]",
        ],
    );
    assert_has(&pprof("-top -sample_index=page-faults"), &["7 100% 100% 7 100% touch"]);
    assert_has(&pprof("-top -sample_index=samples"), &["of 76 total"]);
    assert_has(&pprof("-tags"), &["): worker", "): alpha", "rank: Total", "tid: Total"]);
}

#[test]
fn pprof_comes_back_with_its_stacks_threads_and_labels() {
    let scratch = profile();
    scratch.ok("pconvert --to pprof p | pconvert --from pprof > back");
    for flags in
        ["--weight period --lines --annotate", "--by label:rank,tid --host alpha --state cpu"]
    {
        assert_eq!(
            scratch.ok(&format!("pfold {flags} back | grep -v lost")),
            scratch.ok(&format!("pfold {flags} p | grep -v lost"))
        );
    }
    assert_eq!(scratch.ok("pfold back"), scratch.ok("pfold p"));
    let part = scratch.ok("pconvert --to pprof --function deep p | pconvert --from pprof | pfold");
    assert!(part.contains("deep") && !part.contains("[lost]"), "{part}");
    assert_eq!(scratch.ok("pfold -e page-faults back"), "app;main;touch 7\n");
}

#[test]
#[ignore = "needs Go"]
fn a_profile_that_go_wrote_is_read_as_pprof_reads_it() {
    let scratch = Scratch::new();
    scratch.ok("go build -o profiled profiled.go && ./profiled > cpu.pb.gz");
    let top = scratch.ok("go tool pprof -top -sample_index=samples cpu.pb.gz");
    let row = top.lines().find(|line| line.contains(" main.spin")).expect(&top);
    let total: u64 = row.split_whitespace().nth(3).unwrap().parse().unwrap();
    let folded = scratch.folded("pconvert --from pprof cpu.pb.gz | pfold");
    assert_eq!(folded.weight(r"^runtime\.main;main\.main;main\.spin"), total);
    let outcome = scratch.run("zcat cpu.pb.gz | head -c -3 | pconvert --from pprof");
    assert!(outcome.status == 2 && outcome.stderr.contains("pprof profile"), "{outcome:?}");
}

#[test]
fn folded_text_comes_back_unchanged() {
    let scratch = profile();
    scratch.ok("pfold p > folded");
    let text = scratch.ok("cat folded");
    assert_eq!(scratch.ok("pconvert --from folded folded | pfold"), text);
    assert_eq!(scratch.ok("pconvert --from folded --no-thread folded | pfold"), text);
    assert_eq!(
        scratch.ok("pconvert --from folded --to pprof folded | pconvert --from pprof | pfold"),
        text
    );
    let filtered = scratch.ok("pconvert --from folded folded | pfold --comm app --state blocked");
    assert_eq!(filtered, "app;main;nap;[blocked] 30\n");
    let huge = "a;b 90000000000\na;c 1\n";
    assert_eq!(scratch.ok(&format!("printf '{huge}' | pconvert --from folded | pfold")), huge);
    let outcome = scratch.run(r"printf 'a 0.25\nb 1.5' | pconvert --from folded | pfold");
    assert!(outcome.stdout == "a 25\nb 150\n" && outcome.stderr.contains("1e2"), "{outcome:?}");
}

#[test]
#[ignore = "needs Chromium and speedscope"]
fn speedscope_loads_its_own_format_and_folded_text() {
    let scratch = profile();
    scratch
        .ok("pconvert --to speedscope -o p.json p; head -c -2 p | pfold > cut.txt; test -s p.json");
    let page = project().join("target/tools/node_modules/speedscope/dist/release/index.html");
    let browser = Browser::open(&page);
    for (file, rows) in [
        ("p.json", ["90.00ms (100%)", "50.00ms (56%) 50.00ms (56%) sum", "app 10/10"]),
        ("cut.txt", ["90 (86%) 0 (<0.01%) main", "50 (48%) 50 (48%) sum", "[lost]"]),
    ] {
        let contents = scratch.ok(&format!("base64 -w0 {file}"));
        scratch.write("load.js", format!("speedscope.loadFileFromBase64('{file}', '{contents}')"));
        // A page is not loaded again when only the fragment of its address changes.
        browser.visit(&scratch.path("load.js"));
        let address =
            format!("{}#localProfilePath={}", page.display(), scratch.path("load.js").display());
        browser.visit(address.as_ref());
        browser.wait_for("document.body.innerText.includes('Sandwich')");
        browser.type_text("3");
        browser.wait_for("document.body.innerText.includes('large')");
        assert_has(browser.run("return document.body.innerText").as_str().unwrap(), &rows);
    }
}

#[test]
#[ignore = "needs the Firefox Profiler"]
fn the_firefox_profiler_loads_threads_weights_and_inline_frames() {
    let scratch = profile();
    let cli = project().join("target/tools/node_modules/.bin/profiler-cli");
    // Its own `load` gives the daemon half a second to start, too little on a busy machine. A
    // client that comes too early removes the session's files.
    let report = scratch.ok(&format!(
        "pconvert --to firefox -o p.json p || exit
         export PROFILER_CLI_NO_SYMBOLICATE=1 PROFILER_CLI_SESSION_DIR=$PWD/sessions; cli={}
         $cli --daemon $PWD/p.json --session test & trap \"kill $!\" EXIT
         for try in $(seq 300); do [ -s sessions/test.json ] && break; sleep 0.1; done
         for try in $(seq 100); do $cli thread select t-0 --session test && break; sleep 0.2; done
         $cli session use test && $cli thread list && $cli thread samples-top-down --thread t-0 &&
         $cli thread samples-top-down --thread t-1 && $cli function annotate f-2 --mode src",
        cli.display()
    ));
    assert_has(
        &report,
        &[
            "Source file: /src/app.c",
            "3 50ms 80ms 4 10ms 90ms",
            "4 threads across 2 processes",
            "t-3 app (page-faults)",
            "app!large [total: 55.6%, self: 0.0%]",
            "app!sum [total: 55.6%, self: 55.6%]",
            "[blocked] [total: 33.3%",
            "[truncated] [total: 100.0%",
        ],
    );
}
