//! `preport waits`, `pfold --wakers`, and the default view of wall time.

use crate::support::{Scratch, alone};
use crate::{row, total_ns};

#[test]
fn a_lock_and_a_socket_have_their_waiters_and_wakers() {
    let scratch = Scratch::new();
    scratch
        .ok("$CC contended.c -pthread -o contended; pcollect --off-cpu ./contended | psym >named");
    let waits = scratch.json("preport waits --format json named");
    let lock = row(&waits, &[("function", "look_up"), ("reason", "lock")]);
    let [object, comm, function] = ["object", "waker_comm", "waker_function"].map(|key| &lock[key]);
    assert_eq!([object, comm, function], ["table_lock", "writer", "rebuild_index"], "{lock}");
    assert_eq!(lock["idle"], false);
    let socket = row(&waits, &[("function", "await_request"), ("reason", "network")]);
    assert_eq!([&socket["waker_comm"], &socket["waker_function"]], ["client", "send_request"]);

    // The longest wait is where the table says.
    let (at_ns, most_ns) = (lock["max_at_ns"].as_u64().unwrap(), lock["max_ns"].as_u64().unwrap());
    let window = format!("{at_ns}ns,{}ns", at_ns + most_ns);
    let longest = scratch.json(&format!("preport waits --format json --time {window} named"));
    assert_eq!(row(&longest, &[("object", "table_lock")])["total_ns"], most_ns);

    let objects = scratch.json("preport waits --by object --format json named");
    let object = row(&objects, &[("object", "table_lock")]);
    assert_eq!([&object["waiters"][0], &object["holders"][0]], ["look_up", "rebuild_index"]);

    let folded = scratch.folded("pfold --wakers --weight period --state blocked named");
    let woken =
        r";look_up;.*\[blocked\];\[woken by\];writer;_start;.*;rebuild_index;.*;try_to_wake_up$";
    assert!(folded.weight(woken) as f64 > 0.9 * folded.weight(";look_up;") as f64, "{folded:?}");
    let edited = scratch.folded("pfold --wakers --hide main named");
    assert!(edited.weight(r"\[woken by\].*;rebuild_index") > 0 && edited.weight(";main;") == 0);

    let converted = "pconvert --to jsonl named | pconvert --from jsonl | pfold --wakers";
    assert_eq!(scratch.ok(converted), scratch.ok("pfold --wakers named"));

    let report = scratch.json("preport --format json named");
    let look_up = row(&report, &[("function", "look_up")]);
    let ns = |key: &str| look_up[key].as_f64().unwrap();
    let reasons = [("function", "look_up"), ("reason", "cpu")];
    assert_eq!(ns("runnable_ns"), total_ns(&waits, &reasons));
    assert_eq!(ns("runnable_ns") + ns("blocked_ns"), total_ns(&waits, &reasons[..1]));
    assert_eq!(ns("running_ns") + ns("runnable_ns") + ns("blocked_ns"), ns("total_ns"));
}

#[test]
fn the_scheduler_s_view_names_the_sender_over_loopback() {
    let scratch = Scratch::new();
    scratch.ok("$CC contended.c -pthread -o contended; pcollect --sched ./contended | psym >named");
    let turns = scratch.json("preport sched --format json --comm server named");
    assert_eq!(row(&turns, &[("comm", "server")])["woken_by"], "client");
}

#[test]
fn a_timer_is_not_the_task_that_it_interrupts() {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o shares
        pcollect --off-cpu taskset -c 0 sh -c './shares 600 & sleep 0.3; kill $!' | psym >named");
    let waits = scratch.json("preport waits --format json --comm sleep named");
    let sleep = row(&waits, &[("reason", "sleep")]);
    assert_eq!((&sleep["waker_comm"], &sleep["idle"]), (&"[timer]".into(), &true.into()));
    let waits = scratch.json("preport waits --format json --comm sh named");
    assert_eq!(row(&waits, &[("reason", "child")])["waker_comm"], "sleep");
}

/// A shell called "outsider" wakes `cat`, which waits for it in the file `line`.
const OUTSIDER: &str = "mkfifo line; cp /bin/sh outsider
    ./outsider -c 'exec >line; sleep 0.3; echo; sleep 0.1' &";

#[test]
fn of_another_task_only_the_name_leaves_the_kernel() {
    let scratch = Scratch::new();
    scratch
        .ok(&format!("{OUTSIDER} echo $! >outsider.pid; pcollect --off-cpu -o raw cat line; wait"));
    let waits = scratch.json("psym raw | preport waits --format json");
    let pipe = row(&waits, &[("reason", "pipe"), ("object", "line")]);
    assert_eq!((&pipe["waker_comm"], pipe["waker_function"].is_null()), (&"outsider".into(), true));
    let pid = String::from_utf8(scratch.read("outsider.pid")).unwrap();
    let records = scratch.ok("python3 $PROJECT/scripts/decode raw");
    assert!(
        records.contains(r#""tid": "#) && !records.contains(&format!(r#"id": {},"#, pid.trim()))
    );
}

#[test]
fn a_task_outside_the_pid_namespace_keeps_its_name_too() {
    let scratch = Scratch::new();
    let record = alone("pcollect -a --off-cpu cat line | psym >named");
    scratch.ok(&format!("{OUTSIDER}\n{record}\nwait"));
    let waits = scratch.json("preport waits --format json --comm cat named");
    assert_eq!(
        row(&waits, &[("reason", "pipe"), ("object", "line")])["waker_comm"],
        "[another task]"
    );
}

#[test]
fn a_recording_that_lacks_waits_or_wakers_gets_the_command() {
    let scratch = Scratch::new();
    scratch.ok("pcollect true | psym >cpu");
    scratch.ok(&scratch.as_nobody("pcollect --off-cpu sleep 0.1 | psym >unprivileged"));
    for command in ["waits cpu", "path cpu", "path unprivileged"] {
        let outcome = scratch.run(&format!("preport {command}"));
        assert!(
            outcome.status == 2 && outcome.stderr.contains("sudo pcollect --off-cpu"),
            "{outcome:?}"
        );
    }
    assert!(scratch.ok("preport waits unprivileged").contains("no wakers"));
}

#[test]
fn lost_wake_ups_are_uncertain_and_get_no_waker() {
    let scratch = Scratch::new();
    scratch.ok("$CC ping_pong.c -pthread -o ping_pong
        pcollect --off-cpu sh -c './ping_pong 200 1000; kill -STOP $PPID; ./ping_pong 1000 1000
            kill -CONT $PPID; ./ping_pong 200 1000' | psym >named");
    let waits = scratch.json("preport waits --format json --comm ping named");
    assert!(waits["uncertain_ns"].as_u64().unwrap() > 0, "{waits:#}");
    let wakers = scratch.folded("pfold --wakers --comm ping --function read named");
    assert_eq!(
        wakers.weight(r"pipe_read.*\[woken by\]"),
        wakers.weight(r"pipe_read.*\[woken by\];(pong|ping);")
    );
}
