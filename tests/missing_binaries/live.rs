//! Files that are deleted, rebuilt or out of psym's reach while the stream goes through a pipe.

use perfpipe_formats::raw::Record;

use crate::support::Scratch;
use crate::{CHAIN, LATE_PSYM, embedded, records, scratch_with};

/// Makes `w` too large to be embedded without a reason.
const ENLARGE: &str = "truncate -s 20M w";

fn assert_named_after(flags: &str, command: &str) {
    let script = format!("pcollect -- sh -c '{command}' | {LATE_PSYM} | pfold --comm w");
    scratch_with(flags).folded(&script).assert_share(CHAIN, 0.9);
}

#[test]
fn deleted_after_the_run() {
    assert_named_after("", "./w; rm w");
}

#[test]
fn overwritten_in_place_after_the_run() {
    assert_named_after("", "./w; cat other > w");
}

#[test]
fn rebuilt_during_the_run_without_a_build_id() {
    assert_named_after("-Wl,--build-id=none", "./w & sleep 0.1; rm w; cp other w; wait");
}

#[test]
fn a_large_file_deleted_before_psym_can_open_it() {
    assert_named_after("", &format!("{ENLARGE}; ./w & sleep 0.05; rm w; wait"));
}

#[test]
fn each_version_at_one_path_keeps_its_own_names() {
    let scratch = scratch_with("-Wl,--build-id=none");
    let folded = scratch.folded(&format!(
        "pcollect -- sh -c './w; cat other > w; ./w; rm w' | {LATE_PSYM} | pfold --comm w"
    ));
    folded.assert_share(CHAIN, 0.3);
    folded.assert_share(r";main;outer;middle;wrong\b", 0.3);
}

#[test]
fn deleted_before_attaching() {
    let scratch = Scratch::new();
    let folded = scratch.folded(
        "$CC shares.c -o w; ./w 100000 & trap \"kill $!\" EXIT
         until [ /proc/$!/exe -ef w ]; do sleep 0.01; done; rm w
         pcollect -p $! --duration 0.5 | psym | pfold",
    );
    folded.assert_share(r";main;(large|medium|small)\b", 0.9);
}

#[test]
fn programs_and_libraries_in_a_memfd_without_privileges() {
    let scratch = scratch_with("");
    scratch.ok("$CC memfd.c -o memfd && $CC -shared -fPIC -DNAME=inside plugin.c -o plugin.so");
    for (arguments, stack) in [("exec w", CHAIN), ("load plugin.so", ";main;entry;inside$")] {
        let script = format!("pcollect -- ./memfd {arguments} | psym | pfold");
        scratch.folded(&scratch.as_nobody(&script)).assert_share(stack, 0.9);
    }
}

#[test]
fn psym_needs_no_privileges_for_a_file_that_only_root_can_read() {
    let scratch = scratch_with("");
    let psym = scratch.as_nobody("psym");
    scratch.ok(&format!("{ENLARGE}; mkdir -m 700 private; mv w private"));
    // The first is a pipeline after `sudo`; in the second, root starts psym as another user.
    for prefix in ["SUDO_UID=65534", ""] {
        let script = format!("{prefix} pcollect -- sh -c 'sleep 0.2; private/w' | {psym} | pfold");
        scratch.folded(&script).assert_share(CHAIN, 0.85);
    }
}

#[test]
fn only_files_that_a_sample_needs_are_sent_and_only_once() {
    let scratch = scratch_with("");
    scratch.ok("$CC -shared -fPIC -DNAME=idle plugin.c -o idle.so
         echo 'int main(void) { return !dlopen(\"./idle.so\", 2) || usleep(50000); }' > load.c
         $CC -w -include dlfcn.h -include unistd.h load.c -o load
         pcollect --call-graph none -e cpu-clock:u -- sh -c './w; ./load; ./w' | cat > raw");
    let mut names = embedded(&records(&scratch, "raw"));
    names.retain(|name| name != "load");
    assert_eq!(names, ["w"]);
}

#[test]
fn files_are_released_under_churn_and_their_numbers_are_not_used_again() {
    let scratch = Scratch::new();
    scratch.ok("pcollect -F 99 -- sh -c '
        for n in $(seq 400); do cp /bin/true t$n; ./t$n; done; sleep 1.2; ./t1; sleep 0.5; ./t2
        ' | cat > raw");
    let mut released = std::collections::HashSet::new();
    for record in records(&scratch, "raw") {
        match record {
            Record::Release(release) => assert!(released.insert(release.file)),
            Record::Mapping(mapping) => assert!(!released.contains(&mapping.file)),
            _ => {}
        }
    }
    assert!(released.len() > 200, "{}", released.len());
}

#[test]
fn a_lost_race_leaves_the_frames_unnamed_and_says_so() {
    let scratch = scratch_with("-Wl,--build-id=none");
    let outcome = scratch.run(
        "pcollect -- sh -c 'kill -STOP $PPID; sleep 0.1; ./w; cat other > w; kill -CONT $PPID' |
         psym | pfold --comm w",
    );
    assert!(outcome.stdout.contains("w+0x"), "{outcome:?}");
    assert!(!outcome.stdout.contains("wrong"), "{outcome:?}");
    assert!(outcome.stderr.contains("before the collector could get hold of it"), "{outcome:?}");
}
