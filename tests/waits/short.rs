//! A thread that waits too often for every wait to have its stack taken.

use crate::support::Scratch;
use crate::{rows, total_ns};

#[test]
fn sampled_stacks_have_true_shares_and_every_long_wait_has_its_own() {
    let scratch = Scratch::new();
    scratch.ok("$CC short_waits.c -o short_waits");
    let record =
        "pcollect --off-cpu --duration 3 --command-output said -- nice -n -20 ./short_waits";
    scratch.run(&format!("{record} | psym >named"));
    let said: Vec<f64> =
        scratch.ok("cat said").split_whitespace().map(|it| it.parse().unwrap()).collect();
    let &[often_ns, seldom_ns, long_waits] = &said[..] else { panic!("{said:?}") };

    let summary = scratch.json("preport summary --format json named");
    let can_sample =
        scratch.run("grep -qa btf_trace_sched_exit_tp /sys/kernel/btf/vmlinux").status == 0;
    assert_eq!(summary["borrowed_stacks"].as_u64() > Some(0), can_sample, "{summary:#}");
    assert_eq!(summary["lost"], 0, "{summary:#}");

    let folded = scratch.folded("pfold --weight period named");
    let [often, seldom] = [";often;", ";seldom;"].map(|name| folded.weight(name) as f64);
    let error = often / (often + seldom) - often_ns / (often_ns + seldom_ns);
    assert!(error.abs() < 0.15, "{error}: {said:?} {folded:?}");
    assert_eq!(folded.weight(r"bpf_.*\[(blocked|runnable)\]"), 0, "{folded:?}");

    let waits = scratch.json("preport waits --hide nap --format json named");
    let rare = rows(&waits, &[("function", "rarely"), ("reason", "sleep")]);
    assert!(rare.map(|row| row["count"].as_f64().unwrap()).sum::<f64>() >= long_waits, "{waits:#}");
    assert!(total_ns(&waits, &[("function", "rarely")]) >= long_waits * 2.9e6, "{waits:#}");
    assert!(total_ns(&waits, &[("function", "at_last"), ("reason", "sleep")]) > 1e8, "{waits:#}");
}
