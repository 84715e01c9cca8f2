//! A shell on a real pty, in a tmux server of the test's own.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::support::Scratch;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Terminal<'a> {
    scratch: &'a Scratch,
    /// No two share one: a server that was told to end still accepts a client, and then drops it.
    socket: String,
}

impl<'a> Terminal<'a> {
    pub(crate) fn open(scratch: &'a Scratch, (columns, rows): (u32, u32)) -> Self {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let socket = format!("tmux-{}.socket", OPENED.fetch_add(1, Ordering::Relaxed));
        let terminal = Self { scratch, socket };
        terminal.tmux(&format!(
            "-f /dev/null new -d -x {columns} -y {rows} env PS1='ready$ ' bash --norc"
        ));
        terminal.wait_for("ready$");
        terminal
    }

    pub(crate) fn tmux(&self, arguments: &str) -> String {
        self.scratch.ok(&format!("tmux -u -S {} {arguments}", self.socket))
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
        self.scratch.run(&format!("tmux -S {} kill-server", self.socket));
    }
}
