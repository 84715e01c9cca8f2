//! Reads each process's command line, for `--args`.
//!
//! The kernel reports an `exec` without its arguments, so they are read from `/proc` as soon as the
//! record is seen. By then the pid may stand for another program. A reading is therefore believed
//! only once every ring has been drained past its end, and has shown neither another `exec` nor an
//! exit of that pid before then, nor any loss.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use perfpipe_binary::file_io::{self, Job};
use perfpipe_formats::raw::{Arguments, Record};
use rustc_hash::FxHashMap;

use super::file_time::SECOND;
use crate::Clock;
use crate::target::tasks::Stat;

/// A longer command line is cut. Spelt as text, it still fits the limit on names.
const MOST_BYTES: usize = 16 << 10;
/// The kernel reports an `exec` a moment before the new program has its arguments.
const RETRY: Duration = Duration::from_micros(50);
/// The longest wait for those arguments, and for the rings to be drained.
const PATIENCE: Duration = Duration::from_secs(1);

/// A command line, and the time by which it had been read.
type Reading = (String, u64);

pub(crate) struct ArgumentReader {
    clock: Clock,
    state: Mutex<State>,
    has_drained: Condvar,
}

#[derive(Default)]
struct State {
    /// Each recent `exec` with its reading, and each exit, by pid and time.
    changes: BTreeMap<(u32, u64), Option<Job<Reading>>>,
    /// The readings of the processes that ran already when they were attached to, and when each
    /// reading began.
    running: VecDeque<(u64, u32, Job<Reading>)>,
    /// For each CPU, the time before which all of its side band has been seen.
    horizons: FxHashMap<u32, u64>,
    /// A wait for the rings has timed out, and none has been drained since.
    is_stalled: bool,
    /// The latest time at which the side band may have lost a record.
    lost_ns: u64,
    tidied_ns: u64,
}

impl ArgumentReader {
    /// `None` if `/proc` is that of another pid namespace, and so shows other processes.
    pub(super) fn new(clock: Clock) -> Option<Self> {
        let is_ours = fs::read_link("/proc/self").ok()? == *std::process::id().to_string();
        is_ours.then(|| Self { clock, state: Mutex::default(), has_drained: Condvar::new() })
    }

    /// Starts to read the processes that `list` finds. The side band must be running.
    pub(crate) fn read_running(&self, list: impl FnOnce() -> Vec<u32>) {
        let began_ns = self.clock.now_ns();
        let start = |pid| (began_ns, pid, self.start(pid, Duration::ZERO));
        let jobs: Vec<_> = list().into_iter().map(start).collect();
        self.state().running.extend(jobs);
    }

    /// Takes a record as it leaves its ring. It waits for no file.
    pub(crate) fn see(&self, record: &Record) {
        let (key, job) = match record {
            Record::Comm(comm) if comm.exec => {
                ((comm.pid, comm.time_ns), Some(self.start(comm.pid, PATIENCE)))
            }
            Record::Exit(exit) if exit.pid == exit.tid => ((exit.pid, exit.time_ns), None),
            _ => return,
        };
        self.state().changes.insert(key, job);
    }

    /// Says that all of the side band of `cpu` from before `horizon_ns` has been seen.
    pub(crate) fn drained(&self, cpu: u32, horizon_ns: u64, may_have_lost: bool) {
        let mut state = self.state();
        state.horizons.insert(cpu, horizon_ns);
        state.is_stalled = false;
        if may_have_lost {
            state.lost_ns = self.clock.now_ns();
        }
        self.has_drained.notify_all();
    }

    /// The records that go before `record` and after it. Records must come in time order.
    pub(super) fn around(&self, record: &Record) -> (Vec<Record>, Option<Record>) {
        let time_ns = record.time_ns().unwrap_or(0);
        let due = || self.state().running.pop_front_if(|(began_ns, ..)| *began_ns <= time_ns);
        let before = std::iter::from_fn(due)
            .filter_map(|(began_ns, pid, job)| self.confirm(pid, began_ns, &job));
        let before = before.collect();
        let after = match record {
            Record::Comm(comm) if comm.exec => {
                let job = self.state().changes.remove(&(comm.pid, time_ns)).flatten();
                job.and_then(|job| self.confirm(comm.pid, time_ns, &job))
            }
            _ => None,
        };
        let mut state = self.state();
        if state.running.is_empty() && time_ns > state.tidied_ns + SECOND {
            state.tidied_ns = time_ns;
            state.changes.retain(|&(_, changed_ns), _| changed_ns + SECOND > time_ns);
        }
        (before, after)
    }

    /// The result of `job`, if it is the command line that `pid` had at `since_ns`.
    fn confirm(&self, pid: u32, since_ns: u64, job: &Job<Reading>) -> Option<Record> {
        let (text, read_ns) = job.wait().ok()??;
        let is_behind =
            |state: &State| state.horizons.values().min().is_none_or(|&it| it < read_ns);
        let must_wait = |state: &mut State| is_behind(state) && !state.is_stalled;
        let waited = self.has_drained.wait_timeout_while(self.state(), PATIENCE, must_wait);
        let (mut state, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_stalled |= timeout.timed_out();
        let mut changes = state.changes.range((pid, since_ns)..=(pid, read_ns.max(since_ns)));
        let is_sure = !is_behind(&state) && state.lost_ns < since_ns && changes.next().is_none();
        is_sure.then_some(Record::Arguments(Arguments { pid, text }))
    }

    /// Reading another process's memory can hang, as when it is paged out to a hung mount.
    fn start(&self, pid: u32, patience: Duration) -> Job<Reading> {
        let (path, clock) = (PathBuf::from(format!("/proc/{pid}/cmdline")), self.clock);
        file_io::start(&path.clone(), move |send| {
            if let Some(text) = File::open(path).ok().and_then(|file| read(file, pid, patience)) {
                let _ = send((text, clock.now_ns()));
            }
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One `read` takes the whole line, so that an exit cannot cut it short.
fn read(mut file: File, pid: u32, patience: Duration) -> Option<String> {
    let (began, mut bytes) = (Instant::now(), vec![0; MOST_BYTES + 1]);
    loop {
        let length = file.read(&mut bytes).ok()?;
        if length > 0 {
            let text = String::from_utf8_lossy(&bytes[..length.min(MOST_BYTES)]);
            let rest = if length > MOST_BYTES { "…" } else { "" };
            return Some(text.trim_end_matches('\0').replace('\0', " ") + rest);
        }
        if began.elapsed() >= patience || Stat::of(pid)?.has_exited() {
            return None;
        }
        std::thread::sleep(RETRY.max(began.elapsed() / 4));
    }
}
