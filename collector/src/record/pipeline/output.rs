//! Writes records to the stream: by itself, or through a pool that encodes and compresses them.

use std::collections::VecDeque;
use std::io::{self, Write};

use perfpipe_formats::raw::{Encoder, Prepared, Record, Writer};
use perfpipe_formats::{End, Header};

use super::pool::{Pool, Promise};

/// How much a job is given. Its records should still be in the caches when it starts.
const JOB_BYTES: usize = 1 << 20;
const JOBS_FOR_EACH_THREAD: usize = 2;

/// The stream, and the user who is told of the notices that arise on the way to it.
pub(super) struct Output<'a, W> {
    writer: Writer<W>,
    say: &'a dyn Fn(&str),
    pool: Option<Pool<Encoder<Vec<u8>>>>,
    /// The records of the next job, and their size.
    next: (Vec<Prepared>, usize),
    /// The batches of the jobs that have been given out, in order.
    given: VecDeque<Promise<io::Result<Vec<u8>>>>,
}

impl<'a, W: Write> Output<'a, W> {
    pub(super) fn new(
        output: W,
        header: &Header,
        threads: usize,
        say: &'a dyn Fn(&str),
    ) -> io::Result<Self> {
        let pool = Pool::start("encode", threads, Encoder::detached)?;
        let (next, given) = Default::default();
        Ok(Self { writer: Writer::new(output, header)?, say, pool, next, given })
    }

    pub(super) fn add(&mut self, record: Record) -> io::Result<()> {
        if let Record::Notice(notice) = &record {
            (self.say)(&notice.text);
        }
        self.add_quietly(record)
    }

    pub(super) fn add_quietly(&mut self, record: Record) -> io::Result<()> {
        let Some(pool) = &self.pool else { return self.writer.write(record) };
        let (prepared, most_jobs) =
            (self.writer.prepare(record), JOBS_FOR_EACH_THREAD * pool.threads());
        self.next.1 += prepared.bytes();
        self.next.0.push(prepared);
        if self.next.1 >= JOB_BYTES { self.hand_over(most_jobs) } else { Ok(()) }
    }

    /// Gives out the next job, and writes finished ones until at most `most_jobs` are left.
    fn hand_over(&mut self, most_jobs: usize) -> io::Result<()> {
        let (records, _) = std::mem::take(&mut self.next);
        let pool = self.pool.as_ref().filter(|_| !records.is_empty());
        self.given.extend(pool.map(|pool| pool.run(move |encoder| encoder.encode(records))));
        loop {
            let must_wait = self.given.len() > most_jobs;
            let Some(job) = self.given.pop_front_if(|job| must_wait || job.is_ready()) else {
                return Ok(());
            };
            self.writer.write_batches(&job.wait()??)?;
        }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.hand_over(0)?;
        self.writer.flush()
    }

    pub(super) fn finish(mut self, end: &End) -> io::Result<()> {
        self.hand_over(0)?;
        self.writer.finish(end).map(drop)
    }
}
