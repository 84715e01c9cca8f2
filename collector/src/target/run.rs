//! Follows a target from its start to whatever ends the watch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::command::Child;
use super::placeholder::Placeholder;
use super::signals::{Interrupt, Listener, Wake};
use super::tasks::{Stat, Watched};
use super::{Command, Subject, Target, cgroup};
use crate::Error;

/// How often running tasks are checked for their end.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a command gets to end by itself before it is signalled or mentioned.
const GRACE: Duration = Duration::from_millis(250);
/// How long it gets to obey SIGTERM.
const LAST_GRACE: Duration = Duration::from_secs(2);
/// How long it may be stopped before that is mentioned.
const STOP_GRACE: Duration = Duration::from_secs(1);

type Say = Box<dyn FnOnce(&str) + Send>;

/// A target and its command, if it has one. While it exists, the first SIGINT, SIGTERM or SIGHUP
/// ends the watch, and a second SIGINT or SIGTERM ends the process.
pub struct Run {
    target: Target,
    command: Option<Command>,
    child: Option<Child>,
    watched: Vec<Watched>,
    /// Says which of the tasks that the user named do not run.
    absent: Option<String>,
    /// Stands in for the processes that a query has yet to find.
    placeholder: Option<Placeholder>,
    wakes: (Sender<Wake>, Receiver<Wake>),
    interrupt: Option<Interrupt>,
    /// When to look whether the command is stopped.
    stop_look: Option<Instant>,
    on_stopped: Option<Say>,
    _listener: Listener,
}

/// Why [`Run::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Deadline,
    /// The command has exited, or all of the tasks have.
    Ended,
    Interrupted,
    /// Another thread raised the [`Run::alarm`].
    Failed,
}

impl Run {
    /// Checks the target, takes over the signals, and raises the limit on open files.
    pub fn new(mut target: Target, command: Option<Command>) -> Result<Self, Error> {
        if target.is_command() && command.is_none() {
            let cure = "give a command (-- COMMAND), a process (-p PID), or -a for everything";
            return Err(Error::Refused(format!("there is nothing to watch: {cure}")));
        }
        target.check_cpus()?;
        let (mut watched, absent) = keep_running(&mut target);
        if let Some(absent) = absent.as_ref().filter(|_| watched.is_empty()) {
            return Err(Error::Refused(absent.clone()));
        }
        if target.children && target.query.is_empty() {
            watched
                .extend(target.processes().into_iter().filter_map(|pid| Watched::new(pid, true)));
        }
        let placeholder = (!target.query.is_empty()).then(Placeholder::new).transpose();
        let placeholder = placeholder.map_err(Error::during("start a thread"))?;
        let limit = getrlimit(Resource::Nofile);
        // If this fails and matters, opening the events says so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let wakes = crossbeam_channel::unbounded();
        let _listener = Listener::new(wakes.0.clone()).map_err(Error::during("handle signals"))?;
        Ok(Self {
            target,
            command,
            child: None,
            watched,
            absent,
            placeholder,
            wakes,
            interrupt: None,
            stop_look: None,
            on_stopped: None,
            _listener,
        })
    }

    /// Has `say` called, once, if a signal stops the command, which would be waited for without end.
    pub fn on_stopped_command(&mut self, say: impl FnOnce(&str) + Send + 'static) {
        self.on_stopped = Some(Box::new(say));
    }

    /// Ends the watch, as SIGTERM does, once stdin has ended.
    pub fn end_with_stdin(&self) -> Result<(), Error> {
        let wakes = self.wakes.0.clone();
        let wait = move || {
            // An input that cannot be read has ended too.
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            wakes.send(Wake::Interrupt(Interrupt { signal: Signal::TERM, from_terminal: false }))
        };
        std::thread::Builder::new().spawn(wait).map(drop).map_err(Error::during("start a thread"))
    }

