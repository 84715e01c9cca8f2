//! What `/proc` and `/sys` say about the running kernel.

use std::fs::{self, File};
use std::io::BufReader;

use perfpipe_binary::build_id;
use perfpipe_formats::raw::KernelImage;
use rustix::thread::CapabilitySet;

use super::kallsyms::Kallsyms;
use crate::privilege::{cure, sysctl};

const UNLISTED: &str = "/proc/kallsyms is missing or empty: record outside the container, or on a \
                        kernel with CONFIG_KALLSYMS";

/// The kernel itself, given its list of symbols.
pub(super) fn image(symbols: &mut Kallsyms) -> KernelImage {
    let anchor = symbols.first_of(&["_text", "_stext"]);
    let is_hidden_from_all =
        || fs::read("/proc/sys/kernel/kptr_restrict").is_ok_and(|text| text.starts_with(b"2"));
    let unnamed_because = match anchor {
        None => UNLISTED.to_owned(),
        Some((_, 0)) if is_hidden_from_all() => format!(
            "kernel.kptr_restrict is 2, which hides kernel addresses: {}",
            sysctl("kernel.kptr_restrict=1")
        ),
        Some((_, 0)) => format!(
            "this user may not see kernel addresses: {}, or {}",
            cure(CapabilitySet::SYSLOG),
            sysctl("kernel.kptr_restrict=0 kernel.perf_event_paranoid=1")
        ),
        Some(_) => String::new(),
    };
    let (anchor, address) = anchor.unwrap_or_default();
    let build_id = build_id();
    KernelImage { build_id, address, anchor, unnamed_because, ..KernelImage::default() }
}

pub(super) fn kallsyms() -> Kallsyms {
    let file = File::open("/proc/kallsyms");
    file.map_or_else(|_| Kallsyms::empty(), |file| Kallsyms::new(BufReader::new(file)))
}

/// The build id of the running kernel, or nothing.
pub(super) fn build_id() -> Vec<u8> {
    build_id::of_notes(&fs::read("/sys/kernel/notes").unwrap_or_default())
}

pub(super) fn module_build_id(name: &str) -> Vec<u8> {
    let notes = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id"));
    build_id::of_notes(&notes.unwrap_or_default())
}

/// The module called `name`, with its build id.
pub(super) fn module(name: &str) -> Option<KernelImage> {
    let module = modules().into_iter().find(|module| module.module == name)?;
    Some(KernelImage { build_id: module_build_id(name), ..module })
}

pub(super) fn modules() -> Vec<KernelImage> {
    fs::read_to_string("/proc/modules")
        .unwrap_or_default()
        .lines()
        .filter_map(parse_module)
        .collect()
}

/// Reads a line such as `fuse 176128 1 - Live 0xffffffffc0a00000 (E)`.
fn parse_module(line: &str) -> Option<KernelImage> {
    let [name, length, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
    let (module, length) = (name.to_owned(), length.parse().ok()?);
    Some(KernelImage { module, address, length, ..KernelImage::default() })
}
