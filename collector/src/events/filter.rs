//! Attaches `--filter` expressions to events. The kernel parses them, but answers a mistake with
//! a bare `EINVAL`, so misspelt fields are caught here.

use std::ffi::CString;
use std::sync::LazyLock;

use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;
use regex::Regex;

use super::ResolvedEvent;
use super::error::{Error, Result, refuse};

/// What the kernel offers on every tracepoint.
const BUILT_IN: [&str; 9] = [
    "common_pid",
    "common_type",
    "common_flags",
    "common_preempt_count",
    "common_cpu",
    "cpu",
    "CPU",
    "comm",
    "COMM",
];

/// The name at the start of each comparison.
static COMPARED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]*"|'[^']*'|(?:^|&&|\|\|)[ (!]*([A-Za-z_][A-Za-z0-9_]*)"#)
        .expect("it is valid")
});

/// Gives all of `filters` to the tracepoints and probes among `events`.
pub(super) fn attach(filters: &[String], events: &mut [ResolvedEvent]) -> Result<()> {
    if filters.is_empty() {
        return Ok(());
    }
    let joined: Vec<_> = filters.iter().map(|filter| format!("({filter})")).collect();
    let joined = CString::new(joined.join(" && ")).map_err(Error::new)?;
    let is_traced = |event: &ResolvedEvent| event.counters[0].attr.type_ == PERF_TYPE_TRACEPOINT;
    if !events.iter().any(is_traced) {
        refuse!("--filter works on tracepoints and probes only");
    }
    for event in events.iter_mut().filter(|event| is_traced(event)) {
        filters.iter().try_for_each(|filter| check_fields(filter, event))?;
        event.filter = Some(joined.clone());
    }
    Ok(())
}

fn check_fields(filter: &str, event: &ResolvedEvent) -> Result<()> {
    let fields = event.description.fields.iter().map(|field| field.name.trim_start_matches('%'));
    let fields: Vec<_> = fields.collect();
    let mut names = COMPARED.captures_iter(filter).filter_map(|found| Some(found.get(1)?.as_str()));
    match names.find(|name| !fields.contains(name) && !BUILT_IN.contains(name)) {
        Some(name) => {
            let advice = format!("{} has {}", event.description.name, fields.join(", "));
            Err(Error::unknown("field", name, &fields, &advice))
        }
        None => Ok(()),
    }
}
