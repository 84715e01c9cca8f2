//! Makes named streams of JSON Lines. Where a line has a host, label, event or field that the
//! header lacks, or there is no header, another stream begins with a header that has it.

use std::io::{self, Read, Write};

use perfpipe_formats::lines::Lines;
use perfpipe_formats::named::{
    self, DataAccess, Frame, FrameId, Module, ModuleId, State, Switch, Thread,
};
use perfpipe_formats::{End, Event, EventKind, Header, Lost, Throttle, Total};
use perfpipe_profile::Measure;

use super::fields;
use super::header::HeaderLine;
use super::records::{Data, FrameKeys, FrameOrName, List, Note, SampleLine, WakerKeys};
use super::values::Exact;
use crate::builder::{Builder, Stream};
use crate::error::ImportError;
use crate::hex::unhex;

/// Events that samples can define without a header.
const EVENTS: usize = 1024;
/// Commas in one line, which bound the memory that its values take.
const VALUES: usize = 4 << 20;
const NO_END: &str = "a header line has no end line after it; a filter should keep both or neither";

type Result<T> = std::result::Result<T, ImportError>;

fn invalid(cause: impl Into<String>) -> ImportError {
    ImportError::Invalid(cause.into())
}

impl From<serde_json::Error> for ImportError {
    fn from(error: serde_json::Error) -> Self {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        let hint =
            if error.is_eof() { "; each object needs one line, as from `jq -c`" } else { "" };
        invalid(cause + hint)
    }
}

pub(crate) fn import(input: impl Read, builder: &mut Builder<impl Write>) -> Result<()> {
    let mut lines = Lines::new(input)?;
    let mut importer = Importer { builder, awaits_end: false };
    let mut is_empty = true;
    while let Some(line) = lines.read()? {
        if line.is_comment() || line.text.trim_start().starts_with("//") {
            continue;
        }
        is_empty = false;
        importer.line(&line.text).map_err(|error| match error {
            ImportError::Invalid(cause) => line.error(cause).into(),
            ImportError::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
                line.error(error.to_string()).into()
            }
            other => other,
        })?;
    }
    if is_empty {
        return Err(invalid("it has no records; if it is a pipe, see the stage before this one"));
    }
    Ok(importer.close()?)
}

struct Importer<'a, W> {
    builder: &'a mut Builder<W>,
    awaits_end: bool,
}

