//! Dates and times of day, as people read and type them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// `wall_ns` since 1970 in ISO 8601, to the second, in the local time zone and with its offset.
pub fn format_date(wall_ns: u64) -> String {
    let time = Timestamp::from_nanosecond(wall_ns.into()).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// The nanoseconds since 1970 of a time in ISO 8601, which is local unless it has an offset.
pub fn parse_date(text: &str) -> Result<u64, String> {
    let local = || Ok(text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::system())?.timestamp());
    let time = text.parse::<Timestamp>().or_else(|_| local()).map_err(|error: jiff::Error| {
        format!("expected a time such as 2026-03-01T02:10 or 2026-03-01T02:10:30Z ({error})")
    })?;
    Ok(time.as_nanosecond().clamp(0, u64::MAX.into()) as u64)
}
