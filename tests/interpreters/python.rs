//! CPython's frames: their names, their lines and their places.

use crate::support::{Scratch, project};
use crate::{PYTHON, assert_none, assert_sides, line_of, only, profile, sampled};

pub(crate) const SHAPES: &str =
    "shapes.py 0.08 method generator coroutine threads deep callback wide forked reuse";

/// Asserts that each of [`SHAPES`] has its stack in the stream `named`, and no other.
#[track_caller]
pub(crate) fn assert_shapes(scratch: &Scratch, has_class_names: bool) {
    let folded = sampled(scratch.folded("pfold named"));
    let frame = |name: &str| format!(r"[^;]*\b{name} \(shapes\.py\);");
    let from_root = |names: &str| {
        let frames: String = format!("{names} spin").split(' ').map(frame).collect();
        format!(r";_start;.*;<module> \(shapes\.py\);{}(;|$)", frames.trim_end_matches(';'))
    };
    let class = if has_class_names { r"Shape\." } else { "" };
    for (pattern, whole) in [
        (r"\barea .*;spin ", from_root(&format!("method {class}__init__ {class}area"))),
        (r"\bnumbers .*;spin ", from_root("generator relay numbers")),
        (r"\binner \(shapes.*;spin ", from_root("coroutine outer inner")),
        (r";down .*;spin ", from_root(&format!("deep{}", " down".repeat(1000)))),
        (r";forked .*;spin ", from_root("forked")),
        (
            r"\bfirst .*;spin ",
            r";start_thread;.*run \(threading\.py\);[^;]*first [^;]*;spin ".into(),
        ),
        (
            r"\bsecond .*;spin ",
            r";start_thread;.*run \(threading\.py\);[^;]*second [^;]*;spin ".into(),
        ),
        (
            r";callback .*;spin ",
            r";callback \(shapes\.py\);[^;]*<lambda> \(shapes\.py\);spin ".into(),
        ),
        (r";wide .*;spin ", r";wide [^;]*;<module> \(🐍\.py\);größe_λ \(🐍\.py\);spin ".into()),
        (
            r";f\d+ ",
            r";reuse [^;]*;(even [^;]*;f\d+[02468] \(file0|odd [^;]*;f\d+[13579] \(file1)".into(),
        ),
    ] {
        let part = only(&folded, pattern);
        assert!(part.total() >= 15, "{} samples match {pattern}: {folded:#?}", part.total());
        part.assert_share(&whole, 1.0);
    }
    assert!(folded.share(r"\[truncated\]|\[script\]") < 0.05, "{folded:#?}");
    let [calling, hot] =
        ["calling", "hot"].map(|it| line_of(scratch, "shapes.py", &format!("# the {it} line")));
    let lines = sampled(scratch.folded("pfold --lines --function spin --root area named"));
    lines.assert_share(&format!(r"area \(shapes\.py:{calling}\);spin \(shapes\.py:\d+\)"), 1.0);
    lines.assert_share(&format!(r";spin \(shapes\.py:{hot}\)"), 0.3);
}

/// Asserts that the layout of `python` is the one that its headers give.
#[track_caller]
pub(crate) fn assert_layout(scratch: &Scratch, python: &str) {
    let line = scratch.ok(&format!("{python} $PROJECT/scripts/python-layout"));
    let known =
        std::fs::read_to_string(project().join("collector/src/runtimes/python/layouts.txt"));
    assert!(line.starts_with("3.") && known.unwrap().contains(&line), "{line}");
}

#[test]
fn every_shape_has_its_stack() {
    let scratch = Scratch::new();
    scratch.ok(&format!("pcollect -- {PYTHON} {SHAPES} | psym > named"));
    assert_shapes(&scratch, true);
    assert_layout(&scratch, PYTHON);
}

#[test]
fn calls_that_take_turns_every_few_microseconds_are_never_mixed() {
    assert_sides(&profile(&Scratch::new(), &format!("-F 9999 -- {PYTHON} sides.py 1"), ""));
}

#[test]
fn c_functions_stand_between_their_python_caller_and_callee() {
    let folded = profile(&Scratch::new(), &format!("-- {PYTHON} through_c.py"), "");
    folded
        .assert_share(r";sort_all \(through_c\.py\);.*ffi_call.*;qsort.*;compare \(through_c", 0.6);
    assert_none(&folded, r"compare \(.*qsort|qsort.*sort_all");
}

#[test]
fn a_program_that_embeds_the_shared_library() {
    let scratch = Scratch::new();
    scratch.ok("$CC embedded.c -l:libpython3.11.so.1.0 -o host");
    let folded = profile(&scratch, "-- ./host shapes.py 0.2 method", "");
    folded.assert_share(r";main;host;Py_BytesMain;.*;Shape\.area \(shapes\.py\);spin ", 0.6);
}

#[test]
fn a_script_that_lives_for_50_ms() {
    let scratch = Scratch::new();
    scratch.write(
        "brief.py",
        "import time\ndef work():\n while time.process_time() < 0.05: pass\nwork()",
    );
    let command = format!("sh -c 'for _ in 1 2 3 4; do {PYTHON} -S brief.py; done'");
    let folded = profile(&scratch, &format!("-- {command}"), "");
    assert!(folded.weight(r";<module> \(brief\.py\);work \(brief\.py\)") >= 60, "{folded:#?}");
    assert_none(&folded, r"\[script\]");
}

#[test]
fn a_stack_past_the_limit_keeps_its_innermost_frames_and_is_counted() {
    let scratch = Scratch::new();
    scratch.ok(&format!("pcollect -F 199 -- {PYTHON} shapes.py 0.2 too_deep | psym > named"));
    let folded = scratch.folded("pfold --function spin --collapse-recursion named");
    folded.assert_share(r"^python3;\[truncated\];down \(shapes\.py\);spin ", 1.0);
    assert!(scratch.ok("preport summary named").contains("depth_limit"));
}

#[test]
fn a_corrupt_chain_costs_only_its_own_frames() {
    let scratch = Scratch::new();
    scratch
        .ok(&format!("pcollect -F 199 -- {PYTHON} shapes.py 0.15 corrupt method | psym > named"));
    let folded = scratch.folded("pfold --collapse-recursion named");
    assert!(folded.weight(r"^python3;\[truncated\];") >= 45, "{folded:#?}");
    assert!(folded.weight(r"^python3;_start;.*;Shape\.area ") >= 15, "{folded:#?}");
    assert_none(&folded, r"^python3;_start;.*try_spin .*;spin ");
    assert!(scratch.ok("preport summary named").contains("script_broken"));
    assert!(!String::from_utf8_lossy(&scratch.read("named")).contains("secret-value"));
}
