//! Streams of format version 1, and commands with what they print, which every release must pass.
//! Add to tests/golden; never change what is there, unless it is a wrong result.

use std::fs;

use crate::support::{Scratch, project};

#[test]
fn the_golden_commands_print_what_they_always_have() {
    let transcript = fs::read_to_string(project().join("tests/golden/commands.txt")).unwrap();
    let scratch = Scratch::new();
    scratch.ok("cp $PROJECT/tests/golden/* .");
    let entries: Vec<_> = transcript.split("\n$ ").skip(1).collect();
    assert!(entries.len() > 20);
    for entry in entries {
        let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
        assert_eq!(scratch.ok(command).trim_end(), expected.trim_end(), "`{command}`");
    }
}
