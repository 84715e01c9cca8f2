//! `--args` gives each process its own command line, or none, and never that of another.

use perfpipe_formats::named::{Item, Reader};

use crate::support::Scratch;
use crate::{built, with_jobs};

const TRACED: &str = "-q -e syscalls:sys_enter_getppid";

/// The thread's name and the process's command line for each sample in `named`.
fn samples(scratch: &Scratch) -> Vec<(String, String)> {
    let bytes = scratch.read("named");
    let mut reader = Reader::new(&bytes[..]);
    let mut samples = Vec::new();
    while let Some((item, tables)) = reader.read().unwrap() {
        if let Item::Sample(sample) = item {
            let thread = tables.thread(sample.thread);
            let [name, arguments] = [thread.name, thread.arguments].map(|id| tables.string(id));
            samples.push((name.to_owned(), arguments.to_owned()));
        }
    }
    samples.retain(|(name, _)| name.starts_with("tag-"));
    samples
}

/// Runs 100 processes that each `exec` three times, and counts the samples with arguments.
fn known_of_300(nap_us: u32, flags: &str) -> usize {
    let scratch = built(&["tagged"]);
    scratch.ok(&format!(
        "NAP={nap_us} pcollect {TRACED} {flags} -- \
         sh -c 'for n in $(seq 100); do ./tagged tag-a$n tag-b$n tag-c$n; done' | psym -o named"
    ));
    let mut samples = samples(&scratch);
    assert_eq!(samples.len(), 300);
    samples.retain(|(_, arguments)| !arguments.is_empty());
    for (name, arguments) in &samples {
        assert_eq!(arguments.split(' ').take(2).collect::<Vec<_>>(), ["./tagged", name]);
    }
    samples.len()
}

#[test]
fn processes_that_live_for_milliseconds_get_their_own() {
    let known = known_of_300(5000, "--args");
    assert!(known >= 240, "{known}");
}

#[test]
fn a_program_that_is_replaced_at_once_never_gets_its_successor_s() {
    println!("{}", known_of_300(0, "--args"));
}

#[test]
fn there_are_none_without_the_flag() {
    assert_eq!(known_of_300(0, ""), 0);
}

#[test]
fn a_running_process_has_them_and_its_children_inherit_them() {
    let scratch = Scratch::new();
    let script = "printf tag-$1 >/proc/self/comm; while :; do (: >/dev/null); sleep 0.02; done";
    scratch.ok(&with_jobs(&format!(
        "bash -c '{script}' shell one & await 'grep -q tag-one /proc/$!/comm'
         pcollect -q --args -e syscalls:sys_enter_dup2 -p $! --duration 1 | psym -o named"
    )));
    let samples = samples(&scratch);
    let expected = format!("bash -c {script} shell one");
    assert!(samples.len() > 1 && samples.iter().all(|it| it.1 == expected), "{samples:?}");
}
