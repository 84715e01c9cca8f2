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
fn killing_the_whole_process_group_spares_the_janitor() {
    with_probe(
        "kill -KILL -- -$tool
        for _ in $(seq 200); do defined || exit 0; sleep 0.05; done; exit 1",
    );
}

#[test]
fn a_later_run_removes_what_a_killed_container_left() {
    let scratch = Scratch::new();
    // When the first process of a pid namespace dies, all die at once, the janitor too. Leftovers
    // are removed only while no other run has probes, so this may take some tries.
    scratch.ok(r#"$CC patched.c -o patched
        defined() {
            unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/uprobe_events' |
                grep "left_in_$$=" > /dev/null
        }
        unshare -pf --mount-proc bash -c "pstat -e 'uprobe:./patched:hit(left_in_$$=x)' sh -c ': > running; sleep 60' &
            until test -e running; do kill -0 \$! || exit 1; sleep 0.02; done" || exit 1
        for _ in $(seq 300); do
            defined || exit 0
            pstat -e uprobe:./patched:hit true; sleep 0.2
        done; exit 1"#);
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
