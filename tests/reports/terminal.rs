//! A shell on a real pty, in a tmux server of the test's own.

use std::time::{Duration, Instant};

use crate::support::Scratch;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Terminal<'a>(&'a Scratch);

impl<'a> Terminal<'a> {
    pub(crate) fn open(scratch: &'a Scratch, (columns, rows): (u32, u32)) -> Self {
        let terminal = Self(scratch);
        terminal.tmux(&format!(
            "-f /dev/null new -d -x {columns} -y {rows} env PS1='ready$ ' bash --norc"
        ));
        terminal.wait_for("ready$");
        terminal
    }

    pub(crate) fn tmux(&self, arguments: &str) -> String {
        self.0.ok(&format!("tmux -u -S tmux.socket {arguments}"))
    }

    /// Types a command line, which must have no `'`.
    pub(crate) fn run(&self, command: &str) {
        self.press(&format!("'{command}' Enter"));
    }

    /// Presses keys, as tmux names them.
    pub(crate) fn press(&self, keys: &str) {
        self.tmux(&format!("send {keys}"));
    }

    /// The screen, once `holds` is true of it.
    #[track_caller]
    pub(crate) fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if holds(&screen) {
                return screen;
            }
            assert!(began.elapsed() < PATIENCE, "the screen stays at:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.run("tmux -S tmux.socket kill-server");
    }
}
