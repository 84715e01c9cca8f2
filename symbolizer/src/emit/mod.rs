//! The last stage: numbers frames and stacks, and writes the named stream in the input's order.

mod access;
mod downloads;
mod frames;
mod generated;
mod hints;
mod kernel;
mod lent_stacks;
mod ranges;
mod reason;
mod resets;
mod samples;
mod script;
mod stream;
mod wait_records;
mod waits;

use std::cell::RefCell;
use std::hint::black_box;
use std::io;
use std::mem::take;
use std::sync::Arc;

use perfpipe_formats::raw::{Exit, Record, Switch};
use perfpipe_formats::{End, Header, Ledger, Notice};

use crate::chunk::{Chunk, Entry};
use crate::options::{Error, Options, Sink};
use crate::thread::ThreadInfo;
use frames::Frames;
use resets::Resets;
use samples::Samples;
use stream::Stream;
use wait_records::WaitWriter;
use waits::Waits;

/// Writes one named stream for each recording in `chunks`, or more if they are to be rotated.
pub(crate) fn write_streams(
    chunks: impl Iterator<Item = Result<Chunk, Error>>,
    recycle: impl Fn(Chunk),
    sink: &mut dyn Sink,
    options: &Options,
) -> Result<Ledger, Error> {
    let sink = RefCell::new(sink);
    let mut ledger = Ledger::default();
    let mut open: Option<Emitter<'_, '_>> = None;
    for chunk in chunks {
        let mut chunk = match chunk {
            Ok(chunk) => chunk,
            Err(error) if ledger.streams == 0 => return Err(error),
            Err(error) => {
                // Later stages must not take the recordings so far for the whole input.
                let end = End { cut: error.to_string(), ..End::default() };
                let _ = Stream::begin(&sink, &Header::default()).and_then(|it| it.finish(&end));
                return Err(error);
            }
        };
        let mut write = || {
            let mut emitter = match open.take() {
                Some(emitter) => emitter,
                None => {
                    let mut header = perfpipe_formats::Header::clone(&chunk.header);
                    header.setup.get_or_insert_default().merge(options.setup);
                    header.part_ns =
                        options.rotate.map_or(0, |every| (every.as_nanos() as u64).max(1));
                    Emitter::new(Stream::begin(&sink, &header)?, options)
                }
            };
            match emitter.write(&mut chunk)? {
                Some(end) => ledger.merge(&emitter.finish(&end)?),
                None => open = Some(emitter),
            }
            Ok(())
        };
        write().map_err(Error::Output)?;
        recycle(chunk);
    }
    Ok(ledger)
}

/// The state of one recording.
struct Emitter<'a, 'sink> {
    stream: Stream<'a, 'sink>,
    samples: Samples,
    waits: Waits,
    wait_writer: WaitWriter,
    rotate_ns: Option<u64>,
    resets: Resets,
    /// What a worker has found wrong with the input.
    damage: Option<String>,
}

impl<'a, 'sink> Emitter<'a, 'sink> {
    fn new(stream: Stream<'a, 'sink>, options: &Options) -> Self {
        let header = stream.header();
        let (samples, waits) = (Samples::new(Frames::new(header, options)), Waits::new(header));
        let rotate_ns = Some(header.part_ns).filter(|&ns| ns > 0);
        Self {
            stream,
            samples,
            waits,
            wait_writer: WaitWriter::default(),
            rotate_ns,
            resets: Resets::default(),
            damage: None,
        }
    }

    /// Returns the recording's end, if the chunk has it.
    fn write(&mut self, chunk: &mut Chunk) -> io::Result<Option<End>> {
        self.damage = self.damage.take().or(chunk.damage.take());
        self.samples.frames.offer(&mut chunk.names);
        // Another core wrote the frames. In one pass they stream in; stack by stack, each would
        // stall.
        black_box(chunk.frames.iter().fold(0, |bits, frame| bits ^ frame.address.0));
        for entry in &mut chunk.entries {
            match entry {
                Entry::Sample(tracked) => {
                    self.make_room(tracked.sample.time_ns)?;
                    let frames = &chunk.frames[tracked.frames.clone()];
                    if !self.waits.keeps(tracked, frames) {
                        self.samples.write(&mut self.stream, tracked, frames)?;
                    } else {
                        self.resume(tracked.thread.tid)?;
                    }
                }
                Entry::Switch(switch, thread) => {
                    self.make_room(switch.time_ns)?;
                    self.resume(thread.tid)?;
                    if !self.waits.puts_off(switch, thread) {
                        self.switch(switch, thread)?;
                    }
                }
                Entry::Gap(gap, thread) => {
                    self.make_room(gap.since_ns)?;
                    self.samples.write_gap(&mut self.stream, gap, thread.as_ref())?;
                }
                Entry::Wakeup(wakeup, waker) => {
                    self.make_room(wakeup.time_ns)?;
                    self.waits.wake(wakeup, waker.take());
                    self.write_waits()?;
                }
                &mut Entry::Exit(Exit { time_ns, tid, .. }) => {
                    self.resume(tid)?;
                    self.waits.exit(tid, time_ns);
                    self.write_waits()?;
                    self.resets.count_ended(1);
                    self.samples.forget_thread(tid);
                }
                Entry::Jit(process, update) => {
                    self.samples.frames.generated.learn(
                        &mut self.stream,
                        *process,
                        take(update),
                    )?;
                }
                Entry::Rewrite(process, rewrite) => {
                    self.samples.frames.generated.rewrite(*process, rewrite);
                }
                &mut Entry::Inherit { parent, child } => {
                    self.samples.frames.generated.inherit(parent, child)
                }
                &mut Entry::VmStart(process) => {
                    let runtime = self.samples.frames.generated.runtime(process);
                    (runtime.has_names, runtime.is_described) = (true, true);
                }
                &mut Entry::Retire(process) => {
                    self.samples.frames.generated.retire(&mut self.stream, process)?;
                }
                Entry::Warning(text) => self.stream.warn(take(text))?,
                Entry::Other(record) => self.pass_on(record)?,
                Entry::End(end) => {
                    if let Some(cause) = self.damage.take().filter(|_| end.cut.is_empty()) {
                        end.cut = cause;
                    }
                    return Ok(Some(take(end)));
                }
            }
        }
        self.samples.frames.apply_downloads(&mut self.stream, false)?;
        if chunk.is_last_for_now {
            self.stream.writer.flush()?;
        }
        Ok(None)
    }

