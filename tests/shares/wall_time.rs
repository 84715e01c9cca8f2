//! Time off the CPU, against schedstat and the clock.

use crate::{Reader, Way, assert_near, built, in_each_way, json, record};

in_each_way!(starvation);
fn starvation(way: Way) {
    let scratch = built(&["starved"]);
    record(&scratch, way, "--off-cpu", "./starved >truth", Reader::Prompt);
    let victim = scratch.folded("pfold --weight period --comm victim named");
    let runnable = json(&scratch, "truth")["runnable"].as_f64().unwrap();
    assert_near("the victim's life in seconds", victim.total() as f64 / 1e9, 3.0, 0.2);
    if way.is_root {
        assert_near("runnable", victim.share(r"\[runnable\]$"), runnable, 0.03);
        assert!(victim.weight(r";usleep;.*\[runnable\]$") > 0, "{victim:?}");
        // A wait stays unsplit if the kernel has not reported its wake-up.
        assert!(victim.share(r"\[off-cpu\]") < 0.02, "{victim:?}");
    } else {
        assert!(victim.share(r"\[(runnable|off-cpu)\]$") > runnable, "{victim:?}");
        assert_eq!(victim.weight(r"\[blocked\]"), 0);
    }
}

in_each_way!(lost_waits);
fn lost_waits(way: Way) {
    let scratch = built(&["ping_pong"]);
    let flags = "--off-cpu --call-graph dwarf -F 4999 -m 256K --queue-size 1M";
    record(&scratch, way, flags, "./account all ./ping_pong 2000 1000", Reader::Stalled);
    let folded = scratch.folded("pfold --weight period --comm ping,pong named");
    let elapsed = json(&scratch, "all")["elapsed"].as_f64().unwrap();
    for thread in ["^ping;", "^pong;"] {
        assert_near(thread, folded.weight(thread) as f64 / elapsed, 1.0, 0.1);
    }
    assert!(folded.share(r"\[lost\]") > 0.1, "{folded:?}");
}

#[test]
fn a_thread_that_slept_before_the_recording_has_its_whole_stack() {
    let scratch = built(&[]);
    // Without optimisation, finding each caller takes the frame pointer.
    scratch
        .write("idle.c", "#include <unistd.h>\nvoid idle() { pause(); }\nint main() { idle(); }");
    let folded = scratch.folded(
        "cc idle.c -o idle; ./idle & trap 'kill $!' EXIT
         until grep -q '(idle) S' /proc/$!/stat; do :; done
         pcollect --off-cpu -p $! --duration 0.2 | psym | pfold",
    );
    folded.assert_share(r"^idle;_start;.*;main;idle;.*\[blocked\]$", 1.0);
}
