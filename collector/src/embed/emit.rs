//! Where the parts of the embedder send their records.

use std::io;
use std::path::Path;

use perfpipe_binary::file_io::{self, Hung};
use perfpipe_formats::Notice;
use perfpipe_formats::raw::Record;

/// Takes the records that go into the stream.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Record) -> io::Result<()>;

/// Runs `work`, which reads the file at `path`, where it cannot hang this thread, and emits the
/// records that it makes. The inner error means that it was given up.
pub(super) fn emit_from(
    path: &Path,
    emit: Emit<'_>,
    work: impl FnOnce(Emit<'_>) -> io::Result<()> + Send + 'static,
) -> io::Result<Result<(), Hung>> {
    // The work fails only once nobody takes its records.
    let job = file_io::start(path, |send| drop(work(&mut |record| Ok(send(record)?))));
    loop {
        match job.wait() {
            Ok(Some(record)) => emit(record)?,
            outcome => return Ok(outcome.map(drop)),
        }
    }
}

pub(super) fn notice(text: String, emit: Emit<'_>) -> io::Result<()> {
    emit(Record::Notice(Notice { text }))
}
