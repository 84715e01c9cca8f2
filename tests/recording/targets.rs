//! Attaching to what runs already. Recordings of whole CPUs go straight through `psym`, and only
//! the test's own workloads are looked at.

use std::collections::BTreeSet;

use perfpipe_formats::raw::Record;

use crate::stream::Stream;
use crate::support::alone;
use crate::{assert_contains, built, with_jobs};

/// Shell text that starts `shares` under `name`, as `$!`, on the CPUs in `cpus`.
fn spinner(name: &str, cpus: &str) -> String {
    format!(
        "cp shares {name}; taskset -c {cpus} ./{name} 100000 & \
         await '[ \"$(cat /proc/$!/comm)\" = {name} ]'"
    )
}

#[test]
fn running_processes_get_their_names_and_mappings() {
    let scratch = built(&["shares"]);
    for target in ["-p $!", "-t $!", "-ag -F 999", "-C 0"] {
        let start = spinner("already-here", "0");
        let pipeline = format!("pcollect {target} sleep 0.5 | psym | pfold -p $!");
        let folded = scratch.folded(&alone(&with_jobs(&format!("{start}; {pipeline}"))));
        folded.assert_share("^already-here;_start;.*;main;(large|medium|small)", 0.95);
    }
}

#[test]
fn only_the_chosen_cpu_is_sampled_whichever_one_mapped_the_program() {
    let scratch = built(&["shares"]);
    let script = "cp shares mover; cp shares stayer; pcollect -C 1 -- taskset -c 0 sh -c \
                  './stayer 50; ./mover 400 & sleep 0.05; taskset -pc 1 $! >/dev/null; wait' \
                  | psym | pfold | grep -E '^(mover|stayer);'";
    let folded = scratch.folded(&alone(script));
    folded.assert_share("^mover;_start;.*;main;", 0.9);
    assert_eq!(folded.weight("^stayer"), 0);
}

#[test]
fn a_cgroup_is_sampled_and_its_neighbours_are_not() {
    let scratch = built(&["shares"]);
    let (inside, outside) = (spinner("inside", "0,1"), spinner("outside", "0,1"));
    let script = with_jobs(&format!(
        "mkdir cgroups; mount -t cgroup2 none cgroups; group=cgroups/perfpipe-test-$$; mkdir $group
         {outside}; {inside}; echo $! >$group/cgroup.procs
         pcollect -G ${{group#*/}} --duration 0.4 | psym | pfold
         (cd $group; pcollect -G . --duration 0.2) | psym | pfold
         kill $!; wait $!; rmdir $group"
    ));
    scratch.write("script", script);
    let folded = scratch.folded("unshare -m bash script");
    folded.assert_share("^inside;_start;.*;main;", 0.95);
    assert_eq!(folded.weight("^outside"), 0);
}

#[test]
fn the_recording_ends_with_the_last_of_its_processes() {
    let scratch = built(&[]);
    scratch.ok(&with_jobs(
        "mkfifo a b; cat a & first=$!; cat b & second=$!; pcollect -p $first,$second -o out &
         await '[ -s out ]'; : >a; sleep 0.3; kill -0 $! && : >b && wait $!",
    ));
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.count(|record| matches!(record, Record::Exit(_))), 2);
}

#[test]
fn a_listed_process_that_has_exited_is_named_and_the_rest_are_watched() {
    let scratch = built(&[]);
    for tool in ["pcollect -o out", "pstat -o counts"] {
        let outcome = scratch.run(&with_jobs(&format!(
            "true & gone=$!; wait; echo $gone; sh -c 'while :; do :; done' &
             {tool} -p $gone,$!,4194305 --duration 0.3"
        )));
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        let notice = format!("process {}, 4194305; watching the rest", outcome.stdout.trim());
        assert_contains(&outcome.stderr, &notice);
    }
    assert!(Stream::read(&scratch, "out").samples().count() > 0);
}

#[test]
fn threads_that_start_during_the_attach_are_seen_exactly_once() {
    let scratch = built(&["spawner"]);
    let calls = scratch.ok(&with_jobs(
        "mkfifo go; ./spawner <>go >said & await '[ -s said ]'
         pcollect -e syscalls:sys_enter_getppid -p $! -o out & await '[ -s out ]'
         echo >go; wait $!; tail -1 said",
    ));
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.samples().count().to_string(), calls.trim());
    let threads: BTreeSet<u32> = stream.samples().map(|sample| sample.tid).collect();
    assert_eq!(stream.count(|record| matches!(record, Record::Exit(_))), threads.len() + 1);
}

#[test]
fn a_thread_gets_the_mappings_that_its_siblings_make() {
    let folded = built(&["sibling"]).folded(&with_jobs(
        "$CC -shared -fPIC -DNAME=loaded plugin.c -o plugin.so; mkfifo go
         ./sibling <>go >tid & await '[ -s tid ]'
         pcollect -t $(cat tid) -o out & await '[ -s out ]'
         echo >go; wait $!; psym out | pfold",
    ));
    folded.assert_share(";worker;entry;loaded", 0.6);
}

#[test]
fn what_cannot_be_recorded_rightly_is_said() {
    let scratch = built(&[]);
    scratch.ok("cp /bin/true privileged; chmod u+s privileged");
    for (script, words) in [
        ("unshare -pf --mount-proc pcollect --sched -o out true".to_owned(), "--pid=host"),
        ("pcollect -k boottime --syscalls -o out true".to_owned(), "only for software events"),
        ("pcollect -e cpu-clock/stack-size=900000/ -o out true".to_owned(), "at most 64 KiB"),
        ("pstat --delay 5s true".to_owned(), "before --delay was over"),
        (scratch.as_nobody("pstat ./privileged"), "privileges of its own"),
        (scratch.as_nobody("pcollect ./privileged >/dev/null"), "privileges of its own"),
    ] {
        assert_contains(&scratch.run(&script).stderr, words);
    }
}
