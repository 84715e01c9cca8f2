//! `--children`, `--name` and `-u`, in `pcollect` and `pstat`. Each script has a pid namespace to
//! itself, so that only its own processes can match.

use perfpipe_formats::raw::Record;

use crate::stream::Stream;
use crate::support::{Folded, Scratch, alone};
use crate::{assert_contains, built, with_jobs};

/// Starts `sh` as `$!`, with a grandchild `worker` that is busy already.
const FAMILY: &str = "cp shares worker; sh -c '(./worker 100000; :) & wait' &
    await 'grep -qsx worker /proc/*/comm'";

fn run_alone(scratch: &Scratch, script: &str) -> String {
    scratch.ok(&alone(&with_jobs(script)))
}

#[test]
fn running_children_are_watched_on_request_and_otherwise_mentioned() {
    let scratch = built(&["shares"]);
    let text = run_alone(
        &scratch,
        &format!(
            "{FAMILY}; pcollect -p $! --children --duration 0.3 2>said | psym -q | pfold >folded
             pstat -p $! --children -e task-clock --duration 0.3 --format json -o counts 2>>said
             (pcollect -p $! --duration 0.1 | psym >/dev/null; pstat -p $! --duration 0.1) 2>&1"
        ),
    );
    scratch.folded("cat folded").assert_share("^worker;_start;.*;main;", 0.9);
    assert!(scratch.json("cat counts")["rows"][0]["value"].as_u64() > Some(10_000_000));
    assert!(!scratch.ok("cat said").contains("children"));
    for tool in ["pcollect", "pstat"] {
        assert_contains(&text, &format!("{tool}: 2 running descendants of the target are not"));
    }
    assert_contains(&text, "no sample, but its children were not watched: add --children");
    assert!(!text.contains("-F"), "{text}");
}

#[test]
fn several_pids_may_be_separate_words() {
    let scratch = built(&["shares"]);
    let folded = scratch.folded(&with_jobs(
        "cp shares one; cp shares two; ./one 100000 & ./two 100000 &
         pcollect -p $(jobs -p) -F 499 -- sleep 0.4 | psym -o named; pfold named",
    ));
    assert!(folded.weight("^one;.*main") > 0 && folded.weight("^two;.*main") > 0, "{folded:?}");
    let summary = scratch.ok("preport summary named");
    assert!(summary.contains("-- sleep") && !summary.contains("sleep 0.4"), "{summary}");
}

/// The processes are found whether they run already, start later, or take their name long after
/// their start. Their time agrees with the kernel's account, and the bystander is nowhere.
#[test]
fn a_name_finds_its_processes_whenever_they_start() {
    let scratch = built(&["shares"]);
    let script = with_jobs(
        "for name in job-early job-late job-renamed bystander; do cp -f shares $name; done
         rm -f raw; ./job-early 100000 & early=$!; await 'grep -q job /proc/$!/comm'
         sh -c 'until [ -s raw ]; do sleep 0.05; done; exec ./job-renamed 100000' & renamed=$!
         pcollect -q --name 'job-*' --args -o raw & await '[ -s raw ]'
         ./bystander 50; TIMEFORMAT='%3U %3S'
         { time for _ in 1 2 3 4; do ./job-late 100; done; } 2>times
         kill $!; wait $!; kill $early $renamed; psym -q raw -o named; pfold --weight period named",
    );
    for script in [script.clone(), scratch.as_nobody(&script)] {
        let folded =
            scratch.folded(&alone(&format!("rm -f job-* bystander raw named times; {script}")));
        for name in ["job-early", "job-late", "job-renamed"] {
            assert!(folded.weight(&format!("^{name};_start;.*;main;large")) > 0, "{folded:?}");
        }
        assert_eq!(folded.weight("^job-"), folded.total(), "{folded:?}");
        let used: f64 =
            scratch.ok("cat times").split_whitespace().flat_map(str::parse::<f64>).sum();
        let ratio = folded.weight("^job-late") as f64 / 1e9 / used;
        assert!((0.75..1.2).contains(&ratio), "{ratio} of {used} s: {folded:?}");
        assert_contains(&scratch.ok("preport --sort args named"), "./job-late 100");
        assert_contains(
            &scratch.ok("pconvert --to jsonl named | pconvert --from jsonl | pfold --by args"),
            "./job-early 100000;_start",
        );
        assert_eq!(Stream::read(&scratch, "raw").count(mentions_bystander), 0);
    }
}

