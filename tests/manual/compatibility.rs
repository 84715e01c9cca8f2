//! Streams of format version 1, and commands with what they print, which every release must pass.
//! Add to tests/golden; never change what is there, unless it is a wrong result.

use std::fs;

use crate::support::{Scratch, project};

/// Runs the commands that use jq or record, or else all the others.
fn check_commands(that_need_more: bool) {
    let transcript = fs::read_to_string(project().join("tests/golden/commands.txt")).unwrap();
    let scratch = Scratch::new();
    scratch.ok("cp $PROJECT/tests/golden/* .");
    let needs_more =
        |command: &str| command.split(' ').any(|word| ["jq", "pcollect", "pstat"].contains(&word));
    let entries =
        transcript.split("\n$ ").skip(1).map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
    let entries: Vec<_> =
        entries.filter(|(command, _)| needs_more(command) == that_need_more).collect();
    assert!(entries.len() > 10);
    for (command, expected) in entries {
        assert_eq!(scratch.ok(command).trim_end(), expected.trim_end(), "`{command}`");
    }
}

#[test]
fn the_golden_commands_print_what_they_always_have() {
    check_commands(false);
}

#[test]
#[ignore = "needs perf events and jq"]
fn the_golden_commands_that_record_or_use_jq_do_too() {
    check_commands(true);
}
