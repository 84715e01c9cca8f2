//! Writes each record as it is read.

use std::io::{self, Write};

use perfpipe_formats::named::{DataAccess, FrameId, Item, ModuleId, Sample, Tables, Waker};
use perfpipe_formats::text::hex;
use perfpipe_formats::{Event, Header, Lost, Total};
use perfpipe_profile::{Hit, Memo};
use serde_json::{Value, json};

use super::fields;
use super::header::HeaderLine;
use super::records::{Branch, Data, FrameKeys, FrameOrName, List, Note, SampleLine, WakerKeys};
use super::values::Exact;

#[derive(Default)]
pub(crate) struct Exporter {
    /// The text of each frame that has been met, since frames make up nearly all of the output.
    frames: Memo<Vec<Vec<u8>>>,
    line: Vec<u8>,
    stack: Vec<FrameId>,
}

impl Exporter {
    pub(crate) fn sample(
        &mut self,
        hit: Hit<'_>,
        tables: &Tables,
        output: &mut impl Write,
    ) -> io::Result<()> {
        if hit.is_implied {
            return Ok(());
        }
        let function = hit.stack.innermost(tables).function.into();
        self.line.clear();
        serde_json::to_writer(
            &mut self.line,
            &SampleLine { function, ..keys(hit.sample, tables) },
        )?;
        // The stack goes in before the closing brace.
        self.line.pop();
        self.line.extend(br#","stack":["#);
        self.stack.clear();
        self.stack.extend(tables.frames(hit.sample.stack));
        for &frame in self.stack.iter().rev() {
            let text = self.frames.entry(frame, tables);
            if text.is_empty() {
                for function in functions(frame, tables).0 {
                    serde_json::to_writer(&mut *text, &function)?;
                    text.push(b',');
                }
            }
            self.line.extend_from_slice(text);
        }
        self.line.pop_if(|last| *last == b',');
        self.line.extend(b"]}\n");
        output.write_all(&self.line)
    }

    pub(crate) fn item(
        &mut self,
        item: Item<'_>,
        wanted: bool,
        tables: &Tables,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let header = tables.header();
        let (mut line, rest) = match item {
            _ if !wanted => return Ok(()),
            Item::Start => (json!({"type": "header"}), json!(HeaderLine(header.clone()))),
            _ => match note(item, tables) {
                Some((note, shared)) => (json!(note), shared),
                None => return Ok(()),
            },
        };
        line["host"] = json!(header.host);
        for (key, value) in rest.as_object().into_iter().flatten().filter(|(_, v)| !v.is_null()) {
            line[key] = value.clone();
        }
        for label in &header.labels {
            line["labels"][&label.key] = json!(label.value);
        }
        writeln!(output, "{line}")
    }
}

/// A record's own keys, and those that it shares with samples.
fn note(item: Item<'_>, tables: &Tables) -> Option<(Note, Value)> {
    let time = |ns| offset(ns, tables.header());
    let of_event = |index, time_ns: Option<Exact>| {
        let event = tables.event(index);
        json!({"time_ns": time_ns, "event": event.name, "unit": event.unit,
            "event_index": event_index(index, tables.header())})
    };
    Some(match item {
        Item::Switch(switch) => {
            let thread = tables.thread(switch.thread);
            let shared = json!({"time_ns": time(switch.time_ns), "cpu": switch.cpu,
                "pid": thread.pid, "tid": thread.tid,
                "comm": tables.string(thread.name), "process": tables.string(thread.process_name)});
            (Note::Switch { out: switch.out, preempted: switch.preempted }, shared)
        }
        Item::Lost(&Lost { time_ns, event, count, in_queue, side_band }) => {
            (Note::Lost { count, in_queue, side_band }, of_event(event, Some(time(time_ns))))
        }
        Item::Throttle(pause) => {
            (Note::Throttle {}, of_event(pause.event, Some(time(pause.time_ns))))
        }
        Item::Total(&total) => {
            let Total { event, count, enabled_ns, running_ns, unseen_kernel_ns, skipped } = total;
            (
                Note::Total { count, enabled_ns, running_ns, unseen_kernel_ns, skipped },
                of_event(event, None),
            )
        }
        Item::Notice(notice) => (Note::Notice { text: notice.text.clone() }, Value::Null),
        Item::End(end) => {
            let cut = (!end.cut.is_empty()).then(|| end.cut.clone());
            let shared = json!({"time_ns": time(end.time_ns)});
            (Note::End { cut, command_status: end.command_status }, shared)
        }
        _ => return None,
    })
}

fn keys<'a>(sample: &Sample, tables: &'a Tables) -> SampleLine<'a> {
    let (header, event) = (tables.header(), tables.event(sample.event));
    let thread = tables.thread(sample.thread);
    let values = fields::decode(event, &sample.fields);
    let is_lossless = fields::encode(event, &values).is_ok_and(|bytes| bytes == sample.fields);
    let branches = sample.branches.iter().map(|branch| Branch {
        from: functions(branch.from, tables),
        to: functions(branch.to, tables),
        flags: branch.flags,
    });
    let unit =
        if sample.is_gap() && event.measures_time() { Event::NANOSECONDS } else { &event.unit };
    SampleLine {
        r#type: if sample.is_gap() { "gap" } else { "sample" }.into(),
        time_ns: Some(offset(sample.time_ns, header)),
        host: Some(header.host.as_str().into()),
        labels: header.labels.clone(),
        event: event.name.as_str().into(),
        event_index: event_index(sample.event, header),
        period: Some(Exact(sample.period.into())),
        unit: unit.into(),
        event_unit: if unit == event.unit { "" } else { &event.unit }.into(),
        pid: Some(thread.pid),
        tid: Some(thread.tid),
        comm: tables.string(thread.name).into(),
        process: tables.string(thread.process_name).into(),
        args: tables.string(thread.arguments).into(),
        cgroup: tables.string(thread.cgroup).into(),
        cpu: sample.cpu,
        mode: sample.mode,
        state: sample.state,
        gap: sample.gap,
        reason: sample.reason,
        object: tables.string(sample.object).into(),
        waker: sample.waker.map(|it| waker(it, tables)),
        is_32_bit: sample.is_32_bit,
        borrowed_stack: sample.has_borrowed_stack,
        fields: values,
        field_bytes: if is_lossless { String::new() } else { hex(&sample.fields) }.into(),
        data: sample.data.map(|access| data(access, tables)),
        branches: (!sample.branches.is_empty()).then(|| List(branches.collect())),
        stack_end: sample.end,
        ..SampleLine::default()
    }
}

