//! The figures that follow from counts: CPUs used, GHz, instructions per cycle and miss rates.

use perfpipe_formats::Event;

use crate::events::{Generic, ResolvedEvent};

/// An event, the one that it is divided by, a factor, and what the result is.
const RATIOS: [(&str, &str, f64, &str); 11] = [
    ("instructions", "cycles", 1.0, "instructions per cycle"),
    ("branch-misses", "branches", 100.0, "% of branches"),
    ("cache-misses", "cache-references", 100.0, "% of cache references"),
    ("stalled-cycles-frontend", "cycles", 100.0, "% of cycles"),
    ("stalled-cycles-backend", "cycles", 100.0, "% of cycles"),
    ("L1-dcache-load-misses", "L1-dcache-loads", 100.0, "% of L1 data cache loads"),
    ("L1-icache-load-misses", "L1-icache-loads", 100.0, "% of L1 instruction cache loads"),
    ("LLC-load-misses", "LLC-loads", 100.0, "% of last-level cache loads"),
    ("LLC-store-misses", "LLC-stores", 100.0, "% of last-level cache stores"),
    ("dTLB-load-misses", "dTLB-loads", 100.0, "% of data TLB loads"),
    ("iTLB-load-misses", "iTLB-loads", 100.0, "% of instruction TLB loads"),
];

/// A number derived from a row's count.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// The number.
    pub value: f64,
    /// The words after it, such as `GHz` or `% of branches`.
    pub unit: &'static str,
}

/// The figure for `count` of `event`, given `all` counts of the same part.
pub(super) fn figure(
    event: &ResolvedEvent,
    count: f64,
    all: &[(&ResolvedEvent, f64)],
    elapsed_ns: f64,
) -> Option<Figure> {
    let is = |event: &ResolvedEvent, name| {
        event.generic.is_some() && event.generic == Generic::named(name)
    };
    let is_clock = |event: &ResolvedEvent| event.description.unit == Event::NANOSECONDS;
    let cpu_ns = all.iter().find(|(other, _)| is_clock(other)).map(|&(_, ns)| ns);
    let ratio =
        RATIOS.iter().filter(|(name, ..)| is(event, name)).find_map(|&(_, base, factor, unit)| {
            let (_, base) =
                all.iter().find(|(other, _)| is(other, base) && watch_the_same(event, other))?;
            Some((factor * count / base, unit))
        });
    let (value, unit) = match (ratio, cpu_ns) {
        (Some(ratio), _) => ratio,
        _ if is_clock(event) => (count / elapsed_ns, "CPUs used"),
        (_, Some(cpu_ns)) if event.description.unit == Event::CYCLES => (count / cpu_ns, "GHz"),
        (_, Some(cpu_ns)) if event.display_unit.is_empty() => {
            (1e9 * count / cpu_ns, "per CPU second")
        }
        _ => (1e9 * count / elapsed_ns, "per second"),
    };
    value.is_finite().then_some(Figure { value, unit })
}

/// `instructions:u` must not be divided by `cycles:k`, nor one kind of core's by another's.
fn watch_the_same(a: &ResolvedEvent, b: &ResolvedEvent) -> bool {
    let watched = |event: &ResolvedEvent| {
        let attr = event.counters[0].attr;
        let modes =
            [attr.exclude_user(), attr.exclude_kernel(), attr.exclude_guest(), attr.exclude_host()];
        (modes, event.counters.iter().map(|counter| counter.cpus.clone()).collect::<Vec<_>>())
    };
    watched(a) == watched(b)
}

#[cfg(test)]
mod tests {
    use perfpipe_formats::EventKind;

    use super::*;
    use crate::events::Counter;

    fn event(name: &str) -> ResolvedEvent {
        let generic = Generic::named(name.trim_end_matches(":u")).unwrap();
        let mut counter = Counter::new(generic.type_, generic.config);
        counter.attr.set_exclude_kernel(name.ends_with(":u").into());
        let event = ResolvedEvent::new(name, EventKind::Counter, generic.unit(), vec![counter]);
        ResolvedEvent { generic: Some(generic), ..event }
    }

    #[test]
    fn each_count_is_divided_by_its_partner_with_the_same_modes() {
        let cases = [
            ("task-clock", 2e9, "2 CPUs used"),
            ("cpu-cycles", 6e9, "3 GHz"),
            ("instructions", 9e9, "1.5 instructions per cycle"),
            ("instructions:u", 8.0, "4 per CPU second"),
            ("LLC-loads", 400.0, "200 per CPU second"),
            ("LLC-read-miss", 100.0, "25 % of last-level cache loads"),
            ("branches", 0.0, "0 per CPU second"),
            ("branch-misses", 0.0, ""),
        ];
        let events = cases.map(|(name, ..)| event(name));
        let counts: Vec<_> = events.iter().zip(cases.map(|(_, count, _)| count)).collect();
        for (event, (_, count, expected)) in events.iter().zip(cases) {
            let shown =
                figure(event, count, &counts, 1e9).map(|f| format!("{} {}", f.value, f.unit));
            assert_eq!(shown.unwrap_or_default(), expected);
        }
    }
}
