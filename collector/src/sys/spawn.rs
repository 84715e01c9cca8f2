//! Forks the profiled command, held back before `exec`, in the state that this process began in.
//!
//! Other threads may hold locks at the fork, so the children allocate nothing.

use std::ffi::{CString, c_char, c_int};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};

/// The signals whose dispositions this process changes.
const CHANGED_SIGNALS: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGTERM, libc::SIGCHLD, libc::SIGXFSZ];

static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);
static FILE_LIMIT_AT_START: AtomicU64 = AtomicU64::new(0);

/// Rust's runtime ignores SIGPIPE before `main`, so the original state must be read earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember_start;

extern "C" fn remember_start() {
    for signal in CHANGED_SIGNALS {
        // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action.sa_sigaction
        };
        IGNORED_AT_START.fetch_or(u64::from(handler == libc::SIG_IGN) << signal, Relaxed);
    }
    FILE_LIMIT_AT_START.store(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX), Relaxed);
}

pub(crate) fn was_ignored_at_start(signal: c_int) -> bool {
    IGNORED_AT_START.load(Relaxed) >> signal & 1 == 1
}

fn restore_start() {
    for signal in CHANGED_SIGNALS {
        let handler = if was_ignored_at_start(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
        // SAFETY: neither disposition runs any code.
        unsafe { libc::signal(signal, handler) };
    }
    let current = Some(FILE_LIMIT_AT_START.load(Relaxed));
    // Lowering a soft limit cannot fail.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) });
}

/// Ends the child if it is dropped, which only a panic does. Unwinding further would run the
/// parent's destructors, and then the parent's code, a second time.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Runs `child` in a new process, which exits with its result.
///
/// # Safety
///
/// `child` may only make async-signal-safe calls. It must neither allocate nor take a lock, since
/// the thread that held one at the fork does not exist in the child.
pub(super) unsafe fn fork(child: impl FnOnce() -> c_int) -> io::Result<Pid> {
    // SAFETY: the caller vouches for `child`, and nothing else runs in the new process.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            let _guard = AbortOnUnwind;
            let status = child();
            // SAFETY: `_exit` has no preconditions, and runs no destructor.
            unsafe { libc::_exit(status) }
        }
        pid => Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidData.into()),
    }
}

/// Lets a forked command go on to `exec`. If it is dropped instead, the command exits unstarted.
pub(crate) struct ExecGate {
    go: PipeWriter,
    failure: PipeReader,
}

/// Forks a process that will run `arguments`, with `stdout` in place of its own if that is given.
pub(crate) fn hold(
    arguments: &[CString],
    stdout: Option<BorrowedFd<'_>>,
) -> io::Result<(Pid, ExecGate)> {
    let program = arguments.first().ok_or(io::ErrorKind::InvalidInput)?;
    let argv: Vec<*const c_char> = arguments.iter().map(|a| a.as_ptr()).chain([null()]).collect();
    let ((mut wait, go), (failure, mut report)) = (io::pipe()?, io::pipe()?);
    let child = || {
        restore_start();
        // SAFETY: the child never uses or drops its copy of `go`, which would keep the pipe open.
        unsafe { libc::close(go.as_raw_fd()) };
        if wait.read_exact(&mut [0]).is_ok() {
            if stdout.is_none_or(|stdout| rustix::stdio::dup2_stdout(stdout).is_ok()) {
                // SAFETY: `argv` is a null-terminated list of C strings that outlive the call.
                unsafe { libc::execvp(program.as_ptr(), argv.as_ptr()) };
            }
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC);
            let _ = report.write_all(&errno.to_ne_bytes());
        }
        127
    };
    // SAFETY: `child` only makes system calls, on memory that was prepared above.
    let pid = unsafe { fork(child) }?;
    Ok((pid, ExecGate { go, failure }))
}

impl ExecGate {
    /// Returns once `exec` has succeeded, or with its error.
    pub(crate) fn open(mut self) -> io::Result<()> {
        // A signal may have ended the child already, which its status then shows.
        let _ = self.go.write_all(&[0]);
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }
}

/// A process that speaks up if this one is killed and leaves the command behind.
pub(crate) struct OrphanNotifier {
    pid: Pid,
    alive: PipeWriter,
}

impl OrphanNotifier {
    /// It writes `message` to stderr if `command` outlives this process, unless it is dropped
    /// first.
    pub(crate) fn new(command: Pid, message: &[u8]) -> io::Result<Self> {
        let (watched, alive) = io::pipe()?;
        let child = || {
            // SAFETY: the process uses only its standard descriptors from here on, and reads into
            // a buffer of the length given.
            let parent_died = unsafe {
                for signal in [libc::SIGINT, libc::SIGTERM] {
                    libc::signal(signal, libc::SIG_IGN);
                }
                libc::dup2(watched.as_raw_fd(), 0);
                libc::close(1);
                if libc::syscall(libc::SYS_close_range, 3, c_int::MAX, 0) != 0 {
                    (3..1024).for_each(|fd| _ = libc::close(fd));
                }
                libc::read(0, [0u8].as_mut_ptr().cast(), 1) == 0
            };
            if parent_died && rustix::process::test_kill_process(command).is_ok() {
                let _ = rustix::io::write(rustix::stdio::stderr(), message);
            }
            0
        };
        // SAFETY: `child` only makes system calls.
        let pid = unsafe { fork(child) }?;
        Ok(Self { pid, alive })
    }
}

impl Drop for OrphanNotifier {
    fn drop(&mut self) {
        // Either fails only if the notifier has gone already.
        let _ = self.alive.write_all(&[0]);
        let _ = waitpid(Some(self.pid), WaitOptions::empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_panics_aborts_and_does_not_return_to_the_caller() {
        // SAFETY: `resume_unwind` skips the panic hook and its locks, and glibc and musl keep
        // `malloc` usable after a fork.
        let pid = unsafe { fork(|| std::panic::resume_unwind(Box::new(()))) }.unwrap();
        let (_, status) = waitpid(Some(pid), WaitOptions::empty()).unwrap().unwrap();
        assert_eq!(status.terminating_signal(), Some(libc::SIGABRT));
    }
}
