//! What `pfold` writes: frames, groups, weights and order.

use perfpipe_formats::named::{Mode, StackEnd, State};
use perfpipe_formats::{Event, Lost};

use crate::recording::{MS, Recording, START_NS, clock, event, off_cpu, wait};
use crate::support::Scratch;

#[test]
fn lines_are_merged_across_resets_and_sorted_by_their_bytes() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add(1, "app;b;c").add(2, "app;b::d").add(3, "app;b").add(1, "app;b 2;x");
    recording.writer.reset().unwrap();
    recording.add(4, "app;b").add(1, "app;[u8, 4]\x1b");
    let text = recording.saved().ok("pfold p > out && LC_ALL=C sort -c out && cat out");
    assert_eq!(text, "app;[u8: 4]\u{fffd} 1\napp;b 2;x 1\napp;b 7\napp;b::d 2\napp;b;c 1\n");
}

#[test]
fn what_has_no_code_gets_a_marker() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add_with(2, "app;f", |sample| sample.set_end(StackEnd::CopyFull)).add(1, "app;f");
    recording.add_with(3, "qemu", |sample| sample.set_mode(Mode::Guest));
    recording.add_with(4, "swapper;halt", |sample| sample.set_mode(Mode::Idle));
    recording.writer.lost(&Lost { time_ns: START_NS, count: 5, ..Lost::default() }).unwrap();
    let scratch = recording.saved();
    let busy = "[lost] 5\napp;[truncated];f 2\napp;f 1\nqemu;[guest] 3\n";
    assert_eq!(scratch.ok("pfold p"), busy);
    assert_eq!(scratch.ok("pfold --idle p"), format!("{busy}swapper;halt 4\n"));
    let filtered = scratch.run("pfold --comm qemu p");
    assert_eq!(filtered.stdout, "qemu;[guest] 3\n");
    assert!(
        filtered.stderr.contains("3 of 10 samples (3 filtered, 4 idle), 5 lost"),
        "{filtered:?}"
    );
}

#[test]
fn frames_can_show_their_lines_and_kinds() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add(1, "app;main+sum;hot@[jit];read@[kernel]");
    let scratch = recording.saved();
    assert_eq!(scratch.ok("pfold --annotate p"), "app;main;sum_[i];hot_[j];read_[k] 1\n");
    assert!(scratch.ok("pfold --lines p").starts_with("app;main (app.c:4);sum (app.c:3);"));
}

#[test]
fn groups_become_outermost_frames_and_ids_keep_hosts_apart() {
    let scratch = Scratch::new();
    for (host, rank) in [("alpha", "0"), ("beta", "1")] {
        let mut recording = Recording::on(host, rank, &[clock(1000)]);
        recording.add(1, "worker;f");
        recording.save(&scratch, host);
    }
    for (arguments, expected) in [
        ("thread alpha beta", "worker;f 2\n"),
        ("none alpha beta", "f 2\n"),
        ("process,cpu alpha beta", "app;cpu0;f 2\n"),
        ("tid alpha", "worker-10/13;f 1\n"),
        ("pid alpha beta", "alpha;app-10;f 1\nbeta;app-10;f 1\n"),
        ("label:rank,host <(cat beta alpha)", "rank=0;alpha;f 1\nrank=1;beta;f 1\n"),
    ] {
        assert_eq!(scratch.ok(&format!("pfold --group-by {arguments}")), expected);
    }
}

#[test]
fn a_second_weighs_the_same_at_any_rate_and_on_any_clock() {
    let scratch = Scratch::new();
    let cycles = event("cycles", Event::CYCLES, 500);
    for (name, event) in [("slow", clock(100)), ("fast", clock(1000)), ("cycles", cycles)] {
        let mut recording = Recording::new(std::slice::from_ref(&event));
        let scale = if event.unit == Event::CYCLES { 3 } else { 1 };
        recording.add_with(event.frequency, name, |sample| {
            sample.time_ns = START_NS + (sample.time_ns - START_NS) / MS * sample.period;
            sample.period *= scale;
        });
        recording.save(&scratch, name);
    }
    assert_eq!(scratch.ok("pfold slow fast"), "fast 550\nslow 550\n");
    assert_eq!(scratch.ok("pfold --weight period slow fast"), "fast 1000000000\nslow 1000000000\n");
    for files in ["slow cycles", "cycles slow"] {
        assert_eq!(scratch.ok(&format!("pfold {files}")), "cycles 300\nslow 300\n");
    }
}