fn waker(waker: Waker, tables: &Tables) -> WakerKeys<'_> {
    let thread = tables.thread(waker.thread);
    let frames: Vec<_> = tables.frames(waker.stack).collect();
    let stack = frames.into_iter().rev().flat_map(|frame| functions(frame, tables).0);
    WakerKeys {
        kind: waker.kind,
        name: tables.string(waker.name).into(),
        pid: (waker.thread != 0).then_some(thread.pid),
        tid: (waker.thread != 0).then_some(thread.tid),
        process: tables.string(thread.process_name).into(),
        args: tables.string(thread.arguments).into(),
        delay_ns: waker.delay_ns,
        stack_end: waker.end,
        stack: Some(List(stack.collect())),
    }
}

fn data(data: DataAccess, tables: &Tables) -> Data<'_> {
    Data {
        address: data.address,
        source: data.source,
        latency: data.latency,
        estimated: data.estimated,
        access: data.access,
        size: data.size,
        variable: tables.string(data.variable).into(),
        variable_offset: data.variable_offset,
        variable_module: (data.module != 0).then(|| in_module(data.module, tables)),
        instruction: (data.instruction != 0).then(|| functions(data.instruction, tables)),
    }
}

/// The functions at one address, outermost first; none for frame 0.
fn functions(id: FrameId, tables: &Tables) -> List<FrameOrName<'_>> {
    let frame = tables.frame(id);
    let functions = frame.locations.iter().enumerate().map(|(depth, location)| FrameKeys {
        function: tables.string(location.function).into(),
        file: tables.string(location.file).into(),
        line: location.line,
        inlined: depth > 0,
        unnamed: frame.unnamed,
        interpreter: frame.interpreter,
        address: frame.address,
        function_offset: frame.function_offset,
        ..in_module(frame.module, tables)
    });
    List(functions.filter(|_| id != 0).map(FrameOrName).collect())
}

fn in_module(id: ModuleId, tables: &Tables) -> FrameKeys<'_> {
    let module = tables.module(id);
    let is_text = str::from_utf8(&module.path).is_ok();
    FrameKeys {
        module: tables.string(module.name).into(),
        kind: module.kind,
        path: String::from_utf8_lossy(&module.path).into(),
        path_bytes: if is_text { String::new() } else { hex(&module.path) }.into(),
        build_id: hex(&module.build_id).into(),
        ..FrameKeys::default()
    }
}

fn offset(time_ns: u64, header: &Header) -> Exact {
    Exact(i128::from(time_ns) - i128::from(header.start_ns))
}

/// The index, if the name alone would lead to an earlier event.
fn event_index(index: u32, header: &Header) -> Option<u32> {
    let (earlier, event) = (&header.events[..index as usize], &header.events[index as usize]);
    earlier.iter().any(|other| other.name == event.name).then_some(index)
}
