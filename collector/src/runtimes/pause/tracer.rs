//! The thread that traces one process, and takes a sample at each stop.

use std::fs;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use perfpipe_formats::raw::Sample;
use rustc_hash::FxHashMap;

use super::reader::{ScriptReader, copy_stack};
use super::samples::SampleQueue;
use super::triggers::{PausedEvent, Triggers};
use crate::Clock;
use crate::runtimes::objects::Objects;
use crate::runtimes::registry::Registry;
use crate::sys::ptrace::{self, Halt, Tracee};
use crate::target::tasks::{self, Stat, Status};

/// A set-uid program gets no privileges if its process is traced, so a forked child is left alone
/// until it has used this much CPU time without calling `exec`.
const CPU_NS_BEFORE_EXEC: u64 = 3_000_000;
const LONGEST_NAP: Duration = Duration::from_millis(20);
/// How long a signal may be under way after its event is closed, or another tracer of ours leaving.
const MOMENT: Duration = Duration::from_millis(2);
/// A program's entry code pops a few words before it starts to push.
const ENTRY_SLACK: u64 = 32;

/// What all tracers of a recording share.
pub(super) struct Shared {
    pub(super) events: Vec<PausedEvent>,
    /// The registers of a sample, and the places of the stack and instruction pointers among them.
    pub(super) registers: (u64, [usize; 2]),
    /// In a process that has any of these threads, the others are not part of the target.
    pub(super) only_threads: Vec<u32>,
    pub(super) clock: Clock,
    pub(super) queue: SampleQueue,
    pub(super) notices: Mutex<Vec<String>>,
    pub(super) is_over: AtomicBool,
}

pub(super) struct Tracer {
    pub(super) pid: u32,
    pub(super) shared: Arc<Shared>,
    pub(super) registry: Registry,
    pub(super) objects: Objects,
}

/// How the tracing of one program has ended.
enum Outcome {
    /// The process has another program now, which may be an interpreter too.
    Exec,
    Done,
}

impl Tracer {
    pub(super) fn run(self, is_fork: bool) {
        let mut may_exec = is_fork;
        while self.is_worth_tracing(may_exec) {
            match self.seize().map_or(Outcome::Done, |threads| self.trace(threads)) {
                Outcome::Exec => may_exec = true,
                Outcome::Done => {
                    self.registry.entries().entry(self.pid).and_modify(|it| it.has_tracer = false);
                    return;
                }
            }
        }
    }

    /// Gives `false`, and gives up the process, if it runs no interpreter.
    fn is_worth_tracing(&self, may_exec: bool) -> bool {
        let (first_ns, mut nap) = (ptrace::cpu_ns(self.pid).unwrap_or(0), MOMENT / 2);
        loop {
            let used_ns = ptrace::cpu_ns(self.pid).map(|ns| ns.saturating_sub(first_ns));
            let mut entries = self.registry.entries();
            let Some(entry) = entries.get_mut(&self.pid) else { return false };
            if entry.interpreter.is_none() || used_ns.is_none() || self.shared.is_over.load(Relaxed)
            {
                entry.has_tracer = false;
                return false;
            }
            if !may_exec || used_ns >= Some(CPU_NS_BEFORE_EXEC) {
                return true;
            }
            drop(entries);
            sleep(nap);
            nap = (nap + nap / 4).min(LONGEST_NAP);
        }
    }

