//! What a caller of the symbolizer gives it, and how it can fail.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use perfpipe_binary::{Binary, DebugSearch};
use perfpipe_formats::{End, Header, Setup};

/// How to symbolize. Start from the default.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where binaries and their debug info are.
    pub search: Arc<DebugSearch>,
    /// The recorded kernel and its path, if it is not where `search` would find it.
    pub vmlinux: Option<(PathBuf, Arc<Binary>)>,
    /// Whether inlined calls get names of their own.
    pub inline: bool,
    /// How many threads look up names and unwind deep stacks. The output does not depend on it.
    pub threads: NonZeroUsize,
    /// Starts a new stream after this much of the recording's time.
    pub rotate: Option<Duration>,
    /// What the user gave `psym`, which is added to each header.
    pub setup: Setup,
}

impl Default for Options {
    fn default() -> Self {
        // One thread reads for all, and cannot feed more than this.
        const USEFUL: NonZeroUsize = NonZeroUsize::new(16).unwrap();
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            search: Arc::default(),
            vmlinux: None,
            inline: true,
            threads: cores.min(USEFUL),
            rotate: None,
            setup: Setup::default(),
        }
    }
}

/// Takes the named streams. Any writer is one, and gets them joined.
pub trait Sink {
    /// Called before the first byte of each stream.
    fn begin(&mut self, _header: &Header) -> io::Result<()> {
        Ok(())
    }

    /// Where the current stream goes.
    fn output(&mut self) -> &mut dyn Write;

    /// Called after the last byte of each stream.
    fn end(&mut self, _end: &End) -> io::Result<()> {
        Ok(())
    }

    /// If the current stream cannot be written, and it is time to try a new one: a notice for that.
    fn restart_notice(&mut self) -> Option<String> {
        None
    }

    /// Hears what the user should know now. The stream carries the same line as a notice.
    fn warn(&mut self, _text: &str) {}
}

impl<W: Write> Sink for W {
    fn output(&mut self) -> &mut dyn Write {
        self
    }
}

/// Why symbolizing stopped. Input that is cut off or damaged further in is no error: the ledger
/// and the named stream say so.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is no recording.
    #[error(transparent)]
    Input(perfpipe_formats::Error),
    /// The named stream could not be written.
    #[error("the named stream is incomplete")]
    Output(#[source] io::Error),
    /// A thread could not be started.
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
}
