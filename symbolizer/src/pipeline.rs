//! Runs the three stages on their threads, and keeps the chunks in order.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};
use perfpipe_formats::Ledger;
use perfpipe_formats::raw::Source;

use crate::chunk::Chunk;
use crate::emit;
use crate::options::{Error, Options, Sink};
use crate::track::Tracker;
use crate::worker::Worker;

/// How far the other stages may run ahead of the output. Unwound chunks are small.
const CHUNKS_AHEAD: usize = 32;

/// A chunk that a worker has yet to finish, or why the input cannot be opened.
type PendingChunk = Result<Receiver<Chunk>, perfpipe_formats::Error>;
type Job = (Chunk, Sender<Chunk>);

/// Names every recording in `sources`, and returns the ledger of what went to `sink`.
///
/// The sources are read on a thread that is left behind if the output fails, since a read from a
/// pipe cannot be interrupted.
pub fn symbolize(
    sources: impl Iterator<Item = Result<Box<dyn Source>, perfpipe_formats::Error>> + Send + 'static,
    sink: &mut dyn Sink,
    options: &Options,
) -> Result<Ledger, Error> {
    let (jobs, queue) = bounded::<Job>(options.threads.get());
    let (promises, in_order) = bounded::<PendingChunk>(CHUNKS_AHEAD);
    for _ in 0..options.threads.get() {
        let (queue, inline) = (queue.clone(), options.inline);
        spawn("psym-unwind", move || {
            let mut worker = Worker::new(inline);
            for (mut chunk, done) in queue {
                worker.process(&mut chunk);
                // Nobody waits for it once the output has failed.
                let _ = done.send(chunk);
            }
        })?;
    }
    drop(queue);
    let (spend, spent) = bounded(CHUNKS_AHEAD);
    let tracker = Tracker::new(Arc::clone(&options.search), spent);
    let reader = spawn("psym-read", move || {
        if let Err(error) = read(sources, tracker, &jobs, &promises) {
            let _ = promises.send(Err(error));
        }
    })?;

    let chunks = in_order.into_iter().map(|promise| {
        let chunk = promise.map_err(Error::Input)?.recv();
        Ok(chunk.expect("a worker finishes every chunk that it takes"))
    });
    let ledger = emit::write_streams(chunks, |chunk| drop(spend.try_send(chunk)), sink, options)?;
    reader.join().map(|()| ledger).map_err(|panic| std::panic::resume_unwind(panic))
}

fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>, Error> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(Error::Thread)
}

fn read(
    sources: impl Iterator<Item = Result<Box<dyn Source>, perfpipe_formats::Error>>,
    mut tracker: Tracker,
    jobs: &Sender<Job>,
    promises: &Sender<PendingChunk>,
) -> Result<(), perfpipe_formats::Error> {
    for source in sources {
        let mut source = source?;
        while let Some(header) = source.open()? {
            for chunk in tracker.follow(header, &mut *source) {
                let (done, promise) = bounded(1);
                if promises.send(Ok(promise)).is_err() || jobs.send((chunk, done)).is_err() {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