    /// What is watched.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Forks the command, held back, and says what to open events for. It may be called again
    /// after [`Run::finish`], to repeat the command.
    pub(crate) fn prepare(&mut self) -> Result<Vec<Subject>, Error> {
        self.child = None;
        let child = self.command.as_ref().map(Child::hold).transpose();
        self.child = child.map_err(Error::during("fork the command"))?;
        Ok(if self.target.is_tasks() {
            self.task_subjects()
        } else if !self.target.cgroups.is_empty() {
            let folders = cgroup::open_all(&self.target.cgroups)?;
            folders.into_iter().map(|folder| Subject::Cgroup(Arc::new(folder))).collect()
        } else if self.target.is_cpu_wide() {
            vec![Subject::Everything]
        } else {
            self.child.iter().map(|child| Subject::Thread(child.pid())).collect()
        })
    }

    /// What to open events for now, if the target is tasks.
    pub(crate) fn task_subjects(&self) -> Vec<Subject> {
        self.placeholder().into_iter().chain(self.target.threads()).map(Subject::Thread).collect()
    }

    /// The thread among the subjects that is not the target's, and never runs.
    pub(crate) fn placeholder(&self) -> Option<u32> {
        self.placeholder.as_ref().map(|placeholder| placeholder.tid)
    }

    /// Forks the command, held back, for another process to attach to. Gives its pid.
    pub fn hold(&mut self) -> Result<u32, Error> {
        self.prepare()?;
        self.command_pid().ok_or_else(|| Error::Refused("there is no command".to_owned()))
    }

    /// Waits until the command or the tasks have ended, or a signal ends the watch.
    pub fn wait_for_end(&mut self) {
        self.wait(None);
    }

    /// Lets the command `exec`.
    pub fn start(&mut self) -> Result<(), Error> {
        self.child.as_mut().map_or(Ok(()), Child::release)
    }

    /// A function with which another thread ends a [`Run::wait`].
    pub(crate) fn alarm(&self) -> impl Fn() + Send + use<> {
        let wakes = self.wakes.0.clone();
        move || drop(wakes.send(Wake::Failure))
    }

    /// Waits for the end of the watch, but not past `deadline`.
    pub(crate) fn wait(&mut self, deadline: Option<Instant>) -> Stop {
        loop {
            if self.interrupt.is_some() {
                return Stop::Interrupted;
            }
            if self.tasks_ended() || self.command_status().is_some() {
                return Stop::Ended;
            }
            let check = (!self.watched.is_empty()).then(|| Instant::now() + CHECK_INTERVAL);
            match self.next_wake(deadline.into_iter().chain(check).min()) {
                Some(Wake::Failure) => return Stop::Failed,
                None if deadline.is_some_and(|end| Instant::now() >= end) => return Stop::Deadline,
                _ => {}
            }
        }
    }

    pub(crate) fn tasks_ended(&self) -> bool {
        !self.watched.is_empty() && !self.watched.iter().any(Watched::is_alive)
    }

    /// The command goes by its program's name, which it takes only when it is started.
    pub(crate) fn thread_name(&self, tid: u32) -> String {
        let command = self.child.as_ref().filter(|child| child.pid() == tid).map(Child::name);
        let by_the_kernel = || Some(String::from_utf8_lossy(&Stat::of(tid)?.name).into_owned());
        command.or_else(by_the_kernel).unwrap_or_default()
    }

    /// A warning if the kernel will stop watching the command as soon as it starts, if nothing
    /// matches the query, or if some of the tasks do not run.
    pub(crate) fn notice(&self) -> Option<String> {
        if let Some(absent) = &self.absent {
            return Some(format!("{absent}; watching the rest"));
        }
        if !self.target.query.is_empty() && self.target.processes().is_empty() {
            return Some(
                "there is no matching process to watch yet; any that starts will be".to_owned(),
            );
        }
        self.command.as_ref().filter(|_| self.target.is_command())?.hidden_from_user()
    }

