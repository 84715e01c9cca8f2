//! Probes stay in the target's descendants, stay out of other processes, and go with the tool.

use crate::hits::Recording;
use crate::support::Scratch;

/// Starts `patched` under a probe, in a session whose id is `$tool`. It prints to descriptor 4 when
/// it gets a line on 3. `defined` says whether tracefs has probes of that run.
const PROBED: &str = r#"$CC patched.c -o patched && mkfifo input output
    defined() {
        unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/uprobe_events' |
            grep "perfpipe_${tool}_" > /dev/null
    }
    setsid pcollect -o raw --command-output output -e uprobe:./patched:hit,uretprobe:./patched:hit ./patched < input &
    tool=$!
    exec 3> input 4< output
    read -u 4 probed
    untouched=$(./patched)
    set -e
    defined
    test "$probed" != "$untouched"
"#;

fn with_probe(script: &str) {
    Scratch::new().ok(&format!("{PROBED}\n{script}"));
}

#[test]
fn another_process_of_the_same_program_keeps_its_code() {
    with_probe(
        r#"exec 3>&-; wait $tool; if defined; then exit 1; fi; test "$untouched" = "$(./patched)""#,
    );
}

#[test]
fn after_sigkill_the_target_s_code_and_tracefs_are_as_before() {
    with_probe(
        r#"kill -KILL $tool
        for _ in $(seq 200); do defined || break; sleep 0.05; done
        if defined; then exit 1; fi
        echo >&3; read -u 4 after; test "$after" = "$untouched""#,
    );
}

#[test]
fn killing_the_whole_process_group_spares_the_cleanup_process() {
    with_probe(
        "kill -KILL -- -$tool
        for _ in $(seq 200); do defined || exit 0; sleep 0.05; done; exit 1",
    );
}

#[test]
fn a_later_run_removes_what_a_killed_container_left() {
    let scratch = Scratch::new();
    // When the first process of a pid namespace dies, all die at once, the cleanup process too.
    // Leftovers are removed only by a run that starts while no other holds the lock on tracefs. So
    // holding it keeps this one in place until it has been seen, and its removal has to wait for a
    // gap between the probes of other tests.
    scratch.write(
        "script",
        r#"set -e
        $CC patched.c -o patched; mkdir tracefs; mount -t tracefs none tracefs
        field=left_in_$$
        exec 3< tracefs; flock --shared 3
        unshare -pf --mount-proc bash -c "pstat -e 'uprobe:./patched:hit($field=x)' sh -c ': > running; sleep 60' &
            until test -e running; do kill -0 \$! || exit 1; sleep 0.02; done"
        pstat -e uprobe:./patched:hit true
        grep "$field=" tracefs/uprobe_events || { echo 'no probe was left to remove' >&2; exit 1; }
        exec 3<&-
        for _ in $(seq 300); do
            pstat -e uprobe:./patched:hit true
            probes=$(< tracefs/uprobe_events)
            [[ $probes == *"$field="* ]] || exit 0
            sleep 0.2
        done
        echo 'the probe is still there' >&2; exit 1"#,
    );
    scratch.ok("unshare -m bash script");
}

#[test]
fn descendants_keep_their_probes_when_their_own_children_exit() {
    let scratch = Scratch::new();
    scratch.ok("$CC generations.c -o generations");
    let counted =
        scratch.json("pstat -o - --format json -e uprobe:./generations:hit ./generations");
    assert_eq!(counted["rows"][0]["value"], 400);
    let recording =
        Recording::of(&scratch, "-e uprobe:./generations:hit --call-graph none ./generations");
    assert_eq!(recording.hits.len(), 400);
}

#[test]
fn a_target_that_has_dropped_its_privileges_still_forks() {
    let scratch = Scratch::new();
    scratch.ok("$CC allocations.c -o allocations -pthread");
    let command = scratch.as_nobody("./allocations");
    let recording = Recording::of(&scratch, &format!("-e uprobe:./allocations:share -- {command}"));
    assert_eq!(recording.hits.len(), 5);
}
