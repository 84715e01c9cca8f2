//! Runs `pcollect | psym`.
//!
//! Under sudo the command never passes through root: it is forked here and held back, the collector
//! attaches to it, and it starts once the stream does. So it keeps the user's environment, groups
//! and limits. The user cannot signal that collector, which ends with its stdin instead.

use std::fmt;
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use perfpipe_collector::target::{Command, Run, Target};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::stage::{Stage, quoted, wait};
use crate::args::words::Words;
use crate::shell::{Messages, Status};

pub(super) struct Recording {
    pub(super) collector: Stage,
    uses_sudo: bool,
    /// The command with its text, if it is run from here and not by the collector.
    command: Option<(Run, String)>,
}

/// How the collector is told to stop.
enum Stop {
    Signal(Pid),
    Stdin(Option<ChildStdin>),
    /// It has ended.
    Done,
}

impl Recording {
    /// `words` are for `pcollect`, and `args` is what they mean.
    pub(super) fn new(
        mut words: Words,
        args: &crate::pcollect::Args,
        uses_sudo: bool,
    ) -> anyhow::Result<Self> {
        let (mut collector, mut command) = (Stage::tool("pcollect")?, None);
        if uses_sudo {
            collector = collector.with_sudo().args(["--until-eof"]);
        }
        if uses_sudo && !args.target.command.is_empty() {
            ensure!(
                words.flags.iter().all(|flag| flag.id != "delay"),
                "--sudo cannot delay a command's recording: cut the start off later, with --time"
            );
            words.flags.retain(|flag| flag.id != "command_output");
            words.rest.clear();
            let own = Command::new(args.target.command.clone(), args.command_output(true)?);
            let mut run = Run::new(Target::default(), own)?;
            let pid = run.hold()?;
            if args.target.target()?.is_command() {
                collector = collector.args(["-p", &pid.to_string()]);
            }
            command = Some((run, quoted(&args.target.command)));
        }
        let flags = words.flags.iter().flat_map(|flag| &flag.words);
        Ok(Self { collector: collector.args(flags.chain(&words.rest)), uses_sudo, command })
    }

    /// Calls `prepare` and starts `psym` only once there is a stream, so that a run that cannot start
    /// touches no file. Gives the status, and whether there is a named stream to read.
    pub(super) fn run(
        mut self,
        psym: &Stage,
        prepare: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<(Status, bool)> {
        let stdin = if self.uses_sudo { Stdio::piped() } else { Stdio::inherit() };
        let mut collector = self.collector.spawn(stdin, Stdio::piped())?;
        let stream = collector.stdout.take().context("the collector has no output")?;
        let stop = Arc::new(Mutex::new(match collector.stdin.take() {
            Some(stdin) => Stop::Stdin(Some(stdin)),
            None => Stop::Signal(Pid::from_child(&collector)),
        }));
        let set = |next| *stop.lock().unwrap_or_else(PoisonError::into_inner) = next;
        pass_signals_on(Arc::clone(&stop)).context("cannot handle signals")?;
        if !has_bytes(&stream)? {
            let status = wait(&mut collector)?;
            let is_refused_by_sudo = self.uses_sudo && status == Status(1);
            return Ok((if is_refused_by_sudo { Status::OWN_FAILURE } else { status }, false));
        }
        if let Some((run, _)) = &mut self.command {
            run.start()?;
        }
        prepare()?;
        let mut psym = psym.spawn(stream.into(), Stdio::inherit())?;
        let own_status = self.command.as_mut().map(|(run, _)| {
            run.wait_for_end();
            set(Stop::Stdin(None));
            Status(run.finish(&|line| Messages::new("perfpipe", false).note(line)))
        });
        let (named, collected) = (wait(&mut psym)?, wait(&mut collector)?);
        set(Stop::Done);
        let named_status = if named == Status::SUCCESS { named } else { Status::OWN_FAILURE };
        let mut statuses = own_status.into_iter().chain([collected, named_status]);
        let status = statuses.find(|&status| status != Status::SUCCESS).unwrap_or(Status::SUCCESS);
        // With trouble, the stream is cut off, and what it has is still worth reading.
        Ok((status, [Status::SUCCESS, Status::TROUBLE].contains(&named)))
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.command.iter().try_for_each(|(_, text)| write!(f, "{text} & "))?;
        self.collector.fmt(f)
    }
}

/// Waits until the pipe has something to read, or is closed without.
fn has_bytes(stream: &ChildStdout) -> anyhow::Result<bool> {
    let mut fds = [PollFd::new(stream, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut fds, None)).context("cannot wait for the collector")?;
    Ok(fds[0].revents().contains(PollFlags::IN))
}

/// While the collector runs, a signal to this process stops the recording, and the files are still
/// written. A Ctrl-C has reached the collector already, and a second signal would abort it.
fn pass_signals_on(stop: Arc<Mutex<Stop>>) -> std::io::Result<()> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGINT, SIGTERM])?;
    let listen = move || {
        for info in signals.forever() {
            let signal = Signal::from_named_raw(info.si_signo).unwrap_or(Signal::TERM);
            match &mut *stop.lock().unwrap_or_else(PoisonError::into_inner) {
                Stop::Signal(_) if info.si_code == libc::SI_KERNEL => {}
                // It may have ended just now.
                Stop::Signal(pid) => _ = kill_process(*pid, signal),
                Stop::Stdin(stdin) => *stdin = None,
                Stop::Done => _ = signal_hook::low_level::emulate_default_handler(info.si_signo),
            }
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}