    fn next_wake(&mut self, deadline: Option<Instant>) -> Option<Wake> {
        loop {
            let look = self.stop_look.filter(|look| deadline.is_none_or(|end| *look < end));
            let wake = match look.or(deadline) {
                Some(until) => self.wakes.1.recv_deadline(until).ok(),
                None => self.wakes.1.recv().ok(),
            };
            match wake {
                Some(Wake::Interrupt(interrupt)) => self.interrupt = Some(interrupt),
                Some(Wake::Child) => self.stop_look = Some(Instant::now() + STOP_GRACE),
                None if look.is_some() => {
                    self.tell_if_stopped();
                    continue;
                }
                Some(Wake::Failure) | None => {}
            }
            return wake;
        }
    }

    fn tell_if_stopped(&mut self) {
        self.stop_look = None;
        if let Some(advice) = self.child.as_ref().and_then(Child::advice_if_stopped)
            && let Some(say) = self.on_stopped.take()
        {
            say(&advice);
        }
    }

    /// The process of the command, if that is the target.
    pub(crate) fn command_pid(&self) -> Option<u32> {
        self.child.as_ref().filter(|_| self.target.is_command()).map(Child::pid)
    }

    /// The command's exit status, if it has ended.
    pub(crate) fn command_status(&mut self) -> Option<u8> {
        self.child.as_mut()?.status()
    }

    fn command_ends_within(&mut self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while self.command_status().is_none() && self.next_wake(Some(deadline)).is_some() {}
        self.command_status().is_some()
    }

    /// Waits for the command and gives its exit status, or 0 if there is none. A signal that was
    /// sent to this process alone is passed on to it.
    pub fn finish(&mut self, say: &dyn Fn(&str)) -> u8 {
        let Some(name) = self.child.as_ref().map(Child::to_string) else { return 0 };
        let (mut passed_on, mut announced) = (false, false);
        while !self.command_ends_within(GRACE) {
            let is_in_our_group = self.child.as_ref().is_some_and(Child::is_in_our_group);
            let unseen =
                self.interrupt.filter(|it| !(passed_on || it.from_terminal && is_in_our_group));
            if let (Some(interrupt), Some(child)) = (unseen, &mut self.child) {
                child.signal(interrupt.signal);
                passed_on = true;
            } else if !std::mem::replace(&mut announced, true) {
                say(&format!("waiting for {name} to end"));
            }
        }
        self.command_status().unwrap_or_default()
    }

    /// After a failure, ends the command so that it is not left behind, and says what became of it.
    pub fn abandon(&mut self, say: &dyn Fn(&str)) {
        let Some(child) = &mut self.child else { return };
        child.cancel();
        let name = child.to_string();
        if self.command_ends_within(GRACE) {
            return;
        }
        self.child.iter_mut().for_each(|child| child.signal(Signal::TERM));
        if self.command_ends_within(LAST_GRACE) {
            say(&format!("ended {name} with SIGTERM, since its profile has nowhere to go"));
        } else {
            say(&format!("{name} outlived SIGTERM, and is left running"));
        }
    }
}

/// Leaves in `target` the tasks that run, and gives them with a sentence about any others. A server
/// that replaces its workers can end one just after `pgrep` has listed it.
fn keep_running(target: &mut Target) -> (Vec<Watched>, Option<String>) {
    let (mut watched, mut absent) = (Vec::new(), Vec::new());
    for (ids, whole_process, noun) in
        [(&mut target.pids, true, "process"), (&mut target.tids, false, "thread")]
    {
        let is_absent =
            |id: &mut u32| Watched::new(*id, whole_process).map(|it| watched.push(it)).is_none();
        let ids: Vec<_> = ids.extract_if(.., is_absent).map(|id| id.to_string()).collect();
        absent.extend((!ids.is_empty()).then(|| format!("{noun} {}", ids.join(", "))));
    }
    let sentence = || format!("there is no running {}", absent.join(" or "));
    (watched, (!absent.is_empty()).then(sentence))
}
