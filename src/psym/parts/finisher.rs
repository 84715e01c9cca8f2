//! Packs one finished part after another, and runs the command of `--on-rotate` for it, while the
//! recording goes on.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use super::packing::pack;
use crate::shell::Messages;

pub(super) struct Finisher {
    files: Sender<PathBuf>,
    thread: JoinHandle<()>,
}

impl Finisher {
    pub(super) fn new(command: Option<String>, messages: &Messages) -> std::io::Result<Self> {
        let ((files, queue), messages) = (channel::<PathBuf>(), messages.clone());
        let work = move || {
            for path in queue {
                // A part that cannot be packed, as on a full disk, is only larger.
                let _ = pack(&path);
                if let Some(Err(failure)) = command.as_ref().map(|command| run(command, &path)) {
                    let path = path.display();
                    messages.warn(format_args!("--on-rotate failed for {path}: {failure}"));
                }
            }
        };
        Ok(Self { files, thread: std::thread::Builder::new().name("finish".into()).spawn(work)? })
    }

    pub(super) fn add(&self, path: PathBuf) {
        // The thread ends only in `wait`.
        let _ = self.files.send(path);
    }

    /// Returns once every file has had its turn.
    pub(super) fn wait(self) {
        drop(self.files);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}

fn run(command: &str, path: &Path) -> Result<(), String> {
    let names_its_file = ["$1", "${1", "$@"].iter().any(|word| command.contains(word));
    let script = format!("{}{}", command.trim_end(), if names_its_file { "" } else { " \"$1\"" });
    // No command can take the path for a flag.
    let is_like_a_flag = path.as_os_str().as_encoded_bytes().starts_with(b"-");
    let path = Path::new(if is_like_a_flag { "." } else { "" }).join(path);
    let mut shell = Command::new("/bin/sh");
    // In a group of its own, it outlives the Ctrl-C that ends the recording.
    shell.args(["-c", &script, "sh"]).arg(path).process_group(0);
    match shell.stdin(Stdio::null()).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(status.to_string()),
        Err(error) => Err(error.to_string()),
    }
}
