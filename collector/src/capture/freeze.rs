//! Recognises the kernels on which copying a stack with BPF can freeze the machine.
//!
//! With `CONFIG_HARDENED_USERCOPY`, their `bpf_probe_read_user` takes `vmap_area_lock` to check its
//! destination. In an interrupt that found the lock held, it waits for ever.

use std::fs;

type Version = (u32, u32, u32);

/// Whether the running kernel has the fault, or cannot be shown not to.
pub(crate) fn is_possible() -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (release, build) = (read("/proc/sys/kernel/osrelease"), read("/proc/sys/kernel/version"));
    upstream_version(&release, &build, &read("/proc/version_signature")).is_none_or(is_affected)
}

fn is_affected(version: Version) -> bool {
    ((5, 19, 0)..(6, 1, 36)).contains(&version) || ((6, 2, 0)..(6, 3, 10)).contains(&version)
}

/// Debian and Ubuntu give every release of a series the patch level 0. Debian has the true one in
/// `uname -v`, and Ubuntu at the end of its version signature.
fn upstream_version(release: &str, build: &str, signature: &str) -> Option<Version> {
    let stated = parse(release)?;
    let of_debian = build.split_once("Debian ").map(|(_, package)| {
        let package = package.split_whitespace().next().unwrap_or_default();
        package.split_once(':').map_or(package, |(_epoch, version)| version)
    });
    let hidden = of_debian.or(signature.split_whitespace().last()).and_then(parse);
    Some(hidden.filter(|&(major, minor, _)| stated == (major, minor, 0)).unwrap_or(stated))
}

fn parse(text: &str) -> Option<Version> {
    let numbers = text.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?;
    let mut numbers = numbers.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn freezes(release: &str, build: &str, signature: &str) -> bool {
        upstream_version(release, build, signature).is_none_or(is_affected)
    }

    #[test]
    fn the_affected_series_end_where_the_fix_arrived() {
        for release in ["5.19.17", "6.0.19-300.fc37", "6.1.35\n", "6.1-rc2", "6.2.16", "6.3.9", ""]
        {
            assert!(freezes(release, "#1 SMP", ""), "{release}");
        }
        for release in ["5.18.19", "6.1.36-arch1", "6.3.10", "6.4.0", "6.12.48+deb13", "7.0"] {
            assert!(!freezes(release, "#1 SMP", ""), "{release}");
        }
    }

    #[test]
    fn a_hidden_patch_level_counts_only_if_it_is_of_the_same_series() {
        let debian =
            |package| freezes("6.1.0-9-amd64", &format!("#1 SMP Debian {package} (x)"), "");
        assert!(debian("6.1.27-1") && debian("6.5.3-1") && debian("unknown"));
        assert!(!debian("6.1.38-4~bpo11+1") && !debian("1:6.1.63-1+rpt1"));
        let ubuntu = |signature| freezes("6.1.0-1036-oem", "#36-Ubuntu SMP", signature);
        assert!(ubuntu("Ubuntu 6.1.0-1015.15-oem 6.1.25\n") && ubuntu(""));
        assert!(!ubuntu("Ubuntu 6.1.0-1036.36-oem 6.1.73\n"));
        assert!(freezes("6.1.20", "#1 Debian 6.1.38-4", ""));
    }
}
