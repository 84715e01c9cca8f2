//! Recognises the events that mark the entries and the returns of calls.

use perfpipe_formats::{Event, EventKind, Field};

/// An event's name without its subsystem or modifiers, if it is one of `subsystem`'s.
pub fn tracepoint<'a>(name: &'a str, subsystem: &str) -> Option<&'a str> {
    name.strip_prefix(subsystem)?.strip_prefix(':')?.split([':', '/']).next()
}

/// Whether an event is a system call's exit, and the call that it is about; empty for all calls.
pub fn syscall_side(event: &Event) -> Option<(bool, &str)> {
    let name = tracepoint(&event.name, "raw_syscalls").or(tracepoint(&event.name, "syscalls"))?;
    let entry = name.strip_prefix("sys_enter").map(|call| (false, call));
    let (is_exit, call) = entry.or(name.strip_prefix("sys_exit").map(|call| (true, call)))?;
    Some((is_exit, call.trim_start_matches('_')))
}

/// Whether an event is a return probe, if it is a probe at all.
pub fn is_return(event: &Event) -> Option<bool> {
    match event.kind() {
        EventKind::Uprobe | EventKind::Kprobe => Some(false),
        EventKind::Uretprobe | EventKind::Kretprobe => Some(true),
        _ => None,
    }
}

/// The function of a probe that is written `PATH:FUNCTION`.
pub fn probed_function(probe: &str) -> &str {
    match probe.split_once(':') {
        Some((_, function)) if !function.starts_with(':') => function,
        _ => probe,
    }
}

/// Whether `event` is one side of a call, and every hit of it and of its other side is in `events`.
pub fn is_paired(event: &Event, events: &[Event]) -> bool {
    fn side(event: &Event) -> Option<(bool, &str)> {
        let of_probe = || Some((is_return(event)?, event.probe.as_str()));
        syscall_side(event)
            .or_else(of_probe)
            .filter(|_| event.records_every_hit() && !event.internal)
    }
    side(event)
        .is_some_and(|(is_end, call)| events.iter().any(|it| side(it) == Some((!is_end, call))))
}

/// The fields that are a call's arguments or its result, without the number of the system call or
/// the address of the probe.
pub fn call_fields(event: &Event) -> impl Iterator<Item = &Field> {
    let is_number =
        |name| name == "id" && syscall_side(event).is_some_and(|side| side.1.is_empty());
    event.fields.iter().filter(move |it| !it.name.starts_with("__") && !is_number(it.name.as_str()))
}