    fn pass_on(&mut self, record: &mut Record) -> io::Result<()> {
        let (writer, kernel) = (&mut self.stream.writer, &mut self.samples.frames.kernel);
        match record {
            Record::Lost(lost) => writer.lost(lost)?,
            Record::SwitchesLost(lost) => self.waits.lose(lost),
            Record::Throttle(throttle) => writer.throttle(throttle)?,
            Record::ClockStep(step) => {
                self.make_room(step.time_ns)?;
                self.rotate(step.time_ns.max(self.stream.header().start_ns), step.wall_ns)?;
            }
            Record::Total(total) => writer.total(total)?,
            Record::Notice(notice) => writer.notice(notice)?,
            Record::KernelImage(image) => kernel.add_image(take(image)),
            Record::KernelSymbol(symbol) => kernel.add_symbol(take(symbol)),
            Record::ScriptFunction(function) => self.samples.frames.scripts.define(take(function)),
            Record::ScriptRelease(release) => {
                self.resets.count_ended(release.ids.len());
                let waiting = self.waits.frames().map(|frame| frame.instruction.address);
                self.samples.frames.scripts.release(&release.ids, &waiting.collect());
            }
            // The first stage takes these.
            Record::Sample(_)
            | Record::Arguments(_)
            | Record::Cgroup(_)
            | Record::Comm(_)
            | Record::Fork(_)
            | Record::Exit(_)
            | Record::Mapping(_)
            | Record::Switch(_)
            | Record::Wakeup(_)
            | Record::Gap(_)
            | Record::FileChunk(_)
            | Record::Release(_)
            | Record::Runtime(_)
            | Record::CodePage(_)
            | Record::VmStart(_)
            | Record::VmCode(_)
            | Record::VmSite(_)
            | Record::VmBytecodes(_)
            | Record::JitData(_) => {}
        }
        Ok(())
    }

    /// Before a record of time `now_ns`, starts the next stream or drops the definitions if due.
    fn make_room(&mut self, now_ns: u64) -> io::Result<()> {
        let elapsed_ns = now_ns.saturating_sub(self.stream.header().start_ns);
        if let Some(text) =
            self.rotate_ns.filter(|_| elapsed_ns > 0).and_then(|_| self.stream.restart_notice())
        {
            self.rotate(now_ns, self.stream.wall_ns(now_ns))?;
            self.stream.writer.notice(&Notice { text })?;
        } else if let Some(every_ns) = self.rotate_ns.filter(|&every_ns| elapsed_ns >= every_ns) {
            let seam_ns = now_ns - elapsed_ns % every_ns;
            self.rotate(seam_ns, self.stream.wall_ns(seam_ns))?;
        } else if self.resets.is_due(&mut self.stream, &self.samples.frames.generated)? {
            self.stream.writer.reset()?;
            self.forget_definitions();
        }
        Ok(())
    }

    /// Starts the next stream at `seam_ns`, which is `wall_ns` since 1970.
    fn rotate(&mut self, seam_ns: u64, wall_ns: u64) -> io::Result<()> {
        self.write_open_waits(seam_ns)?;
        self.stream.rotate(seam_ns, wall_ns)?;
        self.forget_definitions();
        Ok(())
    }

    fn forget_definitions(&mut self) {
        self.resets = Resets::default();
        self.samples.forget_definitions();
        self.wait_writer.forget_definitions();
    }

    fn switch(&mut self, switch: &Switch, thread: &Arc<ThreadInfo>) -> io::Result<()> {
        self.waits.switch(switch, thread);
        self.write_waits()?;
        self.samples.write_switch(&mut self.stream, switch, thread)
    }

    /// Goes on with the thread's switch in, if that has waited for a stack.
    fn resume(&mut self, tid: u32) -> io::Result<()> {
        self.waits.resumed(tid).map_or(Ok(()), |(switch, thread)| self.switch(&switch, &thread))
    }

    fn write_open_waits(&mut self, until_ns: u64) -> io::Result<()> {
        self.waits.resuming().into_iter().try_for_each(|tid| self.resume(tid))?;
        self.waits.split_all(until_ns);
        self.write_waits()
    }

    fn write_waits(&mut self) -> io::Result<()> {
        let Self { waits, wait_writer, samples, stream, .. } = self;
        waits.ended.drain(..).try_for_each(|wait| wait_writer.write(samples, stream, &wait))
    }

    fn finish(mut self, end: &End) -> io::Result<Ledger> {
        self.write_open_waits(end.time_ns)?;
        self.samples.frames.apply_downloads(&mut self.stream, true)?;
        self.samples.frames.generated.retire_all(&mut self.stream)?;
        self.stream.finish(end)
    }
}
