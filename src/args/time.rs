//! The value of `--time`.

use std::time::SystemTime;

use perfpipe_profile::{TimeBound, TimeRange, parse_date};

use crate::shell::units;

pub(super) fn range(text: &str) -> Result<TimeRange, String> {
    let text = text.trim();
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
    let ends = ["..", ",", "/"].iter().find_map(|separator| text.split_once(separator));
    let ends = ends.or_else(|| match text.starts_with('-') {
        true => Some((text, "")),
        false => text.split_once('-').filter(|_| !is_date(text)),
    });
    let (start, end) = ends.ok_or(
        "expected START,END, such as 1.5s,4s or 2026-03-01T02:10,2026-03-01T02:15, of which either \
         may be left out; or -10m for the last ten minutes",
    )?;
    let range = TimeRange { start: bound(start.trim(), now_ns)?, end: bound(end.trim(), now_ns)? };
    match (range.start, range.end) {
        (Some(TimeBound::Offset(start)), Some(TimeBound::Offset(end)))
        | (Some(TimeBound::Reading(start)), Some(TimeBound::Reading(end)))
        | (Some(TimeBound::Date(start)), Some(TimeBound::Date(end)))
            if start >= end =>
        {
            Err("the end must come after the start".to_owned())
        }
        _ => Ok(range),
    }
}

fn is_date(text: &str) -> bool {
    text.contains(':') || text.matches('-').count() > 1
}

fn bound(text: &str, now_ns: u64) -> Result<Option<TimeBound>, String> {
    Ok(Some(if text.is_empty() {
        return Ok(None);
    } else if let Some(ago) = text.strip_prefix('-') {
        TimeBound::Date(now_ns.saturating_sub(units::duration(ago)?.as_nanos() as u64))
    } else if is_date(text) {
        TimeBound::Date(parse_date(text)?)
    } else if let Ok(offset) = units::duration(text) {
        TimeBound::Offset(offset.as_nanos() as u64)
    } else {
        TimeBound::Reading(units::seconds(text)?.as_nanos() as u64)
    }))
}
