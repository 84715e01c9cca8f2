//! Real programs, built by others without frame pointers.

use crate::support::Scratch;

/// Asserts that at least `least` of the stacks of `command` reach their root.
#[track_caller]
fn assert_roots(prepare: &str, command: &str, root: &str, least: f64) {
    let scratch = Scratch::new();
    scratch.ok(prepare);
    let record = format!("pcollect --command-output /dev/null -- {command}");
    crate::assert_whole(&scratch.folded(&format!("{record} | psym | pfold")), root, least);
}

#[test]
fn python() {
    assert_roots("true", "/usr/bin/python3 parse.py 15", ";Py_BytesMain", 0.95);
}

#[test]
fn xz() {
    let root = ";(__libc_start_main|start_thread);";
    assert_roots("head -c 2M /usr/bin/python3 > data", "xz -T2 --block-size=1M data", root, 0.95);
}

#[test]
fn gcc() {
    assert_roots("true", "g++ -O2 -c names.cpp throws.cpp", ";__libc_start_main;", 0.9);
}

#[test]
fn gofmt() {
    let command = "gofmt -l $(go env GOROOT)/src/net/";
    assert_roots("true", command, r"^gofmt;runtime\.[a-z]", 0.95);
}

#[test]
fn rustc() {
    let command = "$(rustc --print sysroot)/bin/rustc -C opt-level=1 --emit obj generics.rs";
    assert_roots("true", command, ";(__libc_start_main|start_thread);", 0.95);
}
