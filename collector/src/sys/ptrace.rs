//! Stops and resumes the threads of another process. Only the thread that has seized one may act on
//! it, and they are all released when that thread ends, however it ends.

use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

/// Its default action is none, so one that is left behind by a killed tracer does no harm.
const SAMPLE_SIGNAL: c_int = libc::SIGURG;
const POLL_IN: c_int = 1;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const NT_ARM_TLS: usize = 0x401;
/// Where x86-64's `user_regs_struct` has the registers of a sample, in perf's order, and `fs_base`.
const X86_SAMPLED: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0];
const X86_THREAD_POINTER: usize = 21;

/// A thread that this one traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tracee(pub(crate) u32);

/// Why a tracee is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// The event with this descriptor has counted a period. See [`signal_at_samples`].
    Sample(RawFd),
    /// The program is about to get this signal.
    Signal(c_int),
    /// A signal has stopped the whole process.
    GroupStop,
    Exec,
    /// It is new, has started a thread, or has been continued.
    Other,
    Exited,
}

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Tracee {
    /// # Safety
    /// `data` must be valid for what the request does with it.
    unsafe fn request(self, request: c_uint, address: usize, data: *mut c_void) -> io::Result<()> {
        // SAFETY: the caller's promise.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
    }

    fn command(self, request: c_uint, number: c_int) -> io::Result<()> {
        // SAFETY: the callers' requests take a number, not an address.
        unsafe { self.request(request, 0, number as usize as *mut c_void) }
    }

    /// Traces it and the threads that it starts, without stopping it.
    pub(crate) fn seize(self) -> io::Result<()> {
        self.command(libc::PTRACE_SEIZE as _, libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC)
    }

    /// Lets it do what it would have done without a tracer. This fails only if it has been killed.
    pub(crate) fn resume(self, halt: Halt) {
        let _ = match halt {
            Halt::Sample(_) | Halt::Other => self.command(libc::PTRACE_CONT as _, 0),
            Halt::Signal(signal) => self.command(libc::PTRACE_CONT as _, signal),
            Halt::GroupStop => self.command(libc::PTRACE_LISTEN as _, 0),
            Halt::Exec => self.command(libc::PTRACE_DETACH as _, 0),
            Halt::Exited => wait(libc::P_PID, self.0, libc::WEXITED | libc::WNOHANG).map(drop),
        };
    }

    /// The registers that a sample has, in its order, and the thread pointer.
    pub(crate) fn registers(self) -> io::Result<(Vec<u64>, u64)> {
        let all = self.register_set(libc::NT_PRSTATUS as usize)?;
        Ok(match cfg!(target_arch = "aarch64") {
            true => (all[..33].to_vec(), self.register_set(NT_ARM_TLS)?[0]),
            false => (X86_SAMPLED.map(|index| all[index]).to_vec(), all[X86_THREAD_POINTER]),
        })
    }

    fn register_set(self, set: usize) -> io::Result<[u64; 34]> {
        let mut words = [0; 34];
        let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: 8 * 34 };
        // SAFETY: the kernel writes at most the length that `room` gives.
        unsafe { self.request(libc::PTRACE_GETREGSET as _, set, (&raw mut room).cast()) }?;
        Ok(words)
    }

    /// The descriptor that has sent the signal which it is about to get, if one has.
    fn signalling_descriptor(self) -> Option<RawFd> {
        let mut info = [0 as c_int; 32];
        // SAFETY: a `siginfo_t` has 128 bytes.
        unsafe { self.request(libc::PTRACE_GETSIGINFO as _, 0, info.as_mut_ptr().cast()) }.ok()?;
        let (code, descriptor) = (info[2], info[6]);
        (code == POLL_IN).then_some(descriptor)
    }
}

fn wait(kind: libc::idtype_t, id: u32, options: c_int) -> io::Result<libc::siginfo_t> {
    // SAFETY: zeros are a valid `siginfo_t`, which the kernel fills.
    unsafe {
        let mut info = std::mem::zeroed();
        let options = options | libc::__WALL | libc::__WNOTHREAD;
        checked(libc::waitid(kind, id, &mut info, options)).map(|()| info)
    }
}

/// A tracee of this thread that is not running. `None` if there are no tracees, or without `blocks`
/// if all run. The state is left as it is, so a signal is not lost if this process is killed now.
pub(crate) fn next_halt(blocks: bool) -> Option<(Tracee, Halt)> {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT;
    let info = loop {
        match wait(libc::P_ALL, 0, options | if blocks { 0 } else { libc::WNOHANG }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => break outcome.ok()?,
        }
    };
    // SAFETY: `waitid` fills these two, or leaves them 0.
    let (tid, status) = unsafe { (info.si_pid(), info.si_status()) };
    let tracee = Some(Tracee(tid as u32)).filter(|_| tid != 0)?;
    let halt = match (status >> 8, status & 0xff) {
        _ if !matches!(info.si_code, libc::CLD_TRAPPED | libc::CLD_STOPPED) => Halt::Exited,
        (0, SAMPLE_SIGNAL) => {
            tracee.signalling_descriptor().map_or(Halt::Signal(SAMPLE_SIGNAL), Halt::Sample)
        }
        (0, signal) => Halt::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Halt::Exec,
        (_, libc::SIGTRAP) => Halt::Other,
        _ => Halt::GroupStop,
    };
    Some((tracee, halt))
}

/// Makes `event` send a signal to `tracee` each time that it has counted a period.
pub(crate) fn signal_at_samples(event: BorrowedFd<'_>, tracee: Tracee) -> io::Result<()> {
    let (event, owner) = (event.as_raw_fd(), [F_OWNER_TID, tracee.0 as c_int]);
    // SAFETY: `owner` is laid out as an `f_owner_ex`, and the other requests take numbers.
    unsafe {
        checked(libc::fcntl(event, F_SETOWN_EX, owner.as_ptr()))?;
        checked(libc::fcntl(event, F_SETSIG, SAMPLE_SIGNAL))?;
        checked(libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC))
    }
}

/// Spares this process a SIGCHLD for each stop of a tracee.
pub(crate) fn keep_stops_quiet() {
    // SAFETY: the action is the current one with one more flag.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action);
        action.sa_flags |= libc::SA_NOCLDSTOP;
        libc::sigaction(libc::SIGCHLD, &action, std::ptr::null_mut());
    }
}

/// The CPU time that a process has used; `None` once it is gone.
pub(crate) fn cpu_ns(pid: u32) -> Option<u64> {
    // SAFETY: both calls write only the value that they are given.
    unsafe {
        let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
        let is_read = libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0;
        is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// An address in the C library's descriptor of a thread, which need not be traced. glibc registers
/// one as the thread's list of robust futexes.
pub(crate) fn within_thread_descriptor(tid: u32) -> Option<u64> {
    let (mut head, mut length) = (0u64, 0usize);
    // SAFETY: the kernel writes one word to each.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (result == 0 && head != 0).then_some(head)
}
