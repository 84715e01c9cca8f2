//! Parses the durations, sizes and percentages of command lines.

use std::time::Duration;

fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..digits].parse().ok()?, text[digits..].trim_start()))
}

/// A duration with a unit, such as `500ms`. A bare number is refused, since perf reads some as
/// milliseconds and others as seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let bad = || "expected a number and one of ns, us, ms, s, m, h, d, such as 500ms".to_owned();
    let (number, unit) = split(text).ok_or_else(bad)?;
    let nanoseconds = match unit {
        "ns" => 1.0,
        "us" | "µs" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "m" | "min" => 60e9,
        "h" => 3600e9,
        "d" => 86400e9,
        "" => return Err(format!("give a unit, as in {number}ms or {number}s")),
        _ => return Err(bad()),
    };
    whole(number * nanoseconds).map(Duration::from_nanos)
}

/// A duration in which a bare number is seconds.
pub fn seconds(text: &str) -> Result<Duration, String> {
    match split(text) {
        Some((number, "")) => whole(number * 1e9).map(Duration::from_nanos),
        _ => duration(text),
    }
}

/// A number of bytes, such as `8192` or `64K`. Units are powers of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let bad = || "expected a number of bytes, or one with K, M or G, such as 64K".to_owned();
    let (number, unit) = split(text).ok_or_else(bad)?;
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return Err(bad()),
    };
    whole(number * f64::from(1 << shift))
}

/// A percentage, with or without its sign: `5%` and `5` both give 5.
pub fn percent(text: &str) -> Result<f64, String> {
    match split(text) {
        Some((number, "" | "%")) if number.is_finite() => Ok(number),
        _ => Err("expected a percentage, such as 5%".to_owned()),
    }
}

/// The bound leaves room to add such a value to a clock's reading.
fn whole(value: f64) -> Result<u64, String> {
    if value < 2f64.powi(62) { Ok(value.round() as u64) } else { Err("too large".to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_scale() {
        assert_eq!(duration("1.5s"), Ok(Duration::from_millis(1500)));
        assert_eq!(seconds("0.25"), Ok(Duration::from_millis(250)));
        assert_eq!(seconds("2m"), Ok(Duration::from_secs(120)));
        assert_eq!(size("64K"), Ok(65536));
        assert_eq!(percent("0.5%"), Ok(0.5));
    }

    #[test]
    fn bad_values_say_what_is_expected() {
        assert_eq!(duration("500"), Err("give a unit, as in 500ms or 500s".to_owned()));
        for bad in ["", "-1s", "1e99s", "nan", "1..2s", "99999999999999d"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
        assert!(size("1T").is_err() && percent("5x").is_err());
    }
}
