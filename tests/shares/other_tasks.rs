//! With privileges the clock runs on whole CPUs, and still only the target leaves the kernel.

use std::collections::BTreeSet;

use crate::built;

#[test]
fn a_neighbour_on_the_same_cpu_is_not_in_the_raw_stream() {
    let scratch = built(&["shares", "ping_pong"]);
    for flags in ["", "--call-graph dwarf", "--call-graph fp", "--off-cpu"] {
        scratch.ok(&format!(
            "taskset -c 0 ./ping_pong 60000 1000 & trap 'kill $!' EXIT
             pcollect {flags} -o raw -- taskset -c 0 sh -c 'echo $$ >pid; exec ./shares 100'"
        ));
        let pid = String::from_utf8(scratch.read("pid")).unwrap().trim().parse().unwrap();
        let records = scratch.ok("python3 $PROJECT/scripts/decode raw");
        let records =
            records.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let ids: BTreeSet<u64> = records.filter_map(|record| record["tid"].as_u64()).collect();
        assert_eq!(ids, BTreeSet::from([pid]), "{flags}");
        scratch.folded("psym raw | pfold --state cpu").assert_share(";(large|medium|small)", 0.8);
    }
}

#[test]
fn a_reused_thread_id_does_not_make_a_neighbour_the_target() {
    let scratch = built(&["shares", "same_pid"]);
    // In a pid namespace of its own, nothing else takes the id once it is free.
    scratch.write(
        "reuse.sh",
        "mkfifo left over
         (read gone <left; PID=$gone ./same_pid ./shares ./shares ./shares; echo $? >status; echo >over) &
         pcollect -- sh -c 'true & gone=$!; wait; echo $gone >left; read x <over; ./shares 1' >raw",
    );
    let folded = scratch.folded("unshare -pf --mount-proc sh reuse.sh && psym raw | pfold");
    assert_eq!(scratch.read("status"), b"0\n");
    assert!(folded.total() < 50, "{folded:?}");
}