impl<W: Write> Importer<'_, W> {
    fn close(&mut self) -> io::Result<()> {
        let is_cut = std::mem::take(&mut self.awaits_end);
        self.builder.cut(if is_cut { NO_END.to_owned() } else { String::new() })
    }

    fn line(&mut self, text: &str) -> Result<()> {
        if !text.trim_start().starts_with('{') {
            return Err(invalid("it is not a JSON object; `jq -c '.[]'` splits an array"));
        }
        if text.len() > VALUES && text.bytes().filter(|&byte| byte == b',').count() > VALUES {
            return Err(invalid(format!("it is over the limit of {VALUES} values")));
        }
        let line: SampleLine<'_> = serde_json::from_str(text)?;
        match &*line.r#type {
            "" if line.stack.is_none() => Err(invalid("it has neither `type` nor `stack`")),
            "gap" if line.gap == 0 => Err(invalid("its `gap` is not unsampled, kernel or lost")),
            "" | "sample" | "gap" => self.sample(&line),
            "header" => {
                let HeaderLine(header) = serde_json::from_str(text)?;
                self.close()?;
                self.builder.begin(&header)?;
                self.awaits_end = true;
                Ok(())
            }
            _ => self.note(serde_json::from_str(text)?, &line),
        }
    }

    /// The stream that `line` belongs in, and the index of its event there if it `has_event`.
    fn stream(&mut self, line: &SampleLine<'_>, has_event: bool) -> Result<(&mut Stream<W>, u32)> {
        let open = self.builder.stream().map(|stream| stream.writer.tables().header());
        let fitting = open.filter(|header| is_of(line, header)).and_then(|header| {
            let has_fields = |&i: &usize| !fields::lacks_any(&header.events[i], &line.fields);
            if has_event { find_event(line, header).filter(has_fields) } else { Some(0) }
        });
        let event = match fitting {
            Some(event) => event,
            None => {
                let mut header = open.cloned().unwrap_or_default();
                let event = extend(&mut header, line, has_event)?;
                self.builder.begin(&header)?;
                event
            }
        };
        let stream = self.builder.stream().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        Ok((stream, event as u32))
    }

    fn sample(&mut self, line: &SampleLine<'_>) -> Result<()> {
        let (stream, event) = self.stream(line, true)?;
        let Exact(period) = line.period.unwrap_or(Exact(1));
        let stack = frames(line.stack.as_ref(), stream)?;
        let mut branches = Vec::new();
        for branch in line.branches.iter().flat_map(|List(all)| all) {
            let (from, to) = (frame(Some(&branch.from), stream)?, frame(Some(&branch.to), stream)?);
            branches.push(named::Branch { from, to, flags: branch.flags });
        }
        let sample = named::Sample {
            time_ns: time(line, stream)?,
            event,
            thread: thread(line, stream)?,
            cpu: line.cpu,
            period: period.try_into().map_err(|_| invalid("`period` is out of range"))?,
            stack: stream.writer.stack(0, &stack)?,
            mode: line.mode,
            end: line.stack_end,
            state: line.state,
            fields: field_bytes(line, stream.writer.tables().event(event))?,
            data: line.data.as_ref().map(|keys| data(keys, stream)).transpose()?,
            branches,
            is_32_bit: line.is_32_bit,
            has_borrowed_stack: line.borrowed_stack,
            gap: line.gap,
            reason: line.reason,
            object: stream.writer.string(&line.object)?,
            waker: line.waker.as_ref().map(|keys| waker(keys, stream)).transpose()?,
        };
        Ok(stream.writer.sample(&sample)?)
    }

    fn note(&mut self, note: Note, line: &SampleLine<'_>) -> Result<()> {
        let has_event = matches!(note, Note::Lost { .. } | Note::Throttle {} | Note::Total { .. });
        let (stream, event) = self.stream(line, has_event)?;
        let time_ns = time(line, stream)?;
        Ok(match note {
            Note::Switch { out, preempted } => {
                let (thread, cpu) = (thread(line, stream)?, line.cpu.unwrap_or(0));
                stream.writer.switch(&Switch { time_ns, thread, cpu, out, preempted })
            }
            Note::Lost { count, in_queue, side_band } => {
                stream.writer.lost(&Lost { time_ns, event, count, in_queue, side_band })
            }
            Note::Throttle {} => stream.writer.throttle(&Throttle { time_ns, event }),
            Note::Total { count, enabled_ns, running_ns, unseen_kernel_ns, skipped } => stream
                .writer
                .total(&Total { event, count, enabled_ns, running_ns, unseen_kernel_ns, skipped }),
            Note::Notice { text } => stream.note(text),
            Note::End { cut, command_status } => {
                self.awaits_end = false;
                self.builder.end(&End { time_ns, cut: cut.unwrap_or_default(), command_status })
            }
        }?)
    }
}

/// Whether `line` comes from this recording. One without a host or labels does.
fn is_of(line: &SampleLine<'_>, header: &Header) -> bool {
    let has_labels = line.labels.len() == header.labels.len()
        && line.labels.iter().all(|label| header.labels.contains(label));
    match &line.host {
        Some(host) => **host == header.host && has_labels,
        None => line.labels.is_empty() || has_labels,
    }
}

fn find_event(line: &SampleLine<'_>, header: &Header) -> Option<usize> {
    let is_named = |event: &Event| line.event.is_empty() || event.name == *line.event;
    let given = line.event_index.map(|index| index as usize);
    let given = given.filter(|&index| header.events.get(index).is_some_and(is_named));
    given.or_else(|| header.events.iter().position(is_named))
}

/// Changes `header` to fit `line`, and returns the index of the line's event.
fn extend(header: &mut Header, line: &SampleLine<'_>, has_event: bool) -> Result<usize> {
    if !is_of(line, header) {
        header.host = line.host.as_deref().unwrap_or(&header.host).to_owned();
        header.labels = line.labels.clone();
    }
    if !has_event {
        return Ok(0);
    }
    let index = find_event(line, header).unwrap_or(header.events.len());
    if index == header.events.len() {
        if index >= EVENTS {
            return Err(invalid(format!("there are over {EVENTS} events without a header")));
        }
        let or_samples =
            |text: &str| if text.is_empty() { Measure::SAMPLES } else { text }.to_owned();
        let unit = if line.event_unit.is_empty() { &line.unit } else { &line.event_unit };
        let (name, unit) = (or_samples(&line.event), or_samples(unit));
        let is_wait = line.state != State::Cpu as i32 && unit == Event::NANOSECONDS;
        let kind = if is_wait { EventKind::OffCpu } else { EventKind::Counter };
        header.events.push(Event { name, unit, kind: kind.into(), ..Event::default() });
    }
    fields::add_missing(&mut header.events[index], &line.fields).map_err(invalid)?;
    Ok(index)
}

