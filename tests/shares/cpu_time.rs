//! CPU time, against getrusage and the threads' own clocks.

use crate::{
    Reader, STOLEN_SHARE, Way, assert_near, assert_total, built, cpu_ns, in_each_way, json, record,
};

/// Three points, and what a thousand samples add to that by chance.
const POINTS: f64 = 0.05;

in_each_way!(short_threads);
fn short_threads(way: Way) {
    let scratch = built(&["short_threads"]);
    let folded =
        record(&scratch, way, "", "./account all ./short_threads 60 >truth", Reader::Prompt);
    assert_total(&folded, cpu_ns(&scratch, "all"));
    let truth = |key: &str| json(&scratch, "truth")[key].as_f64().unwrap();
    assert_near("background", folded.share(";background"), truth("background"), POINTS);
    if way.is_root {
        assert_near("per_request", folded.share(";per_request"), truth("per_request"), POINTS);
        assert_eq!(folded.weight(r"\[unsampled\]|not sampled"), 0);
    } else {
        let drawn = folded.share(r"^short_threads;(.*;per_request|\[unsampled\])");
        let outside_the_work = 1.0 - truth("per_request") - truth("background");
        assert!(drawn > truth("per_request") - POINTS - STOLEN_SHARE.get(), "{folded:?}");
        assert!(folded.share(";per_request") > 0.0, "{folded:?}");
        assert!(
            folded.share("not sampled") < outside_the_work + POINTS + STOLEN_SHARE.get(),
            "{folded:?}"
        );
    }
}

in_each_way!(short_processes);
fn short_processes(way: Way) {
    let scratch = built(&["shares"]);
    let many = "i=0; while [ $i -lt 1500 ]; do /bin/true; i=$((i+1)); done";
    let work = format!("./account short sh -c '{many}'; ./account long ./shares 400");
    let folded = record(&scratch, way, "", &work, Reader::Prompt);
    let (short, long) = (cpu_ns(&scratch, "short"), cpu_ns(&scratch, "long"));
    assert_total(&folded, short + long);
    assert_near("the long one", folded.share("^shares;"), long / (short + long), POINTS);
}

in_each_way!(work_in_the_kernel);
fn work_in_the_kernel(way: Way) {
    let scratch = built(&["shares"]);
    let work = "./account own ./shares 300
                ./account kernel dd if=/dev/urandom of=/dev/null bs=1M count=250 status=none";
    let folded = record(&scratch, way, "", work, Reader::Prompt);
    let (own, kernel) = (cpu_ns(&scratch, "own"), cpu_ns(&scratch, "kernel"));
    assert_total(&folded, own + kernel);
    let dd = if way.is_root { "^dd;.*;vfs_read" } else { r"^dd;\[kernel, not sampled\]$" };
    assert_near("dd", folded.share(dd), kernel / (own + kernel), POINTS);
    assert!(folded.share(r"^shares;\[") < 0.02 + STOLEN_SHARE.get(), "{folded:?}");
    let summary = scratch.json("preport summary --format json named");
    assert_near("cpu_ns", summary["cpu_ns"].as_f64().unwrap() / folded.total() as f64, 1.0, 0.001);
}

in_each_way!(threads_that_switch_all_the_time);
fn threads_that_switch_all_the_time(way: Way) {
    let scratch = built(&["ping_pong"]);
    // The neighbour's turns between the target's are as short as the target's own.
    let mut neighbour = std::process::Command::new("taskset");
    neighbour.args(["-c", "0"]).arg(scratch.path("ping_pong")).args(["1500", "3000"]);
    let mut neighbour = neighbour.spawn().unwrap();
    let work = "./account all taskset -c 0 ./ping_pong 1500 3000";
    let folded = record(&scratch, way, "", work, Reader::Prompt);
    assert!(neighbour.wait().unwrap().success());
    assert_total(&folded, cpu_ns(&scratch, "all"));
    assert_near("pong", folded.share("^pong;"), 0.5, 2.0 * POINTS);
}

in_each_way!(lost_samples);
fn lost_samples(way: Way) {
    let scratch = built(&["shares"]);
    let flags = "--call-graph dwarf -F 4999 -m 256K --queue-size 1M";
    let folded = record(&scratch, way, flags, "./account all ./shares 800", Reader::Stalled);
    assert_total(&folded, cpu_ns(&scratch, "all"));
    assert!(folded.share(r"\[lost\]") > 0.3, "{folded:?}");
    assert!(folded.share("not sampled") < POINTS + STOLEN_SHARE.get(), "{folded:?}");
}

#[test]
fn a_thread_that_never_leaves_the_kernel_is_seen_when_attached_to() {
    let scratch = built(&[]);
    let script = "dd if=/dev/urandom of=/dev/null bs=64M & trap 'kill $!' EXIT
        until [ $(</proc/$!/comm) = dd ]; do :; done
        pcollect -p $! -- sh -c \"cat /proc/$!/schedstat; sleep 1; cat /proc/$!/schedstat\" 2>ran | psym | pfold --weight period";
    let folded = scratch.folded(&scratch.as_nobody(script));
    let ran = String::from_utf8(scratch.read("ran")).unwrap();
    let ran: Vec<f64> =
        ran.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    assert_total(&folded, ran[1] - ran[0]);
    folded.assert_share(r"^dd;\[kernel, not sampled\]$", 0.95);
}
