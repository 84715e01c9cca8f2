//! Generic events on an Arm processor with several kinds of core.
//!
//! Before Linux 6.6, Arm's PMUs refuse a generic event that names its PMU. Such an event is opened
//! as the architecture's event that the kernel would have chosen for it.

use std::fs;
use std::path::Path;

use super::generic::Generic;

/// Each generic event and its names in sysfs, in order of preference.
const HARDWARE: &[(&str, &[&str])] = &[
    ("cycles", &["cpu_cycles"]),
    ("instructions", &["inst_retired"]),
    ("cache-references", &["l1d_cache"]),
    ("cache-misses", &["l1d_cache_refill"]),
    ("branches", &["br_retired", "pc_write_retired"]),
    ("branch-misses", &["br_mis_pred"]),
    ("bus-cycles", &["bus_cycles"]),
    ("stalled-cycles-frontend", &["stall_frontend"]),
    ("stalled-cycles-backend", &["stall_backend"]),
];

/// A later kernel knows better events than these for some cores.
const CACHES: &[(&str, &[&str])] = &[
    ("L1-dcache-loads", &["l1d_cache"]),
    ("L1-dcache-load-misses", &["l1d_cache_refill"]),
    ("L1-icache-loads", &["l1i_cache"]),
    ("L1-icache-load-misses", &["l1i_cache_refill"]),
    ("dTLB-loads", &["l1d_tlb"]),
    ("dTLB-load-misses", &["l1d_tlb_refill"]),
    ("iTLB-loads", &["l1i_tlb"]),
    ("iTLB-load-misses", &["l1i_tlb_refill"]),
    ("LLC-loads", &["ll_cache_rd"]),
    ("LLC-load-misses", &["ll_cache_miss_rd"]),
    ("branch-loads", &["br_pred"]),
    ("branch-load-misses", &["br_mis_pred"]),
];

/// The names under which `generic` is to be looked for in sysfs, on the machine at `root`.
pub(super) fn aliases_of(generic: Generic, root: &Path) -> &'static [&'static str] {
    let caches = if takes_extended_types(root) { &[] } else { CACHES };
    let mut known = HARDWARE.iter().chain(caches);
    known.find(|(name, _)| Generic::named(name) == Some(generic)).map_or(&[], |(_, names)| names)
}

fn takes_extended_types(root: &Path) -> bool {
    let release = fs::read_to_string(root.join("proc/sys/kernel/osrelease")).unwrap_or_default();
    let numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    numbers.take(2).ge([6u32, 6])
}
