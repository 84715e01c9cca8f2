//! A process that writes some lines to a file once this one has gone, however it went.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{WaitOptions, setsid, waitpid};
use rustix::stdio::{stdin, stdout};

use super::spawn::fork;

/// The lines wait in a pipe, padded to one length, so that the cleanup process needs no memory for
/// them.
const LINE_BYTES: usize = 64;

/// The kernel takes some tens of milliseconds to close each probe of a process that was killed.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRIES: u32 = 12_000;

/// Dropping it sets the cleanup process to work too.
pub(crate) struct ProbeCleanup(PipeWriter);

impl ProbeCleanup {
    /// What a pipe holds.
    pub(crate) const MOST_LINES: usize = 1000;

    /// The cleanup process has a session of its own and is no child of ours, so signals to our
    /// process group or tree miss it.
    pub(crate) fn start(file: &File) -> io::Result<Self> {
        let (lines, writer) = io::pipe()?;
        // SAFETY: both children only make system calls.
        let parent = unsafe {
            fork(|| (setsid().is_err() || fork(|| serve(&lines, file)).is_err()).into())
        }?;
        match rustix::io::retry_on_intr(|| waitpid(Some(parent), WaitOptions::empty())) {
            Ok(Some((_, status))) if status.exit_status() != Some(0) => Err(Errno::AGAIN.into()),
            // Where SIGCHLD is ignored, there is no status to be had.
            _ => Ok(Self(writer)),
        }
    }

    /// Adds a line. While the file answers it with `EBUSY`, the cleanup process tries again.
    pub(crate) fn leave(&mut self, line: &str) -> io::Result<()> {
        let mut padded = [b'\n'; LINE_BYTES];
        let start = padded.get_mut(..line.len()).ok_or(io::ErrorKind::InvalidInput)?;
        start.copy_from_slice(line.as_bytes());
        self.0.write_all(&padded)
    }
}

fn serve(lines: &PipeReader, file: &File) -> libc::c_int {
    // SAFETY: these are plain system calls, and the process uses no other descriptor from here on.
    unsafe {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::prctl(libc::PR_SET_NAME, c"probe-cleanup".as_ptr());
        libc::dup2(lines.as_raw_fd(), 0);
        libc::dup2(file.as_raw_fd(), 1);
        if libc::syscall(libc::SYS_close_range, 2, libc::c_int::MAX, 0) != 0 {
            (2..1024).for_each(|fd| _ = libc::close(fd));
        }
    }
    // With no events asked for, only the writer's end wakes it.
    while poll(&mut [PollFd::new(&stdin(), PollFlags::empty())], None) == Err(Errno::INTR) {}
    let mut line = [0; LINE_BYTES];
    let mut retries = 0..RETRIES;
    while rustix::io::read(stdin(), &mut line) == Ok(LINE_BYTES) {
        while rustix::io::write(stdout(), &line) == Err(Errno::BUSY) && retries.next().is_some() {
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
    0
}