    /// A thread may start while the others are being seized, so they are listed until none is new.
    fn seize(&self) -> Option<FxHashMap<Tracee, Triggers>> {
        let (mut threads, mut seen, mut refusal) = (FxHashMap::default(), Vec::new(), None);
        let only = &self.shared.only_threads;
        loop {
            let mut listed = tasks::threads_of(self.pid);
            if listed.iter().any(|tid| only.contains(tid)) {
                listed.retain(|tid| only.contains(tid));
            }
            listed.retain(|tid| !seen.contains(tid));
            if listed.is_empty() {
                break;
            }
            for &tid in &listed {
                match Tracee(tid).seize() {
                    Ok(()) => drop(threads.insert(Tracee(tid), self.triggers(Tracee(tid)))),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) => refusal = Some(error),
                }
            }
            seen.extend(listed);
        }
        let is_alive = || Stat::of(self.pid).is_some_and(|stat| !stat.has_exited());
        if let Some(error) = refusal.filter(|_| threads.is_empty() && is_alive()) {
            let text =
                format!("--pause cannot stop process {}, {}", self.pid, self.obstacle(&error));
            self.shared.notices.lock().unwrap_or_else(PoisonError::into_inner).push(text);
        }
        Some(threads).filter(|threads| !threads.is_empty())
    }

    fn triggers(&self, tracee: Tracee) -> Triggers {
        Triggers::open(&self.shared.events, tracee)
    }

    fn obstacle(&self, error: &std::io::Error) -> String {
        let tracer =
            Status::of(self.pid).and_then(|it| it.value("TracerPid:")?.parse::<u32>().ok());
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let cause = match (tracer.filter(|&tracer| tracer != 0), scope.trim()) {
            (Some(tracer), _) => {
                format!("process {tracer} traces it already; detach that debugger")
            }
            (None, scope @ ("1" | "2")) => format!(
                "kernel.yama.ptrace_scope is {scope}; {}use sudo",
                if scope == "1" { "have pcollect start the program, or " } else { "" }
            ),
            (None, "3") => {
                "kernel.yama.ptrace_scope is 3; use sudo, which needs no pause".to_owned()
            }
            (None, _) => format!("ptrace fails ({error}); a container needs --cap-add SYS_PTRACE"),
        };
        format!("which shows only native frames: {cause}")
    }

    fn trace(&self, mut threads: FxHashMap<Tracee, Triggers>) -> Outcome {
        let mut reader = ScriptReader::new(self.pid, &self.objects);
        let main_top = Stat::of(self.pid).map_or(0, |stat| stat.stack_start + ENTRY_SLACK);
        while let Some((tracee, halt)) = ptrace::next_halt(true) {
            match halt {
                // The status is for the parent, which gets it when this thread ends.
                Halt::Exited if tracee.0 == self.pid => break,
                Halt::Exited => drop(threads.remove(&tracee)),
                Halt::Exec => {
                    drop(threads);
                    tracee.resume(halt);
                    return Outcome::Exec;
                }
                Halt::Sample(sender) => {
                    if let Some(triggers) = threads.get_mut(&tracee) {
                        self.sample(tracee, (triggers, sender), main_top, &mut reader);
                    }
                }
                // `clone` can also make a process, which has a tracer of its own.
                Halt::Other if !threads.contains_key(&tracee) => {
                    if tasks::process_of(tracee.0) != Some(self.pid) {
                        tracee.resume(Halt::Exec);
                        continue;
                    }
                    threads.insert(tracee, self.triggers(tracee));
                }
                Halt::Signal(_) | Halt::GroupStop | Halt::Other => {}
            }
            tracee.resume(halt);
            if self.shared.is_over.load(Relaxed) {
                drop(threads);
                self.take_last_signals();
                break;
            }
        }
        Outcome::Done
    }

    fn take_last_signals(&self) {
        let end = Instant::now() + MOMENT;
        while Instant::now() < end {
            match ptrace::next_halt(false) {
                Some((tracee, Halt::Exited)) if tracee.0 == self.pid => return,
                Some((tracee, halt)) => tracee.resume(halt),
                None => sleep(MOMENT / 8),
            }
        }
    }

    fn sample(
        &self,
        tracee: Tracee,
        (triggers, sender): (&mut Triggers, RawFd),
        main_top: u64,
        reader: &mut ScriptReader,
    ) {
        let Ok((registers, thread_pointer)) = tracee.registers() else { return };
        let due = triggers.due(sender, &registers);
        let (register_mask, places) = self.shared.registers;
        let [sp, ip] = places.map(|place| registers[place]);
        let (pid, tid) = (self.pid, tracee.0);
        let mut sample = Sample { pid, tid, ip, register_mask, registers, ..Sample::default() };
        // The C library puts a thread's descriptor above its stack.
        copy_stack(&mut sample, sp, [main_top, thread_pointer]);
        if let Some(interpreter) = self.registry.interpreter(pid) {
            reader.read(&mut sample, &interpreter, thread_pointer);
        }
        for (event, period) in due {
            self.shared.queue.push(Sample { event, period, ..sample.clone() }, self.shared.clock);
        }
    }
}
