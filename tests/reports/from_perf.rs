//! Runs every perfpipe command in the tables of docs/from-perf.md, in order.

use crate::support::{Scratch, alone, project};
use crate::terminal::Terminal;

/// The code in the second cell of each row.
fn commands() -> Vec<String> {
    let page = std::fs::read_to_string(project().join("docs/from-perf.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("| `perf "));
    let command = |row: &str| {
        let cell = row.split(" | ").nth(1).unwrap().trim_end_matches(" |");
        cell.strip_prefix('`').unwrap().strip_suffix('`').unwrap().replace(r"\|", "|")
    };
    rows.map(command).collect()
}

#[test]
#[ignore = "needs root, perf and tmux"]
fn every_example_runs() {
    let (scratch, commands) = (Scratch::new(), commands());
    assert!(commands.len() > 30, "{commands:?}");
    scratch.ok("sed 's/: 1000,/: 100,/' shares.c > app.c && $CC app.c -o app
        perf record -qo perf.data -e cpu-clock -g ./app");
    for command in commands {
        let script = match command.contains("$PID") {
            true => format!("./app 60000 > /dev/null & PID=$!; trap 'kill $PID' EXIT; {command}"),
            false => command.clone(),
        };
        let is_system_wide = command.contains(" -a") || command.contains(" -C");
        let script = if is_system_wide { alone(&script) } else { script };
        if command.contains("preport top") {
            scratch.write("example", script);
            let terminal = Terminal::open(&scratch, (100, 30));
            terminal.run("bash example; echo ended with $?");
            terminal.wait_for("[.] large");
            terminal.press("q");
            terminal.wait_for("ended with 0");
        } else {
            scratch.ok(&script);
        }
    }
}
