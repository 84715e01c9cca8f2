//! Lists of CPUs, as users and sysfs write them.

use std::io;

/// Far above any real machine; it bounds what a range expands to.
const HIGHEST_CPU: u32 = 65_535;

/// Parses a list such as `0-3,8` into sorted numbers. Empty text is an empty list.
pub fn parse(text: &str) -> Result<Vec<u32>, String> {
    let bad = || "expected a list of CPUs, such as 0-3,8".to_owned();
    let number = |text: &str| text.trim().parse::<u32>().ok().filter(|&cpu| cpu <= HIGHEST_CPU);
    let mut cpus = std::collections::BTreeSet::new();
    for range in text.trim().split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = number(first).zip(number(last)).filter(|(first, last)| first <= last);
        let (first, last) = range.ok_or_else(bad)?;
        cpus.extend(first..=last);
    }
    Ok(cpus.into_iter().collect())
}

/// The CPUs that are online now.
pub(crate) fn online() -> io::Result<Vec<u32>> {
    match std::fs::read_to_string("/sys/devices/system/cpu/online") {
        Ok(text) => parse(&text).map_err(io::Error::other),
        // Some containers have no sysfs.
        Err(_) => {
            let text = std::fs::read_to_string("/proc/stat")?;
            let number = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok();
            Ok(text.lines().filter_map(number).collect())
        }
    }
}

/// The CPUs that are online, or could be brought online.
pub(crate) fn present() -> io::Result<Vec<u32>> {
    let text = std::fs::read_to_string("/sys/devices/system/cpu/present").unwrap_or_default();
    parse(&text).ok().filter(|cpus| !cpus.is_empty()).map_or_else(online, Ok)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn ranges_expand_and_bad_lists_are_refused() {
        assert_eq!(parse("8,0-2,1\n"), Ok(vec![0, 1, 2, 8]));
        for bad in ["3-1", "a", "1,,2", "-1", "0-4000000000"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
