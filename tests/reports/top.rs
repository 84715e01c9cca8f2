//! The browser, on a real pty.

use perfpipe_formats::EventKind;

use crate::made_up::{Stream, clock, hit, traced};
use crate::support::Scratch;
use crate::terminal::Terminal;

const LONG: &str = "a_function_with_a_name_too_long_for_a_narrow_window";

fn two_events() -> Scratch {
    let scratch = Scratch::new();
    let mut stream = Stream::new([clock(1000), traced("faults", EventKind::Counter, &[])]);
    stream.burn(50, "main;parse;lex").burn(30, "main;lib_read;sys_read").burn(20, LONG);
    stream.add(1, ("app", 1), "main;touch", hit(1, 0, &[]));
    stream.save(&scratch, "profile");
    scratch
}

/// The line under the titles.
fn first_row(screen: &str) -> &str {
    screen.lines().nth(3).unwrap_or_default()
}

#[test]
#[ignore = "needs tmux"]
fn keys_sort_search_expand_and_switch_and_a_resize_refits() {
    let scratch = two_events();
    let terminal = Terminal::open(&scratch, (110, 20));
    terminal.run("preport top profile");
    let screen = terminal.wait_for("cpu-clock · complete · by self");
    assert!(first_row(&screen).contains("50.00%") && first_row(&screen).ends_with("[.] lex"));
    terminal.press("c Down Right");
    terminal.wait_for("   └─ ← [.] main");
    terminal.press("Home Left s");
    terminal.wait_until(|screen| first_row(screen).ends_with("[.] main"));
    terminal.press("Enter");
    terminal
        .wait_until(|screen| screen.contains("├─ [.] parse") && screen.contains("[k] sys_read"));
    terminal.press("K");
    terminal.wait_until(|screen| screen.contains("kernel hidden") && !screen.contains("sys_read"));
    terminal.press("/ L I B Enter");
    terminal
        .wait_until(|screen| first_row(screen).ends_with("lib_read") && !screen.contains("lex"));
    terminal.press("Escape");
    terminal.wait_for(LONG);
    terminal.tmux("resize-window -x 50 -y 12");
    terminal.wait_until(|screen| {
        screen.contains("a_func") && screen.contains("…") && screen.contains("q quit")
    });
    terminal.tmux("resize-window -x 2 -y 2");
    terminal.tmux("resize-window -x 110 -y 20");
    terminal.press("e");
    terminal.wait_until(|screen| screen.contains("faults · ") && screen.contains("[.] touch"));
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_restored_on_every_exit() {
    let scratch = two_events();
    let terminal = Terminal::open(&scratch, (80, 20));
    let script = "stty -g > before; sh -c 'echo $$ > pid; exec preport top profile'; status=$?
                  stty -g | cmp before && echo restored with $status";
    scratch.write("browse", script);
    for (exit, status) in [("q", 0), ("C-c", 0), ("TERM", 143), ("HUP", 129)] {
        terminal.run("clear; bash browse");
        terminal.wait_for("complete");
        assert_eq!(terminal.tmux("display -p '#{alternate_on}#{cursor_flag}'"), "10\n");
        match status {
            0 => terminal.press(exit),
            _ => drop(scratch.ok(&format!("kill -{exit} $(cat pid)"))),
        }
        terminal.wait_for(&format!("restored with {status}"));
        assert_eq!(terminal.tmux("display -p '#{alternate_on}#{cursor_flag}'"), "01\n");
    }
}

#[test]
#[ignore = "needs perf events and tmux"]
fn a_live_pipe_is_shown_paused_annotated_and_suspended() {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o shares");
    let terminal = Terminal::open(&scratch, (100, 30));
    terminal.run("pcollect -- ./shares 60000 | psym | preport top --refresh 100ms");
    terminal
        .wait_until(|screen| screen.contains(" · live") && first_row(screen).ends_with("large"));
    terminal.press("p");
    let paused = terminal.wait_for("paused");
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(terminal.wait_for("paused"), paused);
    terminal.press("p");
    terminal.wait_until(|screen| screen.lines().next() != paused.lines().next());
    terminal.press("/ l a r g e Enter a");
    terminal.wait_until(|screen| screen.contains("shares.c:4") && screen.contains("imul"));
    terminal.press("q C-z");
    terminal.wait_for("Stopped");
    terminal.run("fg; echo ended with $?");
    terminal.wait_for("matching large");
    terminal.press("q");
    terminal.wait_for("ended with 0");
}

#[test]
#[ignore = "needs tmux"]
fn the_browser_ends_with_its_terminal() {
    let scratch = two_events();
    let terminal = Terminal::open(&scratch, (80, 20));
    terminal.run("echo $$ > pid; exec preport top profile");
    terminal.wait_for("complete");
    drop(terminal);
    scratch.ok("for try in {1..600}; do
            grep -qs '^State:.[^Z]' /proc/$(cat pid)/status || exit 0
            sleep 0.1
        done
        kill -KILL $(cat pid); exit 1");
}
