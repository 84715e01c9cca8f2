//! The text of each frame of folded text.

use std::borrow::Cow;

use perfpipe_formats::folded::frame_name;
use perfpipe_formats::named::{ModuleKind, Tables, ThreadId};
use perfpipe_profile::{Detail, FrameKind, Label};

use super::options::{Group, Options};

/// What the text shows of a frame.
pub(super) fn detail(&Options { lines, annotate, .. }: &Options) -> Detail {
    Detail { file: lines, line: lines, kind: annotate, inlining: annotate, ..Detail::NAME }
}

/// The text of a label of a tree that has that detail.
pub(super) fn text<'a>(label: Label<'a>, options: &Options) -> Cow<'a, str> {
    let Label::Code(frame) = label else { return frame_name(label.name()) };
    let mut name = frame.function.to_owned();
    if frame.line > 0 {
        let file = frame.file.rsplit('/').next().unwrap_or_default();
        // The name of a script's function ends with its file already.
        name.truncate(name.strip_suffix(&format!(" ({file})")).map_or(name.len(), str::len));
        name += &format!(" ({file}:{})", frame.line);
    }
    name += match frame.kind {
        _ if !options.annotate => "",
        FrameKind::Code(ModuleKind::Kernel) => "_[k]",
        _ if frame.is_inlined() => "_[i]",
        FrameKind::Code(ModuleKind::Jit | ModuleKind::Script) => "_[j]",
        FrameKind::Code(ModuleKind::User) | FrameKind::Marker(_) => "",
    };
    frame_name(&name).into_owned().into()
}

/// The outermost frame that `group` gives a sample, if it gives one.
pub(super) fn of_group(
    group: &Group,
    id: ThreadId,
    cpu: Option<u32>,
    tables: &Tables,
) -> Option<String> {
    let (header, thread) = (tables.header(), tables.thread(id));
    let name = |id| Some(tables.string(id)).filter(|name| !name.is_empty());
    let own = name(thread.name).unwrap_or("[unnamed]");
    let process = name(thread.process_name).unwrap_or(own);
    Some(match group {
        // A gap may be of no known thread, and a converted profile may have no threads at all.
        Group::Thread | Group::Process | Group::Args | Group::Pid | Group::Tid if id == 0 => {
            return None;
        }
        Group::Thread => own.to_owned(),
        Group::Process => process.to_owned(),
        Group::Args => name(thread.command_line()).unwrap_or(own).to_owned(),
        Group::Pid => format!("{process}-{}", thread.pid),
        Group::Tid => format!("{own}-{}/{}", thread.pid, thread.tid),
        Group::Cgroup(key) => match key.of(tables.string(thread.cgroup)) {
            Some(value) => value.into_owned(),
            None => format!("[no {}]", key.name()),
        },
        Group::Cpu => cpu.map_or("[no cpu]".to_owned(), |cpu| format!("cpu{cpu}")),
        Group::Host => of_host(&header.host).to_owned(),
        Group::Label(key) => match header.label(key) {
            Some(value) => format!("{key}={value}"),
            None => format!("[no {key}]"),
        },
    })
}

pub(super) fn of_host(host: &str) -> &str {
    if host.is_empty() { "[no host]" } else { host }
}
