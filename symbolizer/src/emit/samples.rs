//! Writes samples, reusing the outer frames that a thread's stack shares with its previous one.

use std::io;
use std::sync::Arc;

use perfpipe_formats::named::{
    self, FrameId, Gap, Mode, Sample, StackEnd, StackId, State, ThreadId,
};
use perfpipe_formats::{EventKind, raw};
use rustc_hash::FxHashMap;

use super::access;
use super::frames::Frames;
use super::stream::Stream;
use crate::address::{ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};
use crate::thread::ThreadInfo;
use crate::unwind::TrackedSample;

/// Exits can be lost, so the memory of threads is dropped when there are this many.
const REMEMBERED_THREADS: usize = 1 << 15;
/// A kernel stack of 16 KiB holds no more frames.
const KERNEL_DEPTH: usize = 2048;

/// What is kept of a thread's previous sample.
#[derive(Default)]
struct Previous {
    defined: Option<(Arc<ThreadInfo>, ThreadId)>,
    /// Its user frames, outermost first, each with the stack that ends there.
    path: Vec<(ModuleAddress, FrameId, StackId)>,
}

pub(super) struct Samples {
    pub(super) frames: Frames,
    threads: FxHashMap<u32, Previous>,
    new_frames: Vec<FrameId>,
}

impl Samples {
    pub(super) fn new(frames: Frames) -> Self {
        Self { frames, threads: FxHashMap::default(), new_frames: Vec::new() }
    }

    pub(super) fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    pub(super) fn forget_definitions(&mut self) {
        self.threads.clear();
        self.frames.forget_definitions();
    }

    pub(super) fn write(
        &mut self,
        stream: &mut Stream<'_, '_>,
        tracked: &TrackedSample,
        frames: &[UnwoundFrame],
    ) -> io::Result<()> {
        let thread = self.thread(stream, &tracked.thread)?;
        let (stack, end) = self.stack(stream, tracked, frames)?;
        let fields = tracked.sample.fields.clone();
        let raw = &tracked.sample;
        // A tracepoint that fires in an interrupt is no less real for having frame the CPU idle.
        let is_idle =
            raw.tid == 0 && stream.header().events[raw.event as usize].kind() == EventKind::Counter;
        let mode = match raw.mode() {
            raw::Mode::User => Mode::User,
            raw::Mode::Guest => Mode::Guest,
            raw::Mode::Kernel if is_idle => Mode::Idle,
            raw::Mode::Kernel => Mode::Kernel,
        };
        let mut sample = Sample {
            time_ns: raw.time_ns,
            event: raw.event,
            thread,
            cpu: raw.cpu,
            period: raw.period,
            stack,
            mode: mode.into(),
            end: end.into(),
            fields,
            data: access::describe(stream, &mut self.frames, tracked, frames.first())?,
            branches: self.branches(stream, tracked)?,
            is_32_bit: raw.is_32_bit,
            ..Sample::default()
        };
        if raw.readings.is_empty() {
            return stream.writer.sample(&sample);
        }
        // Each member of a group gets a sample of its own, weighed by how far it has advanced.
        let mut fields = std::mem::take(&mut sample.fields);
        for reading in raw.readings.iter().filter(|it| it.delta != 0 || it.event == raw.event) {
            (sample.event, sample.period) = (reading.event, reading.delta);
            sample.fields =
                if reading.event == raw.event { std::mem::take(&mut fields) } else { Vec::new() };
            stream.writer.sample(&sample)?;
        }
        Ok(())
    }

    pub(super) fn write_gap(
        &mut self,
        stream: &mut Stream<'_, '_>,
        gap: &raw::Gap,
        thread: Option<&Arc<ThreadInfo>>,
    ) -> io::Result<()> {
        let thread = thread.map_or(Ok(0), |thread| self.thread(stream, thread))?;
        let header = stream.header();
        let is_wait = header.events[gap.event as usize].kind() == EventKind::OffCpu;
        let cause = if gap.cause() == Gap::None { Gap::Unsampled } else { gap.cause() };
        let sample = Sample {
            time_ns: gap.since_ns.max(header.start_ns),
            event: gap.event,
            thread,
            period: gap.length_ns,
            mode: if is_wait || cause == Gap::Kernel { Mode::Kernel } else { Mode::User }.into(),
            end: StackEnd::NotRecorded.into(),
            state: if is_wait { State::OffCpu } else { State::Cpu }.into(),
            gap: cause.into(),
            ..Sample::default()
        };
        stream.writer.sample(&sample)
    }

    pub(super) fn write_switch(
        &mut self,
        stream: &mut Stream<'_, '_>,
        switch: &raw::Switch,
        thread: &Arc<ThreadInfo>,
    ) -> io::Result<()> {
        let raw::Switch { time_ns, cpu, out, preempted, .. } = *switch;
        let thread = self.thread(stream, thread)?;
        stream.writer.switch(&named::Switch { time_ns, thread, cpu, out, preempted })
    }

