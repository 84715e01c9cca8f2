//! Writes waits, each with what it was for and what ended it.

use std::io;

use perfpipe_formats::Arch;
use perfpipe_formats::named::{
    self, Gap, Mode, Reason, Sample, StackEnd, StackId, State, WakerKind,
};
use rustc_hash::FxHashMap;

use super::access::variable_at;
use super::reason::{Sleep, without_tracing};
use super::samples::Samples;
use super::stream::Stream;
use super::waits::{Wait, Waker};
use crate::unwind::TrackedSample;

#[derive(Default)]
pub(super) struct WaitWriter {
    /// By a stack as it was taken: that stack as it is shown, and what it shows.
    sleeps: FxHashMap<StackId, (StackId, Sleep)>,
}

impl WaitWriter {
    pub(super) fn forget_definitions(&mut self) {
        self.sleeps.clear();
    }

    pub(super) fn write(
        &mut self,
        samples: &mut Samples,
        stream: &mut Stream<'_, '_>,
        wait: &Wait,
    ) -> io::Result<()> {
        if wait.length_ns == 0 {
            return Ok(());
        }
        let thread = samples.thread(stream, &wait.thread)?;
        let leaving = wait.stack.as_deref().filter(|_| !wait.is_lost);
        let (stack, end) = match leaving {
            Some((tracked, frames)) => samples.stack(stream, tracked, frames)?,
            None => (0, StackEnd::NotRecorded),
        };
        let tables = stream.writer.tables();
        let (stack, sleep) = *self.sleeps.entry(stack).or_insert_with(|| {
            let stack = without_tracing(stack, tables);
            (stack, Sleep::of(stack, tables))
        });
        let (mut reason, mut object) = (Reason::Other, None);
        if wait.state != State::Runnable {
            // Runtimes sleep on a futex that nobody wakes.
            let has_timed_out = wait.waker.as_ref().is_some_and(|it| it.kind == WakerKind::Timer);
            reason = if sleep.is_on_futex && has_timed_out { Reason::Sleep } else { sleep.reason };
            object = match leaving.filter(|_| sleep.is_on_futex && reason == Reason::Lock) {
                Some((tracked, _)) => futex_name(tracked, stream.header().architecture()),
                None => wait.waker.as_ref().map(|waker| waker.file.clone()),
            };
        }
        let waker = wait.waker.as_deref().filter(|waker| waker.kind != WakerKind::Unknown);
        let sample = Sample {
            time_ns: wait.since_ns,
            event: wait.event,
            thread,
            cpu: Some(wait.cpu),
            period: wait.length_ns,
            stack,
            mode: Mode::Kernel.into(),
            end: end.into(),
            state: wait.state.into(),
            gap: if wait.is_lost { Gap::Lost } else { Gap::None }.into(),
            reason: reason.into(),
            object: stream.writer.string(&object.unwrap_or_default())?,
            waker: waker.map(|waker| describe(samples, stream, waker)).transpose()?,
            has_borrowed_stack: wait.has_borrowed_stack && !wait.is_lost,
            ..Sample::default()
        };
        stream.writer.sample(&sample)
    }
}

fn describe(
    samples: &mut Samples,
    stream: &mut Stream<'_, '_>,
    waker: &Waker,
) -> io::Result<named::Waker> {
    let (stack, end) = match waker.stack.as_deref() {
        Some((tracked, frames)) => samples.stack(stream, tracked, frames)?,
        None => (0, StackEnd::NotRecorded),
    };
    let thread = waker.thread.as_ref();
    Ok(named::Waker {
        kind: waker.kind.into(),
        name: stream.writer.string(thread.map_or(&waker.name, |thread| &thread.name))?,
        thread: thread.map_or(Ok(0), |thread| samples.thread(stream, thread))?,
        stack: without_tracing(stack, stream.writer.tables()),
        end: end.into(),
        delay_ns: waker.delay_ns,
    })
}

/// The variable, or else the address, that a thread in the `futex` call has passed to it.
fn futex_name(tracked: &TrackedSample, arch: Option<Arch>) -> Option<String> {
    // The kernel's `PERF_REG_*` numbers of bx, di and x0.
    let address = tracked.sample.register(match (arch?, tracked.sample.is_32_bit) {
        (Arch::X86, _) | (Arch::X86_64, true) => 1,
        (Arch::X86_64, false) => 5,
        _ => 0,
    })?;
    Some(
        variable_at(address, &tracked.space)
            .map_or_else(|| format!("{address:#x}"), |(_, name, _)| name),
    )
}
