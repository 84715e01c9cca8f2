//! The threads that run jobs. There are more whenever all seem to be stuck.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{getpriority_process, setpriority_process};

use crate::lock;

/// Up to this many threads start as soon as a job would have to wait.
const EAGER_THREADS: usize = 3;
const MOST_THREADS: usize = 256;
/// When no job has started for this long, the queue needs another thread.
const STALL: Duration = Duration::from_millis(5);
/// How long a thread beyond the eager ones stays without work.
const IDLE: Duration = Duration::from_secs(5);

type Work = Box<dyn FnOnce() + Send>;

struct Pool {
    /// Each job, with the niceness of the thread that wants it.
    queue: VecDeque<(Work, i32)>,
    threads: usize,
    idle: usize,
    last_start: Option<Instant>,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { queue: VecDeque::new(), threads: 0, idle: 0, last_start: None });
static HAS_WORK: Condvar = Condvar::new();

pub(super) fn submit(work: Work) {
    let niceness = own_niceness();
    lock(&POOL).queue.push_back((work, niceness));
    HAS_WORK.notify_one();
    grow();
}

/// Starts a thread if the queue needs one. Gives `false` if it does and none can be had.
pub(super) fn grow() -> bool {
    let mut pool = lock(&POOL);
    let is_stalled = pool.last_start.is_none_or(|time| time.elapsed() > STALL);
    if pool.queue.len() <= pool.idle || pool.threads >= EAGER_THREADS && !is_stalled {
        return true;
    }
    let spawn = || std::thread::Builder::new().name("file-io".into()).spawn(serve).is_ok();
    if pool.threads == MOST_THREADS || !spawn() {
        return pool.idle > 0 || !is_stalled;
    }
    pool.threads += 1;
    pool.idle += 1;
    pool.last_start = Some(Instant::now());
    true
}

fn serve() {
    let mut niceness = own_niceness();
    let mut pool = lock(&POOL);
    loop {
        let waited = HAS_WORK.wait_timeout_while(pool, IDLE, |pool| pool.queue.is_empty());
        pool = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some((work, wanted)) = pool.queue.pop_front() else {
            if pool.threads <= EAGER_THREADS {
                continue;
            }
            pool.threads -= 1;
            pool.idle -= 1;
            return;
        };
        pool.idle -= 1;
        pool.last_start = Some(Instant::now());
        drop(pool);
        // A job for an urgent thread, such as one that races a process's exit, is as urgent.
        if wanted < niceness && setpriority_process(None, wanted).is_ok() {
            niceness = wanted;
        }
        work();
        pool = lock(&POOL);
        pool.idle += 1;
    }
}

/// On Linux, each thread has its own.
fn own_niceness() -> i32 {
    getpriority_process(None).unwrap_or(0)
}