fn time(line: &SampleLine<'_>, stream: &mut Stream<impl Write>) -> Result<u64> {
    let Some(Exact(offset)) = line.time_ns else { return Ok(stream.latest_ns) };
    let start_ns = stream.writer.tables().header().start_ns;
    // Without its header, a recording starts at 0, and nothing can lie before that.
    let time_ns = u64::try_from(offset.saturating_add(start_ns.into()).max(0));
    let time_ns = time_ns.map_err(|_| invalid("`time_ns` is out of range"))?;
    stream.latest_ns = stream.latest_ns.max(time_ns);
    Ok(time_ns)
}

fn thread(line: &SampleLine<'_>, stream: &mut Stream<impl Write>) -> io::Result<u32> {
    let pid = line.pid.or(line.tid).unwrap_or(0);
    let (arguments, cgroup) =
        (stream.writer.string(&line.args)?, stream.writer.string(&line.cgroup)?);
    let thread =
        Thread { pid, tid: line.tid.unwrap_or(pid), arguments, cgroup, ..Thread::default() };
    stream.thread(thread, [&line.comm, &line.process])
}

/// The recorded bytes, unless the fields have been changed since they were written out.
fn field_bytes(line: &SampleLine<'_>, event: &Event) -> Result<Vec<u8>> {
    let recorded = bytes("field_bytes", &line.field_bytes)?;
    if !recorded.is_empty() && fields::decode(event, &recorded) == line.fields {
        return Ok(recorded);
    }
    fields::encode(event, &line.fields).map_err(invalid)
}

fn data(data: &Data<'_>, stream: &mut Stream<impl Write>) -> Result<DataAccess> {
    let variable_module = data.variable_module.as_ref().map(|keys| module(keys, stream));
    Ok(DataAccess {
        address: data.address,
        source: data.source,
        latency: data.latency,
        estimated: data.estimated,
        access: data.access,
        size: data.size,
        module: variable_module.unwrap_or(Ok(0))?,
        variable: stream.writer.string(&data.variable)?,
        variable_offset: data.variable_offset,
        instruction: frame(data.instruction.as_ref(), stream)?,
    })
}

fn frame(list: Option<&List<FrameOrName<'_>>>, stream: &mut Stream<impl Write>) -> Result<FrameId> {
    Ok(frames(list, stream)?.pop().unwrap_or(0))
}

/// Joins each function and those inlined into it to one frame.
fn waker(keys: &WakerKeys<'_>, stream: &mut Stream<impl Write>) -> Result<named::Waker> {
    let [comm, process, args] = [&keys.name, &keys.process, &keys.args].map(Clone::clone);
    let line =
        SampleLine { pid: keys.pid, tid: keys.tid, comm, process, args, ..SampleLine::default() };
    let stack = frames(keys.stack.as_ref(), stream)?;
    Ok(named::Waker {
        kind: keys.kind,
        name: stream.writer.string(&keys.name)?,
        thread: if keys.tid.is_some() { thread(&line, stream)? } else { 0 },
        stack: stream.writer.stack(0, &stack)?,
        end: keys.stack_end,
        delay_ns: keys.delay_ns,
    })
}

fn frames(
    list: Option<&List<FrameOrName<'_>>>,
    stream: &mut Stream<impl Write>,
) -> Result<Vec<FrameId>> {
    let functions = list.map_or(&[][..], |List(all)| all);
    let frames =
        functions.chunk_by(|a, b| b.0.inlined && a.0.address == b.0.address).map(|group| {
            let locations =
                group.iter().map(|at| stream.location(&at.0.function, &at.0.file, at.0.line));
            let locations = locations.collect::<io::Result<_>>()?;
            let keys @ &FrameKeys { address, function_offset, unnamed, interpreter, .. } =
                &group[0].0;
            let module = module(keys, stream)?;
            let frame = Frame {
                module,
                address,
                function_offset,
                locations,
                unnamed,
                interpreter,
                provisional: false,
            };
            Ok(stream.frame(frame)?)
        });
    frames.collect()
}

fn module(keys: &FrameKeys<'_>, stream: &mut Stream<impl Write>) -> Result<ModuleId> {
    let path = bytes("path_bytes", &keys.path_bytes)?;
    let module = Module {
        name: stream.writer.string(&keys.module)?,
        path: if path.is_empty() { keys.path.as_bytes().to_vec() } else { path },
        build_id: bytes("build_id", &keys.build_id)?,
        kind: keys.kind,
    };
    Ok(if module == Module::default() { 0 } else { stream.writer.module(&module)? })
}

fn bytes(key: &str, text: &str) -> Result<Vec<u8>> {
    unhex(text).ok_or_else(|| invalid(format!("`{key}` is not pairs of hexadecimal digits")))
}
