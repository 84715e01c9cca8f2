//! Listens for signals on a thread of its own, so that a second Ctrl-C aborts whatever is blocked.

use std::io;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, SignalsInfo};

use crate::sys::spawn::was_ignored_at_start;

/// `timeout` and `sudo` can deliver one request twice: to the process, and to its group.
const DUPLICATE_WITHIN: Duration = Duration::from_millis(50);

/// A reason to look at the run again.
pub(super) enum Wake {
    /// A child's state changed.
    Child,
    /// A signal asks for the end.
    Interrupt(Interrupt),
    /// Another thread cannot go on.
    Failure,
}

#[derive(Clone, Copy)]
pub(super) struct Interrupt {
    pub(super) signal: Signal,
    /// It is a Ctrl-C, which the whole process group has had.
    pub(super) from_terminal: bool,
}

/// Sends wakes until it is dropped.
pub(super) struct Listener(Handle);

impl Listener {
    pub(super) fn new(wakes: Sender<Wake>) -> io::Result<Self> {
        // With a handler for SIGXFSZ, `ulimit -f` fails a write as a full disk does.
        let wanted = [SIGINT, SIGTERM, SIGCHLD, SIGXFSZ].into_iter();
        let hangup = (!was_ignored_at_start(SIGHUP)).then_some(SIGHUP);
        let signals = SignalsInfo::<WithRawSiginfo>::new(wanted.chain(hangup))?;
        let handle = signals.handle();
        std::thread::Builder::new()
            .name("signals".into())
            .spawn(move || listen(signals, &wakes))?;
        Ok(Self(handle))
    }
}

fn listen(mut signals: SignalsInfo<WithRawSiginfo>, wakes: &Sender<Wake>) {
    let mut first: Option<Instant> = None;
    for info in signals.forever() {
        let wake = match (Signal::from_named_raw(info.si_signo), first) {
            (Some(Signal::CHILD), _) => Wake::Child,
            (Some(Signal::XFSZ) | None, _) => continue,
            (Some(signal), None) => {
                first = Some(Instant::now());
                Wake::Interrupt(Interrupt {
                    signal,
                    from_terminal: signal == Signal::INT && info.si_code == libc::SI_KERNEL,
                })
            }
            (Some(signal), Some(first)) => {
                if first.elapsed() > DUPLICATE_WITHIN && signal != Signal::HUP {
                    // It returns only for signals that end nothing.
                    let _ = signal_hook::low_level::emulate_default_handler(info.si_signo);
                }
                continue;
            }
        };
        if wakes.send(wake).is_err() {
            return;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.close();
    }
}