#[test]
fn waits_weigh_what_the_same_time_on_a_cpu_would() {
    for main in [clock(1000), event("cycles", Event::CYCLES, 1000)] {
        let mut recording = Recording::new(&[main.clone(), off_cpu()]);
        let scale = if main.unit == Event::CYCLES { 3 } else { 1 };
        recording.add_with(1, "app;nap", wait(State::Blocked, 60 * MS));
        recording.add_with(20, "app;work", |sample| sample.period *= scale);
        recording.add_with(1, "app", wait(State::Runnable, 10));
        let scratch = recording.saved();
        assert_eq!(scratch.ok("pfold p"), "app;[runnable] 1\napp;nap;[blocked] 60\napp;work 20\n");
        assert_eq!(scratch.ok("pfold --state blocked p"), "app;nap;[blocked] 60\n");
        assert_eq!(scratch.folded("pfold -e off-cpu --weight period p").total(), 60 * MS + 10);
        assert_eq!(scratch.ok(&format!("pfold -e {} p", main.name)), "app;work 20\n");
        assert_eq!(scratch.ok("pfold --time 45ms,1s p"), "app;nap;[blocked] 15\n");
    }
}

#[test]
fn of_several_events_the_folded_one_is_said() {
    let mut recording = Recording::new(&[clock(1000), event("page-faults:u", Event::EVENTS, 0)]);
    recording.add(2, "app;f").add_with(3, "app;g", |sample| (sample.event, sample.period) = (1, 1));
    let scratch = recording.saved();
    let outcome = scratch.run("pfold p");
    assert_eq!(outcome.stdout, "app;f 2\n");
    assert_eq!(outcome.stderr, "pfold: folded cpu-clock; -e chooses page-faults:u\n");
    assert_eq!(scratch.ok("pfold -e page-faults p"), "app;g 3\n");
    assert_eq!(scratch.ok("pfold -e '*' p"), "cpu-clock;app;f 2\npage-faults:u;app;g 3\n");
}

#[test]
fn the_cycles_of_both_kinds_of_core_add_up() {
    for pmus in [
        ["cpu_atom", "cpu_core"],
        ["armv8_cortex_a53", "armv9_cortex_x2"],
        ["apple_icestorm_pmu", "apple_firestorm_pmu"],
    ] {
        let events = pmus.map(|pmu| event(&format!("{pmu}/cycles/"), Event::CYCLES, 1000));
        let mut recording = Recording::new(&events);
        recording.add(2, "app;f").add_with(3, "app;f", |sample| sample.event = 1);
        assert_eq!(recording.saved().ok("pfold p"), "app;f 5\n");
    }
}

#[test]
fn time_order_merges_only_neighbours_and_puts_a_wait_at_its_start() {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    recording.add(2, "app;z").add(1, "app;a").add(3, "app;z");
    recording.add_with(1, "io", |sample| {
        wait(State::Blocked, 4 * MS)(sample);
        sample.time_ns = START_NS - 1;
    });
    let text = recording.saved().ok("pfold --time-order p");
    assert_eq!(text, "io;[blocked] 4\napp;z 2\napp;a 1\napp;z 3\n");
}

#[test]
fn a_stack_of_60000_frames_needs_no_deep_recursion() {
    let mut recording = Recording::new(&[clock(1000)]);
    let stack = format!("app{}", ";f".repeat(60_000));
    recording.add(1, &stack);
    let scratch = recording.saved();
    assert!(scratch.ok("ulimit -s 512; pfold --function f p") == format!("{stack} 1\n"));
    scratch.ok("ulimit -s 512; for to in pprof firefox speedscope; do pconvert --to $to p > out || exit; done");
    assert!(
        scratch.ok("pconvert --to jsonl p | pconvert --from jsonl | pfold")
            == format!("{stack} 1\n")
    );
}

#[cfg(feature = "flamegraph")]
#[test]
fn a_cut_is_passed_on_to_the_picture() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add(2, "app;f");
    let scratch = recording.saved();
    for script in ["head -c -2 p | pfold", "pfold p /dev/null"] {
        let outcome = scratch.run(script);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, "[cut off] 0\napp;f 2\n"));
    }
    let outcome = scratch.run("head -c -2 p | pfold > cut; flamegraph cut");
    assert_eq!(outcome.status, 2);
    assert!(outcome.stdout.contains(">Incomplete: ") && outcome.stdout.contains("f (2 samples"));
    assert_eq!(scratch.run("pconvert --from folded cut > back; pfold back").status, 2);
}

#[cfg(feature = "flamegraph")]
#[test]
fn the_wrong_kind_of_input_names_the_missing_stage_and_a_closed_pipe_is_quiet() {
    let mut recording = Recording::new(&[clock(1000)]);
    for index in 0..3000 {
        recording.add(1, &format!("app;{index:0200}"));
    }
    let scratch = recording.saved();
    for (script, cure) in [
        ("flamegraph p", "through pfold"),
        ("echo 'a 1' | pfold", "--from folded"),
        ("printf PERFILE2.... | flamegraph", "psym | pfold"),
        ("pconvert --from jsonl p", "leave out --from"),
    ] {
        let outcome = scratch.run(script);
        assert!(outcome.status == 2 && outcome.stderr.contains(cure), "{outcome:?}");
    }
    for tool in
        ["pfold p", "pfold p | flamegraph", "pconvert --to jsonl p", "pconvert --to speedscope p"]
    {
        let outcome = scratch.run(&format!("{tool} | head -c 1"));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{tool}");
    }
}
