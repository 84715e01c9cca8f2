//! What rows can be grouped by, and each key's value for a sample or a frame.

mod cells;

use std::collections::BTreeSet;

use perfpipe_formats::named::{Item, Sample, Tables};
use perfpipe_formats::{Event, Field, Header, Value};
use perfpipe_profile::{CgroupKey, DisplayFrame, Numbering};

use super::roster::{Per, Roster, Task};
use super::view::Unanswerable;

/// Something that samples differ in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The thread's name.
    Comm,
    /// The name of the process.
    Process,
    /// The command line of the process, or else its name.
    Args,
    /// The cgroup, or what its path tells. A field or a label of the same name takes its place.
    Cgroup(CgroupKey),
    /// The process.
    Pid,
    /// The thread.
    Tid,
    /// The CPU.
    Cpu,
    /// The machine.
    Host,
    /// The program or library.
    Module,
    /// The function.
    Function,
    /// The source file.
    File,
    /// The source line.
    Line,
    /// A field of a tracepoint or probe or, failing that, a label of the recording.
    Field(String),
}

const BUILT_IN: [(Key, &str); 20] = [
    (Key::Comm, "comm"),
    (Key::Process, "process"),
    (Key::Args, "args"),
    (Key::Pid, "pid"),
    (Key::Tid, "tid"),
    (Key::Cpu, "cpu"),
    (Key::Host, "host"),
    (Key::Cgroup(CgroupKey::Path), CgroupKey::Path.name()),
    (Key::Cgroup(CgroupKey::Unit), CgroupKey::Unit.name()),
    (Key::Cgroup(CgroupKey::Container), CgroupKey::Container.name()),
    (Key::Cgroup(CgroupKey::Pod), CgroupKey::Pod.name()),
    (Key::Module, "module"),
    (Key::Function, "function"),
    (Key::File, "file"),
    (Key::Line, "line"),
    // perf's spellings.
    (Key::Module, "dso"),
    (Key::Function, "symbol"),
    (Key::Function, "sym"),
    (Key::File, "srcfile"),
    (Key::Line, "srcline"),
];

impl Key {
    /// The key called `name`. `field:NAME` is a field even if a built-in key has that name.
    pub fn named(name: &str) -> Self {
        let built_in = BUILT_IN.into_iter().find(|(_, known)| *known == name);
        let field = name.strip_prefix("field:").or(name.strip_prefix("label:")).unwrap_or(name);
        built_in.map_or_else(|| Self::Field(field.to_owned()), |(key, _)| key)
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Field(name) => name,
            _ => BUILT_IN.iter().find(|(key, _)| key == self).map_or("", |(_, name)| name),
        }
    }

    pub(super) fn is_of_code(&self) -> bool {
        matches!(self, Self::Module | Self::Function | Self::File | Self::Line)
    }
}

/// The value of one key. Text is kept by its number in [`Keys`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    None,
    Text(u32),
    Signed(i64),
    Unsigned(u64),
    Pointer(u64),
    Task(Task),
    Function { name: u32, is_kernel: bool },
    Line { file: u32, line: u32 },
}

/// Where one event's samples have the value of one key.
#[derive(Clone)]
enum KeyValue {
    BuiltIn,
    Field(Field),
    Fixed(Part),
}

/// Reads the values of some keys, and shows them.
#[derive(Clone, Default)]
pub(super) struct Keys {
    keys: Vec<Key>,
    /// A field hides the built-in key of its name.
    prefers_fields: bool,
    texts: Numbering<String>,
    roster: Roster,
    /// By event of the current stream, then by key.
    values: Vec<Vec<KeyValue>>,
    /// Every field and label so far.
    known: BTreeSet<String>,
}

impl Keys {
    pub(super) fn new(wanted: &[Key], prefers_fields: bool) -> Self {
        let is_first = |(index, key): &(usize, &Key)| !wanted[..*index].contains(key);
        let keys = wanted.iter().enumerate().filter(is_first).map(|(_, key)| key.clone());
        Self { keys: keys.collect(), prefers_fields, ..Self::default() }
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Keeps up with the stream.
    pub(super) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        self.roster.follow(item, wanted, tables);
        if let Item::Start = item {
            let header = tables.header();
            let fields = header.events.iter().flat_map(|event| &event.fields);
            self.known.extend(fields.map(|field| field.name.clone()));
            self.known.extend(header.labels.iter().map(|label| label.key.clone()));
            self.values = header.events.iter().map(|event| self.values(event, header)).collect();
        }
    }

