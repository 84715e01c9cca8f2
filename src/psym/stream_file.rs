//! One output of `psym`, compressed if its name says so.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use perfpipe_formats::{Compression, Encoder};

use crate::shell::{Content, Output, Status};

pub(super) const CONTENT: Content<'_> = Content::NamedStream("psym | pfold | flamegraph > out.svg");

/// Each flush ends a compressed block, and small blocks compress badly. A crash loses this much.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) enum StreamFile {
    Plain(Output),
    Compressed(Arc<Mutex<Compressing>>),
}

/// What the writer shares with the thread that flushes.
pub(super) struct Compressing {
    encoder: Option<Encoder<Output>>,
    has_unflushed: bool,
    /// What the last flush met.
    failure: Option<io::Error>,
}

fn locked(shared: &Mutex<Compressing>) -> MutexGuard<'_, Compressing> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl StreamFile {
    /// `path` is that of `output`.
    pub(super) fn new(output: Output, path: Option<&Path>) -> io::Result<Self> {
        let Some(compression) = path.and_then(Compression::of_name) else {
            return Ok(Self::Plain(output));
        };
        let encoder = Some(compression.encoder(output)?);
        let shared =
            Arc::new(Mutex::new(Compressing { encoder, has_unflushed: false, failure: None }));
        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new().name("flush".into()).spawn(move || keep_flushing(&weak))?;
        Ok(Self::Compressed(shared))
    }

    /// See [`Output::finish`].
    pub(super) fn finish(self, status: Status) -> anyhow::Result<Status> {
        match self {
            Self::Plain(output) => output.finish(status),
            Self::Compressed(shared) => {
                let encoder = locked(&shared).encoder.take();
                encoder.map_or(Ok(status), |encoder| encoder.finish()?.finish(status))
            }
        }
    }
}

fn keep_flushing(shared: &Weak<Mutex<Compressing>>) {
    loop {
        std::thread::sleep(FLUSH_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let Compressing { encoder, has_unflushed, failure } = &mut *locked(&shared);
        if let Some(encoder) = encoder.as_mut().filter(|_| std::mem::take(has_unflushed)) {
            *failure = encoder.input().flush().err();
        }
    }
}

impl Write for StreamFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut shared = match self {
            Self::Plain(output) => return output.write(bytes),
            Self::Compressed(shared) => locked(shared),
        };
        shared.failure.take().map_or(Ok(()), Err)?;
        shared.has_unflushed = true;
        shared.encoder.as_mut().ok_or(io::ErrorKind::NotConnected)?.input().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
