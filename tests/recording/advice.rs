//! Each piece of advice from `pcollect` and `pstat` comes when it fits, and only then.

use crate::support::Scratch;
use crate::{assert_contains, built, with_jobs};

/// Root without capabilities, as in a container.
const BARE_ROOT: &str = "setpriv --bounding-set=-all --inh-caps=-all";

#[test]
fn a_child_that_outlives_the_command_is_named() {
    let scratch = Scratch::new();
    let said = |flags: &str, script: &str| {
        let record = format!("pcollect {flags} -o raw -- sh -c '{script}' 2>said");
        scratch.ok(&format!("{record}; cat said; kill $(<pid) 2>/dev/null || true"))
    };
    let left = said("", "sleep 60 >/dev/null & echo $! >pid");
    let pid = scratch.ok("cat pid");
    assert_contains(&left, &format!("(pid {}) outlived the command", pid.trim()));
    assert_contains(&left, &format!("attach with -p {pid}"));
    assert!(!said("", "sleep 0.1 & echo $! >pid; wait").contains("outlived"));
    assert!(!said("--duration 100ms", "sleep 2 & echo $! >pid; wait").contains("outlived"));
}

#[test]
fn a_stopped_command_is_mentioned_with_the_way_to_resume_it() {
    let scratch = Scratch::new();
    for tool in ["pcollect", "pstat"] {
        scratch.ok(&with_jobs(&format!(
            r#"{tool} -o out -- sh -c 'echo $$ >pid; kill -STOP $$' 2>said &
            await 'grep -qs "is stopped.*kill -CONT $(cat pid)" said'; kill -CONT $(<pid); wait $!"#
        )));
        // A child that ends, or a command that only sleeps, is no stop.
        let said = scratch.ok(&format!("{tool} -o out -- sh -c 'true & sleep 1.3' 2>&1"));
        assert!(!said.contains("stopped"), "{said}");
    }
}

#[test]
fn an_execute_only_program_is_explained_to_the_user_who_cannot_read_it() {
    let scratch = built(&["shares"]);
    for (mode, is_root, is_hidden) in [(711, false, true), (755, false, false), (111, true, false)]
    {
        for tool in ["pcollect", "pstat"] {
            let run = format!("{tool} -o {tool}.{mode} -- ./shares 1 2>&1");
            let run = if is_root { run } else { scratch.as_nobody(&run) };
            let said = scratch.ok(&format!("chmod {mode} shares; {run}"));
            assert_eq!(said.contains("can be run but not read"), is_hidden, "{mode}: {said}");
        }
    }
}

#[test]
fn sudo_is_proposed_to_a_user_and_never_to_root() {
    let scratch = Scratch::new();
    for run in [
        "pcollect -o /dev/null --off-cpu -- true",
        "pcollect -o /dev/null -a -- true",
        "pcollect -o /dev/null -e sched:sched_switch -- true",
        "pcollect -o /dev/null -e uprobe:libc:malloc -- true",
        "pstat -- true",
        "pstat -a -- true",
    ] {
        assert_contains(&scratch.run(&scratch.as_nobody(run)).stderr, "sudo");
        for (root, cure) in [(BARE_ROOT, "--cap-add"), ("unshare -Ur", "root on the host")] {
            let said = scratch.run(&format!("{root} {run}")).stderr;
            assert!(said.contains(cure) && !said.contains("sudo"), "{root} {run}: {said}");
        }
    }
}

#[test]
fn a_seccomp_filter_is_not_answered_with_a_capability_that_is_there() {
    let scratch = built(&["deny_perf"]);
    for (root, lacks_it) in [("", false), (BARE_ROOT, true)] {
        let said = scratch.run(&format!("{root} ./deny_perf pstat -- true")).stderr;
        assert_contains(&said, "a seccomp profile that allows it");
        assert_eq!(said.contains("--cap-add PERFMON"), lacks_it, "{said}");
    }
}