#[test]
fn processes_too_short_to_be_found_still_have_their_time() {
    let scratch = built(&["shares"]);
    let folded = Folded::parse(&run_alone(
        &scratch,
        "cp shares brief-job; pcollect --name 'other,b?i*-job' -- bash -c \
         'TIMEFORMAT=\"%3U %3S\"; { time for _ in {1..200}; do ./brief-job 1; done; } 2>times
          for _ in {1..100}; do ./shares 1; done' | psym | pfold --weight period",
    ));
    let used: f64 = scratch.ok("cat times").split_whitespace().flat_map(str::parse::<f64>).sum();
    // The shell's own time for the forks is in `used` too.
    let ratio = folded.weight("^brief-job;") as f64 / 1e9 / used;
    assert!((0.6..1.1).contains(&ratio), "{ratio} of {used} s: {folded:?}");
    assert_eq!(folded.weight("^brief-job;"), folded.total(), "{folded:?}");
}

#[test]
fn a_process_that_is_found_asleep_has_its_wait() {
    let script =
        "pcollect --off-cpu --name sleep -- sh -c 'sleep 0.5; :' | psym | pfold --weight period";
    let folded = Folded::parse(&run_alone(&built(&[]), script));
    assert!(folded.weight(r"^sleep;.*nanosleep.*\[blocked\]") > 300_000_000, "{folded:?}");
}

fn mentions_bystander(record: &Record) -> bool {
    match record {
        Record::Comm(comm) => comm.name == b"bystander",
        Record::Mapping(mapping) => mapping.path.ends_with(b"bystander"),
        _ => false,
    }
}

#[test]
fn a_user_finds_that_users_processes_and_no_others() {
    let scratch = built(&["shares"]);
    let folded = Folded::parse(&run_alone(
        &scratch,
        "cp shares theirs; pcollect -u nobody -- sh -c \
         './shares 100; setpriv --reuid 65534 ./theirs 300' | psym | pfold",
    ));
    folded.assert_share("^theirs;_start;.*;main;", 0.7);
    assert_eq!(folded.weight("^shares"), 0);
    assert_contains(&scratch.run("pstat -u no-such-user").stderr, "there is no user no-such-user");
    let denied =
        scratch.run(&alone(&format!("{}; :", scratch.as_nobody("pstat -u root --duration 0.1"))));
    assert_contains(&denied.stderr, "this user may not watch");
}

/// A daemon's parent is gone before anyone looks, and it must not get the counters a second time.
#[test]
fn late_processes_and_their_daemons_are_counted_exactly_once() {
    let scratch = built(&["daemons"]);
    let text = run_alone(
        &scratch,
        "pstat --name daemons -e syscalls:sys_enter_getppid -x, -o - -- sh -c './daemons | cat'",
    );
    assert_contains(text.lines().nth(1).unwrap(), ",2100,");
}

#[test]
fn the_descriptors_of_late_processes_are_closed_again() {
    let scratch = built(&[]);
    for tool in ["pcollect -o out", "pstat -I 10ms -o out"] {
        run_alone(
            &scratch,
            &format!(
                "cp /bin/sleep nap; rm -f out; {tool} --name nap & tool=$!; await '[ -s out ]'
                 open() {{ ls -l /proc/$tool/fd | grep -c perf_event; }}; before=$(open)
                 ./nap 100 & await '(($(open) > before))'; kill $!; await '(($(open) == before))'"
            ),
        );
    }
}

#[test]
fn the_habits_of_perf_work() {
    let scratch = built(&["shares"]);
    scratch.ok("pcollect record -g -o raw ./shares 50 && psym -i raw -o named");
    assert_eq!(scratch.ok("preport -i named --stdio --no-children"), scratch.ok("preport named"));
    assert_eq!(scratch.ok("preport --children named"), scratch.ok("preport --order total named"));
    assert_eq!(scratch.ok("pfold -i named"), scratch.ok("pfold named"));
    assert_contains(&scratch.run("preport report").stderr, "the default view");
    assert_contains(&scratch.run("pstat '-x;' true").stderr, "--format csv");
}

/// A stop wakes every thread, and so also the one that `pcollect` opens the first events for.
#[test]
fn a_recorder_that_is_stopped_and_continued_does_not_record_itself() {
    let scratch = built(&["shares"]);
    let script = with_jobs(
        "cp -f shares job; rm -f raw; pcollect -q --name job -F 9999 -o raw & await '[ -s raw ]'
         for _ in $(seq 30); do kill -STOP $!; sleep 0.002; kill -CONT $!; sleep 0.002; done
         ./job 100; kill $!; wait $!; psym -q raw | pfold --weight period",
    );
    for script in [script.clone(), scratch.as_nobody(&script)] {
        let folded = scratch.folded(&alone(&format!("rm -f job raw; {script}")));
        folded.assert_share("^job;", 1.0);
    }
}
