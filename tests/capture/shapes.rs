//! Stacks of every shape reach their root with no flags.

use crate::support::Scratch;
use crate::{DEEP, assert_whole, profile, with_stacks};

const MAIN: &str = "^stacks;_start;.*;main;";
const THREAD: &str = "^stacks;[^;]*clone[^;]*;start_thread;worker;";
/// The frames from `raise` to the signal's trampoline.
const SIGNAL: &str = "raise_on;.*;handler;";

#[track_caller]
fn assert_steps(scratch: &Scratch, steps: &str, pattern: &str) {
    let folded = profile(scratch, &format!("-- ./stacks 60 {steps} spin"));
    assert_whole(&folded, "spin", &format!(r"{pattern}spin\b"));
}

#[test]
fn five_thousand_frames() {
    let scratch = Scratch::new();
    scratch.ok("$CC deep.c -o w");
    let whole = format!(";main;{}spin", "descend;".repeat(5000));
    let folded = profile(&scratch, "-- ./w 5000");
    let matching = folded.0.iter().filter(|(stack, _)| stack.contains(&whole));
    assert!(matching.map(|(_, weight)| weight).sum::<u64>() * 100 >= folded.total() * 95);
}

#[test]
fn untouched_pages() {
    let scratch = Scratch::new();
    scratch.ok("$CC untouched.c -o w");
    profile(&scratch, "-- ./w").assert_share(r";_start;.*;main;roomy;spin\b", 0.95);
}

#[test]
fn large_frames_and_holes_on_the_main_thread_and_on_others() {
    let scratch = with_stacks("$CC");
    let frames = format!("large;roomy;{DEEP}roomy;");
    assert_steps(&scratch, "large roomy deep roomy", &format!("{MAIN}{frames}"));
    assert_steps(&scratch, "thread large roomy deep roomy", &format!("{THREAD}{frames}"));
    assert_steps(&scratch, "thread large child large", &format!("{THREAD}large;child;large;"));
}

#[test]
fn alternate_signal_stacks_in_both_word_sizes() {
    for compiler in ["$CC", "$CC -m32"] {
        let scratch = with_stacks(compiler);
        for kind in ["alternate", "embedded"] {
            let frames = format!("large;{kind};{SIGNAL}{DEEP}");
            assert_steps(&scratch, &format!("large {kind} deep"), &format!("{MAIN}{frames}"));
            let steps = format!("thread large {kind} deep");
            assert_steps(&scratch, &steps, &format!("^stacks;[^\\[]*;worker;{frames}"));
        }
    }
}

#[test]
fn a_disarmed_signal_stack() {
    let scratch = with_stacks("$CC");
    let frames = format!("large;disarmed;{SIGNAL}roomy;");
    assert_steps(&scratch, "large disarmed roomy", &format!("{MAIN}{frames}"));
    assert_steps(&scratch, "thread large disarmed roomy", &format!("{THREAD}{frames}"));
}

#[test]
fn musl() {
    let scratch = with_stacks("musl-gcc -O2 -g -static");
    assert_steps(&scratch, "large deep", &format!(";main;large;{DEEP}"));
    assert_steps(&scratch, "thread large deep", &format!(";worker;large;{DEEP}"));
}

#[test]
fn a_coroutine() {
    let steps = "coroutine large large large";
    assert_steps(&with_stacks("$CC"), steps, ";resumed;large;large;large;");
}

#[test]
fn a_deep_goroutine() {
    let scratch = Scratch::new();
    scratch.ok("go build -o w goroutines.go");
    let pattern = r"^w;runtime\.goexit[^;]*;main\.main\.func1;(main\.descend;)+main\.spin\b";
    assert_whole(&profile(&scratch, "-- ./w"), "main.spin", pattern);
}

#[test]
fn the_size_limit_cuts_and_can_be_raised() {
    let scratch = with_stacks("$CC");
    let command = format!("-F 499 -- ./stacks 100 thread {}spin", "large ".repeat(12));
    assert_whole(
        &profile(&scratch, &command),
        "spin",
        r"^stacks;\[truncated\];(large;){8,9}spin\b",
    );
    let raised = profile(&scratch, &format!("--stack-size 8M {command}"));
    assert_whole(&raised, "spin", &format!(r"{THREAD}(large;){{12}}spin\b"));
}

#[test]
fn rustc_reaches_its_roots() {
    let scratch = Scratch::new();
    let rustc = "$(rustup which rustc) -O -g array.rs -o w";
    let record = format!("pcollect -F 1999 -- bash -c 'for _ in 1 2 3; do {rustc}; done'");
    let summary =
        scratch.json(&format!("{record} | psym --no-inline | preport summary --format json"));
    let count = |key: &str| summary[key].as_u64().unwrap();
    assert!(count("samples") > 300 && count("truncated") * 200 <= count("samples"), "{summary:#}");
}
