//! The command that is run, from its fork to its exit status.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfpipe_formats::text::printable;
use rustix::fs::Access;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getegid, geteuid, getpgid, getpgrp,
    kill_process, waitid, waitpid,
};

use crate::Error;
use crate::sys::spawn::{self, ExecGate, OrphanNotifier};

/// A command to run. Its stdin, environment, limits and signal dispositions are those that this
/// process began with.
#[derive(Debug)]
pub struct Command {
    arguments: Vec<OsString>,
    output: CommandOutput,
}

/// Where a command's stdout goes.
#[derive(Debug)]
pub enum CommandOutput {
    /// To this process's stdout.
    Stdout,
    /// To this process's stderr.
    Stderr,
    /// To a file.
    File(File),
}

impl Command {
    /// The program, which is looked for in `PATH`, and its arguments; `None` if there are none.
    pub fn new(arguments: Vec<OsString>, output: CommandOutput) -> Option<Self> {
        (!arguments.is_empty()).then_some(Self { arguments, output })
    }

    /// Why the kernel will not let this user watch the program, and the cure.
    pub(super) fn hidden_from_user(&self) -> Option<String> {
        let name = Path::new(&self.arguments[0]);
        let folders = std::env::var_os("PATH").filter(|_| name.components().count() == 1);
        let folders = folders.unwrap_or_default();
        let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
        let path = paths.find(|path| path.is_file()).filter(|_| !geteuid().is_root())?;
        let file = path.metadata().ok()?;
        let is_privileged = file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw()
            || file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw()
            || rustix::fs::getxattr(&path, "security.capability", &mut [0u8; 64]).is_ok();
        let may = |access| rustix::fs::access(&path, access).is_ok();
        let (cause, cure) = if is_privileged {
            ("runs with privileges of its own", "use sudo")
        } else if may(Access::EXEC_OK) && !may(Access::READ_OK) {
            ("can be run but not read", "have its owner run `chmod +r` on it, or use sudo")
        } else {
            return None;
        };
        let program = printable(&path.to_string_lossy()).into_owned();
        Some(format!("{program} {cause}, so the kernel hides it from this user: {cure}"))
    }
}

/// One run of a command.
pub(super) struct Child {
    pid: Pid,
    program: String,
    gate: Option<ExecGate>,
    status: Option<u8>,
    _orphan_notifier: OrphanNotifier,
}

impl Child {
    /// Forks the command, and holds it back until [`Child::release`].
    pub(super) fn hold(command: &Command) -> io::Result<Self> {
        let arguments = command.arguments.iter().map(|argument| CString::new(argument.as_bytes()));
        let stdout = match &command.output {
            CommandOutput::Stdout => None,
            CommandOutput::Stderr => Some(rustix::stdio::stderr()),
            CommandOutput::File(file) => Some(file.as_fd()),
        };
        let (pid, gate) = spawn::hold(&arguments.collect::<Result<Vec<_>, _>>()?, stdout)?;
        let program = command.arguments[0].to_string_lossy();
        let program = printable(&program).into_owned();
        let message = format!("perfpipe was killed, and leaves {program} (pid {pid}) running\n");
        let _orphan_notifier = OrphanNotifier::new(pid, message.as_bytes())?;
        Ok(Self { pid, program, gate: Some(gate), status: None, _orphan_notifier })
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// The program's name without its folder.
    pub(super) fn name(&self) -> String {
        self.program.rsplit('/').next().unwrap_or_default().to_owned()
    }

    /// `timeout`, for one, leaves the group.
    pub(super) fn is_in_our_group(&self) -> bool {
        getpgid(Some(self.pid)) == Ok(getpgrp())
    }

    pub(super) fn release(&mut self) -> Result<(), Error> {
        let opened = self.gate.take().map_or(Ok(()), ExecGate::open);
        opened.map_err(|source| {
            self.reap(WaitOptions::empty());
            Error::Command { program: self.program.clone(), source }
        })
    }

    /// Its exit status, 128+N for signal N, once it has ended.
    pub(super) fn status(&mut self) -> Option<u8> {
        // Under --pause a wait also finds each of its stops, which are the tracer's to take.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        match waitid(WaitId::Pid(self.pid), peek) {
            Ok(Some(state)) if state.exited() || state.killed() || state.dumped() => {
                self.reap(WaitOptions::NOHANG)
            }
            Ok(_) | Err(_) => self.status,
        }
    }

    fn reap(&mut self, options: WaitOptions) -> Option<u8> {
        if self.status.is_none()
            && let Ok(Some((_, status))) = waitpid(Some(self.pid), options)
        {
            let by_signal = status.terminating_signal().map(|signal| 128 + signal);
            self.status = status.exit_status().or(by_signal).map(|status| status as u8);
        }
        self.status
    }

    /// What to tell the user if a signal has stopped it.
    pub(super) fn advice_if_stopped(&self) -> Option<String> {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let cure = match waitid(WaitId::Pid(self.pid), options).ok()??.stopping_signal()? {
            libc::SIGTTIN | libc::SIGTTOU => {
                "it wants the terminal, so run it in the foreground, or redirect its input".into()
            }
            _ => format!("`kill -CONT {}` resumes it", self.pid),
        };
        Some(format!("{self} is stopped, and is waited for; {cure}"))
    }

    /// Makes a command that was never released exit.
    pub(super) fn cancel(&mut self) {
        if self.gate.take().is_some() {
            self.reap(WaitOptions::empty());
        }
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            // A set-uid command may be out of reach; the caller sees that it goes on running.
            let _ = kill_process(self.pid, signal);
            let _ = kill_process(self.pid, Signal::CONT);
        }
    }
}

impl std::fmt::Display for Child {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (pid {})", self.program, self.pid)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.cancel();
    }
}
