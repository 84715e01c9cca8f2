//! One piece of file I/O, and the wait for its results.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;
use std::{fs, io, thread};

use super::mounts::remote_mount;
use super::{canary, pool};
use crate::lock;

/// How often a job is looked at, and how many looks in a row must find it asleep. Counting looks
/// leaves out any time for which the whole process was stopped.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const LOOKS: u32 = 150;

/// A job was given up.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("its file system does not answer")]
pub struct Hung;

impl From<Hung> for io::Error {
    fn from(hung: Hung) -> Self {
        Self::new(io::ErrorKind::TimedOut, hung)
    }
}

/// The `/proc` status file of the thread that runs a job, once it runs. It lives as long as the job.
type ThreadStatus = OnceLock<PathBuf>;

/// What a job that was given up, and has not returned, shows to be hung.
struct Hang {
    job: Weak<ThreadStatus>,
    folder: PathBuf,
    /// `folder` is a mount point, so that the folders below it hang too.
    is_mount: bool,
}

static HANGS: Mutex<Vec<Hang>> = Mutex::new(Vec::new());

fn is_hung(path: &Path) -> bool {
    let mut hangs = lock(&HANGS);
    hangs.retain(|hang| hang.job.strong_count() > 0);
    hangs.iter().any(|hang| match hang.is_mount {
        true => path.starts_with(&hang.folder),
        false => path.parent() == Some(&hang.folder),
    })
}

/// Work that has been started. Dropping it leaves the work to finish unheard.
pub struct Job<T> {
    path: PathBuf,
    /// `None` if the work was not started, since its mount is known to hang.
    results: Option<Receiver<thread::Result<T>>>,
    status: Weak<ThreadStatus>,
}

/// Starts `work` on the file at `path`, and never waits. `work` gets a function that passes on each
/// of its results, and fails once the job has been given up.
pub fn start<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&dyn Fn(T) -> Result<(), Hung>) + Send + 'static,
) -> Job<T> {
    thread_local! {
        static OWN_STATUS: PathBuf = fs::canonicalize("/proc/thread-self/status").unwrap_or_default();
    }
    let status = Arc::new(ThreadStatus::new());
    let mut job = Job { path: path.to_owned(), results: None, status: Arc::downgrade(&status) };
    if !is_hung(path) {
        let ((sender, results), path) = (sync_channel(2), path.to_owned());
        job.results = Some(results);
        pool::submit(Box::new(move || {
            status.get_or_init(|| OWN_STATUS.with(PathBuf::clone));
            canary::wait_for_answer(&path);
            let send = |result| sender.send(Ok(result)).map_err(|_| Hung);
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(&send))) {
                let _ = sender.send(Err(panic));
            }
        }));
    }
    job
}

/// Does `work` on the file at `path`, and waits for its result.
pub fn run<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Hung> {
    start(path, |send| _ = send(work())).wait()?.ok_or(Hung)
}

impl<T> Job<T> {
    /// Waits for the next result. `None` means that the work is done.
    pub fn wait(&self) -> Result<Option<T>, Hung> {
        let results = self.results.as_ref().ok_or(Hung)?;
        let (mut asleep_looks, mut last_sleep) = (0, None);
        let mut interval = if is_hung(&self.path) { Duration::ZERO } else { LOOK_INTERVAL };
        while asleep_looks < LOOKS {
            match results.recv_timeout(std::mem::replace(&mut interval, LOOK_INTERVAL)) {
                Ok(result) => return Ok(Some(result.unwrap_or_else(|panic| resume_unwind(panic)))),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) if is_hung(&self.path) => return Err(Hung),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let sleep = self.current_sleep();
            asleep_looks =
                if sleep.is_some() && sleep == last_sleep { asleep_looks + 1 } else { 0 };
            last_sleep = sleep;
        }
        let mount = remote_mount(&self.path).map(|mount| mount.point.clone());
        let is_mount = mount.is_some();
        let folder = mount.unwrap_or_else(|| self.path.parent().unwrap_or(&self.path).to_owned());
        lock(&HANGS).push(Hang { job: self.status.clone(), folder, is_mount });
        Err(Hung)
    }

    /// How many times the job's thread has gone to sleep, if it is asleep now. Without `/proc`, or
    /// without a thread to be had, the job counts as asleep.
    fn current_sleep(&self) -> Option<u64> {
        let status = self.status.upgrade()?;
        let Some(path) = status.get() else { return (!pool::grow()).then_some(0) };
        let status = fs::read_to_string(path).unwrap_or_default();
        let value = |key| status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        let sleeps = value("voluntary_ctxt_switches:").and_then(|count| count.parse().ok());
        (!value("State:").is_some_and(|state| state.starts_with('R'))).then(|| sleeps.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleeping_job_costs_its_own_folder_until_it_returns_and_a_slow_one_nothing() {
        let (release, released) = sync_channel::<()>(0);
        let stuck = start(Path::new("/made-up/hung/a"), move |send| _ = send(released.recv()));
        let slow = thread::spawn(|| {
            let crawl = || (0..LOOKS / 4).for_each(|_| thread::sleep(5 * LOOK_INTERVAL));
            run(Path::new("/made-up/slow/a"), crawl)
        });
        assert!(stuck.wait().is_err());
        assert!(run(Path::new("/made-up/hung/b"), || ()).is_err());
        assert!(run(Path::new("/made-up/other/b"), || ()).is_ok());
        assert!(slow.join().unwrap().is_ok());
        drop(release);
        while stuck.status.strong_count() > 0 {
            thread::yield_now();
        }
        assert!(run(Path::new("/made-up/hung/b"), || ()).is_ok());
    }
}
