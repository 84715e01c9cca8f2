//! Reads what `perf record` writes, as a file or to a pipe, as the records of a raw stream.
//!
//! perf.data is the kernel's own records, copied from one ring after another, and a description
//! of the events and the machine. A file has that at both ends; a pipe has it in records up front.

mod attr;
mod build_ids;
mod deferred_chains;
mod description;
mod fields;
mod file;
mod input;
mod intake;
mod losses;
mod off_cpu;
mod recording;
mod records;
mod simpleperf;
mod sorter;
#[cfg(test)]
mod tests;
mod tracing_data;

use std::fs::File;
use std::io::{self, Read};

use crate::raw::{DeferredStack, Source, Step};
use crate::{End, Error, Header, InputKind};
use description::Description;
use input::Input;
use recording::Recording;

const MAGIC: &[u8] = b"PERFILE2";

/// The magic, and the length of the header. A pipe's header has nothing else.
const PREAMBLE_BYTES: usize = 16;

/// Reads perf.data. The kernel's mappings come as [`KernelImage`](crate::raw::KernelImage)s, and
/// there are no symbols or embedded files, since perf.data has none.
pub struct Reader {
    /// The input, at a place where a recording may start.
    rest: Option<Input>,
    recording: Option<Recording>,
}

impl Reader {
    /// Reads a regular file from its start. Stack copies stay in the file, and
    /// [`Source::take_deferred`] says where they are.
    pub fn from_file(file: File) -> Self {
        Self { rest: Some(Input::file(file)), recording: None }
    }

    /// Reads anything else. perf.data that was not made for a pipe goes through a temporary file.
    pub fn from_pipe(pipe: impl Read + Send + 'static) -> Self {
        Self { rest: Some(Input::pipe(pipe)), recording: None }
    }
}

impl Source for Reader {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        let Some(mut input) = self.rest.take() else { return Ok(None) };
        let preamble = input.peek(PREAMBLE_BYTES)?;
        let found = InputKind::of(preamble);
        if found != InputKind::PerfData {
            return Err(Error::WrongKind { found, wanted: InputKind::PerfData });
        }
        let (description, early_end) = match preamble.strip_prefix(MAGIC) {
            None => return Err(unreadable("is from a big-endian machine, which is not supported")),
            Some(length) if length == (PREAMBLE_BYTES as u64).to_le_bytes() => {
                input.skip(PREAMBLE_BYTES as u64)?;
                (Description::default(), None)
            }
            Some(_) => {
                input = input.into_file().map_err(|error| {
                    let cause = format!("cannot copy perf.data to a temporary file: {error}");
                    io::Error::new(error.kind(), format!("{cause}; give psym its path instead"))
                })?;
                file::open(&mut input)?
            }
        };
        let (recording, header) = Recording::open(input, description, early_end)?;
        self.recording = Some(recording);
        Ok(Some(header))
    }

    fn step(&mut self) -> Step {
        let Some(recording) = &mut self.recording else { return Step::End(End::default()) };
        let step = recording.step();
        if let Step::End(_) = step {
            self.rest = self.recording.take().and_then(Recording::into_next);
        }
        step
    }

    fn is_drained(&self) -> bool {
        self.recording.as_ref().is_none_or(Recording::is_drained)
    }

    fn take_deferred(&mut self) -> Option<DeferredStack> {
        self.recording.as_mut()?.deferred.take()
    }
}

/// An error that goes on from "perf.data".
fn unreadable(predicate: &str) -> Error {
    Error::Unreadable(format!("perf.data {predicate}"))
}