    fn values(&mut self, event: &Event, header: &Header) -> Vec<KeyValue> {
        let value = |key: &Key| match (key, event.field(key.name())) {
            (Key::Field(_) | Key::Cgroup(_), Some(field)) => KeyValue::Field(field.clone()),
            (_, Some(field)) if self.prefers_fields => KeyValue::Field(field.clone()),
            (Key::Field(name), None) => KeyValue::Fixed(
                header
                    .label(name)
                    .map_or(Part::None, |value| Part::Text(self.texts.number_of(value))),
            ),
            (Key::Cgroup(_), None) => header.label(key.name()).map_or(KeyValue::BuiltIn, |value| {
                KeyValue::Fixed(Part::Text(self.texts.number_of(value)))
            }),
            (Key::Host, _) => {
                KeyValue::Fixed(Part::Text(self.texts.number_of(header.host.as_str())))
            }
            _ => KeyValue::BuiltIn,
        };
        self.keys.iter().map(value).collect()
    }

    /// Refuses a key that no input has.
    pub(super) fn check(&self, flag: &str) -> Result<(), Unanswerable> {
        let mut fields = self.keys.iter().filter(|key| matches!(key, Key::Field(_)));
        fields.try_for_each(|key| self.check_field(flag, key.name()))
    }

    pub(super) fn check_field(&self, flag: &str, name: &str) -> Result<(), Unanswerable> {
        if self.known.contains(name) {
            return Ok(());
        }
        let problem = format!("{flag} {name}: no event has such a field");
        let fields = self.known.iter().map(String::as_str).filter(|f| !f.starts_with("common_"));
        let own = BUILT_IN.iter().map(|(_, name)| *name).take(15);
        Err(match self.prefers_fields {
            true => Unanswerable::with_nearest(&problem, name, fields),
            false => Unanswerable::with_nearest(&problem, name, fields.chain(own)),
        })
    }

    /// Replaces `parts` with the sample's value of each key. Those of code are left out.
    pub(super) fn read_sample(&mut self, sample: &Sample, tables: &Tables, parts: &mut Vec<Part>) {
        let Self { keys, texts, roster, values, .. } = self;
        let thread = tables.thread(sample.thread);
        let part = |(key, value): (&Key, &KeyValue)| match (value, key) {
            (KeyValue::Fixed(part), _) => *part,
            (KeyValue::Field(field), _) => match field.read(&sample.fields) {
                None => Part::None,
                Some(Value::Unsigned(number)) => Part::Unsigned(number),
                Some(Value::Signed(number @ 0..)) => Part::Unsigned(number as u64),
                Some(Value::Signed(number)) => Part::Signed(number),
                Some(Value::Pointer(address)) => Part::Pointer(address),
                Some(Value::Text(text)) => Part::Text(texts.number_of(&*text)),
                Some(array) => Part::Text(texts.number_of(array.to_string().as_str())),
            },
            (_, Key::Comm) => Part::Text(texts.number_of(tables.string(thread.name))),
            (_, Key::Process) => Part::Text(texts.number_of(tables.string(thread.process_name))),
            (_, Key::Args) => Part::Text(texts.number_of(tables.string(thread.command_line()))),
            (_, Key::Cgroup(key)) => key
                .of(tables.string(thread.cgroup))
                .map_or(Part::None, |value| Part::Text(texts.number_of(&*value))),
            (_, Key::Pid) => Part::Task(roster.meet(sample.thread, tables).within(Per::Process)),
            (_, Key::Tid) => Part::Task(roster.meet(sample.thread, tables)),
            (_, Key::Cpu) => sample.cpu.map_or(Part::None, |cpu| Part::Unsigned(cpu.into())),
            _ => Part::None,
        };
        parts.clear();
        parts.extend(keys.iter().zip(&values[sample.event as usize]).map(part));
    }

    /// Fills in the keys of code, which [`Keys::read_sample`] leaves out.
    pub(super) fn read_frame(&mut self, frame: DisplayFrame<'_>, parts: &mut [Part]) {
        let is_kernel = frame.kind.is_kernel();
        for (key, part) in self.keys.iter().zip(parts).filter(|(_, part)| **part == Part::None) {
            *part = match key {
                Key::Module | Key::Function if frame.kind.marker().is_some() => {
                    Part::Text(self.texts.number_of(frame.function))
                }
                Key::Module => Part::Text(self.texts.number_of(frame.module)),
                Key::Function => {
                    Part::Function { name: self.texts.number_of(frame.function), is_kernel }
                }
                Key::File if !frame.file.is_empty() => Part::Text(self.texts.number_of(frame.file)),
                Key::Line if !frame.file.is_empty() => {
                    Part::Line { file: self.texts.number_of(frame.file), line: frame.line }
                }
                _ => Part::None,
            };
        }
    }

    /// The text of a name; empty for any other value.
    pub(super) fn text(&self, part: Part) -> &str {
        match part {
            Part::Text(id) | Part::Function { name: id, .. } => &self.texts[id],
            _ => "",
        }
    }

    /// Forgets the texts of frames. Parts that were read earlier lose their meaning, so all keys
    /// must be of code.
    pub(super) fn forget_texts(&mut self) {
        debug_assert!(self.keys.iter().all(Key::is_of_code));
        self.texts = Numbering::default();
    }
}
