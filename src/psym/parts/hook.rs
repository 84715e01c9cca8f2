//! Runs the command of `--on-rotate` for one file after another, while the recording goes on.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use crate::shell::Messages;

pub(super) struct Hook {
    files: Sender<PathBuf>,
    thread: JoinHandle<()>,
}

impl Hook {
    pub(super) fn new(command: &str, messages: &Messages) -> std::io::Result<Self> {
        let names_its_file = ["$1", "${1", "$@"].iter().any(|word| command.contains(word));
        let script =
            format!("{}{}", command.trim_end(), if names_its_file { "" } else { " \"$1\"" });
        let ((files, queue), messages) = (channel::<PathBuf>(), messages.clone());
        let work = move || {
            for path in queue {
                let mut shell = Command::new("/bin/sh");
                // In a group of its own, it outlives the Ctrl-C that ends the recording.
                shell.args(["-c", &script, "sh"]).arg(&path).process_group(0);
                let failure = match shell.stdin(Stdio::null()).stdout(std::io::stderr()).status() {
                    Ok(status) if status.success() => continue,
                    Ok(status) => status.to_string(),
                    Err(error) => error.to_string(),
                };
                messages.warn(format_args!("--on-rotate failed for {}: {failure}", path.display()));
            }
        };
        Ok(Self {
            files,
            thread: std::thread::Builder::new().name("on-rotate".into()).spawn(work)?,
        })
    }

    /// No command can take the path for a flag.
    pub(super) fn run(&self, path: &Path) {
        let is_like_a_flag = path.as_os_str().as_encoded_bytes().starts_with(b"-");
        // The thread ends only in `finish`.
        let _ = self.files.send(Path::new(if is_like_a_flag { "." } else { "" }).join(path));
    }

    /// Waits until the command has had every file.
    pub(super) fn finish(self) {
        drop(self.files);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}