    pub(super) fn thread(
        &mut self,
        stream: &mut Stream<'_, '_>,
        thread: &Arc<ThreadInfo>,
    ) -> io::Result<ThreadId> {
        if self.threads.len() > REMEMBERED_THREADS {
            self.threads.clear();
        }
        let defined = &mut self.threads.entry(thread.tid).or_default().defined;
        if let Some((_, id)) = defined.as_ref().filter(|(known, _)| Arc::ptr_eq(known, thread)) {
            return Ok(*id);
        }
        let writer = &mut stream.writer;
        let (name, process_name) =
            (writer.string(&thread.name)?, writer.string(&thread.process_name)?);
        let arguments = thread.arguments.as_ref().map_or(Ok(0), |text| writer.string(text))?;
        let cgroup = thread.cgroup.as_ref().map_or(Ok(0), |path| writer.string(path))?;
        let id = writer.thread(named::Thread {
            cgroup,
            arguments,
            pid: thread.pid,
            tid: thread.tid,
            name,
            process_name,
        })?;
        *defined = Some((Arc::clone(thread), id));
        Ok(id)
    }

    pub(super) fn stack(
        &mut self,
        stream: &mut Stream<'_, '_>,
        tracked: &TrackedSample,
        frames: &[UnwoundFrame],
    ) -> io::Result<(StackId, StackEnd)> {
        let raw = &tracked.sample;
        let chain = match raw.mode() {
            raw::Mode::Guest => return Ok((0, tracked.end)),
            raw::Mode::Kernel if raw.kernel_chain.is_empty() => std::slice::from_ref(&raw.ip),
            raw::Mode::Kernel | raw::Mode::User => {
                &raw.kernel_chain[..raw.kernel_chain.len().min(KERNEL_DEPTH)]
            }
        };
        let is_cut = !matches!(tracked.end, StackEnd::Root | StackEnd::NotRecorded);
        let (user, end) = if is_cut && frames.len() <= 1 && self.frames.kernel.has_no_program(chain)
        {
            (0, StackEnd::Root)
        } else {
            let stack = self.user_stack(stream, tracked, frames)?;
            let is_root = is_cut && self.frames.generated.is_root(tracked.space.process(), frames);
            (stack, if is_root { StackEnd::Root } else { tracked.end })
        };
        let Some((&innermost, callers)) = chain.split_first() else { return Ok((user, end)) };
        self.new_frames.clear();
        for &caller in callers.iter().rev() {
            self.new_frames.push(self.frames.kernel.caller(stream, caller)?);
        }
        self.new_frames.push(self.frames.kernel.frame(stream, innermost)?);
        Ok((stream.writer.stack(user, &self.new_frames)?, end))
    }

    fn user_stack(
        &mut self,
        stream: &mut Stream<'_, '_>,
        tracked: &TrackedSample,
        frames: &[UnwoundFrame],
    ) -> io::Result<StackId> {
        if frames.is_empty() {
            return Ok(0);
        }
        let (space, time_ns) = (&*tracked.space, tracked.sample.time_ns);
        let generated = &self.frames.generated;
        let caller =
            tracked.possible_caller.filter(|&it| generated.is_caller(space.process(), it, frames));
        let frames = match caller {
            Some(caller) => &[&[frames[0], caller], &frames[1..]].concat(),
            None => frames,
        };
        let path = &mut self.threads.entry(tracked.thread.tid).or_default().path;
        let (mut shared, mut is_generated) = (0, false);
        for ((previous, id, _), frame) in path.iter().zip(frames.iter().rev()) {
            let is_same = previous.address == frame.instruction.address
                && match frame.instruction.module {
                    module @ (ModuleKey::File(_)
                    | ModuleKey::Interpreter(_)
                    | ModuleKey::Stub { .. }
                    | ModuleKey::RegExp
                    | ModuleKey::Script(_)) => previous.module == module,
                    // The same address in generated code may have become another function.
                    ModuleKey::Generated => {
                        is_generated = true;
                        *id == self.frames.user(stream, *frame, None, space, time_ns)?
                    }
                    ModuleKey::Unmapped => false,
                };
            if !is_same {
                break;
            }
            shared += 1;
        }
        path.truncate(shared);
        self.new_frames.clear();
        for (index, &frame) in frames[..frames.len() - shared].iter().enumerate().rev() {
            is_generated |= frame.is_generated();
            let id = self.frames.user(stream, frame, frames.get(index + 1), space, time_ns)?;
            self.new_frames.push(id);
            path.push((frame.instruction, id, 0));
        }
        let parent = shared.checked_sub(1).map_or(0, |last| path[last].2);
        let stack = stream.writer.stack(parent, &self.new_frames)?;
        let mut ending_here = stack;
        for step in path[shared..].iter_mut().rev() {
            step.2 = ending_here;
            ending_here = stream.writer.tables().parent(ending_here);
        }
        if is_generated {
            let changed = &frames[..frames.len() - shared.saturating_sub(2)];
            self.frames.generated.note_calls(space.process(), changed);
        }
        let runtime = self.frames.generated.runtime(space.process());
        runtime.count(&tracked.thread, space, is_generated, tracked.end != StackEnd::Root);
        Ok(stack)
    }

    fn branches(
        &mut self,
        stream: &mut Stream<'_, '_>,
        tracked: &TrackedSample,
    ) -> io::Result<Vec<named::Branch>> {
        let mut frame = |address| {
            self.frames.instruction(
                stream,
                RunAddress(address),
                &tracked.space,
                tracked.sample.time_ns,
            )
        };
        let branches = tracked.sample.branches.iter();
        branches
            .map(|it| {
                Ok(named::Branch { from: frame(it.from)?, to: frame(it.to)?, flags: it.flags })
            })
            .collect()
    }
}
