//! Waits for a process's virtual machine to start, and from then on describes its code.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use perfpipe_formats::Notice;
use perfpipe_formats::raw::{Record, Sample, VmStart};

use super::describer::{Describer, Inspector};
use super::memory::Metered;
use crate::Clock;
use crate::runtimes::runtime::{Emit, IsGenerated, Reader};
use crate::sys::memory::ProcessMemory;

/// What a process may cost in reads, so that a damaged or hostile one does not hold up the recording.
const MOST_CREDIT: u64 = 500_000;
const CREDIT_PER_SAMPLE: u64 = 200;
const NS_PER_CREDIT: u64 = 4000;

/// What has become of an attempt to read a virtual machine.
pub(in crate::runtimes) enum Startup<I> {
    NotYet,
    Running(VmStart, I),
    /// It cannot be read, for this reason.
    Refused(String),
}

enum Stage<I: Inspector> {
    Starting,
    Running(VmStart, Box<Describer<I>>),
    Unread,
}

/// `start` is tried at each sample, until it has an answer.
pub(in crate::runtimes) struct VmReader<I: Inspector, F> {
    memory: Metered,
    credited_ns: u64,
    /// An address that can be read for as long as the process lives.
    landmark: u64,
    clock: Clock,
    language: &'static str,
    start: F,
    stage: Stage<I>,
}

impl<I: Inspector, F: FnMut(Metered) -> Startup<I>> VmReader<I, F> {
    pub(in crate::runtimes) fn new(
        (memory, clock): (ProcessMemory, Clock),
        landmark: u64,
        language: &'static str,
        start: F,
    ) -> Self {
        let memory = Metered { process: memory, credit: Arc::new(MOST_CREDIT.into()) };
        Self { memory, credited_ns: 0, landmark, clock, language, start, stage: Stage::Starting }
    }

    fn try_to_start(&mut self, emit: Emit<'_>) -> io::Result<()> {
        let pid = self.memory.process.pid();
        let startup = match self.memory.process.word(self.landmark) {
            Ok(_) => (self.start)(self.memory.clone()),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Startup::Refused(
                "its memory may not be read; run it as pcollect's command, or run pcollect as root \
                 with CAP_SYS_PTRACE"
                    .to_owned(),
            ),
            Err(_) => Startup::NotYet,
        };
        match startup {
            Startup::NotYet => Ok(()),
            Startup::Running(start, inspector) => {
                let start = VmStart { pid, address: self.landmark, ..start };
                self.stage =
                    Stage::Running(start.clone(), Box::new(Describer::new(pid, inspector)));
                emit(Record::VmStart(start))
            }
            Startup::Refused(reason) => {
                self.stage = Stage::Unread;
                let language = self.language;
                let text = format!("process {pid} has no frames of {language}, since {reason}");
                emit(Record::Notice(Notice { text }))
            }
        }
    }
}

impl<I: Inspector, F: FnMut(Metered) -> Startup<I>> Reader for VmReader<I, F>
where
    Self: Send,
{
    fn before(
        &mut self,
        sample: &Sample,
        is_generated: IsGenerated<'_>,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        let now_ns = self.clock.now_ns();
        let waited_ns = now_ns.saturating_sub(std::mem::replace(&mut self.credited_ns, now_ns));
        let credit =
            self.memory.credit.load(Relaxed) + CREDIT_PER_SAMPLE + waited_ns / NS_PER_CREDIT;
        self.memory.credit.store(credit.min(MOST_CREDIT), Relaxed);
        if matches!(self.stage, Stage::Starting) && credit >= MOST_CREDIT / 2 {
            self.try_to_start(emit)?;
        }
        let Stage::Running(start, describer) = &mut self.stage else { return Ok(()) };
        describer.before(sample, is_generated, now_ns, emit)?;
        // Descriptions that can no longer be checked must not be used. A new start drops them all.
        if self.memory.credit.load(Relaxed) == 0 {
            emit(Record::VmStart(start.clone()))?;
            self.stage = Stage::Starting;
        }
        Ok(())
    }

    fn sends_code(&self) -> bool {
        I::SENDS_CODE && !matches!(self.stage, Stage::Unread)
    }
}
