//! The syntax of a probe: `uprobe:PATH:TARGET(ARGUMENTS)` or `kprobe:FUNCTION(ARGUMENTS)`.

use perfpipe_formats::EventKind;

use super::error::{Result, refuse};

const PREFIXES: [(&str, EventKind); 4] = [
    ("uprobe:", EventKind::Uprobe),
    ("uretprobe:", EventKind::Uretprobe),
    ("kprobe:", EventKind::Kprobe),
    ("kretprobe:", EventKind::Kretprobe),
];

#[derive(Debug, PartialEq)]
pub(super) struct ProbeSpec<'a> {
    pub(super) kind: EventKind,
    /// All between the kind and the arguments.
    pub(super) label: &'a str,
    /// `None` in the kernel.
    pub(super) file: Option<&'a str>,
    pub(super) target: ProbeTarget<'a>,
    pub(super) arguments: Vec<&'a str>,
}

/// Where in a program a probe goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProbeTarget<'a> {
    /// At the first instruction of the function with this name.
    Function(&'a str),
    /// At this line of the source file whose path ends like this.
    Line(&'a str, u32),
}

impl<'a> ProbeSpec<'a> {
    pub(super) fn is_one(text: &str) -> bool {
        PREFIXES.iter().any(|(prefix, _)| text.starts_with(prefix))
    }

    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let split = |&(prefix, kind)| Some((kind, text.strip_prefix::<&str>(prefix)?));
        let Some((kind, text)) = PREFIXES.iter().find_map(split) else { refuse!("it is no probe") };
        let (label, arguments) = split_arguments(text)?;
        let (file, target) = match (kind, label.split_once(':')) {
            (EventKind::Kprobe | EventKind::Kretprobe, _) => (None, label),
            (_, Some((file, target))) if !file.is_empty() => (Some(file), target),
            _ => refuse!("name the file and the function, as in uprobe:libc:malloc"),
        };
        let line =
            target.rsplit_once(':').and_then(|(source, line)| Some((source, line.parse().ok()?)));
        let target = match line {
            Some((source, line)) => ProbeTarget::Line(source, line),
            None if target.is_empty() => refuse!("the function's name is missing"),
            None => ProbeTarget::Function(target),
        };
        let spec = Self { kind, label, file, target, arguments };
        if spec.is_return() && line.is_some() {
            refuse!("a return probe goes on a function, not on a line");
        }
        Ok(spec)
    }

    pub(super) fn is_return(&self) -> bool {
        matches!(self.kind, EventKind::Uretprobe | EventKind::Kretprobe)
    }
}

/// Only the last parentheses hold arguments; earlier ones choose among C++ overloads.
fn split_arguments(text: &str) -> Result<(&str, Vec<&str>)> {
    if text.matches('(').count() != text.matches(')').count() {
        refuse!("its parentheses do not match");
    }
    let Some((label, list)) = text.strip_suffix(')').and_then(|text| text.rsplit_once('(')) else {
        return Ok((text, Vec::new()));
    };
    Ok((label, list.split([',', ' ']).filter(|argument| !argument.is_empty()).collect()))
}
