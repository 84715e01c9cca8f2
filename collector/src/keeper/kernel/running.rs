//! The names of the running kernel, whose modules and BPF programs come and go.

use std::fs::{self, File};
use std::io::BufReader;
use std::ops::Range;
use std::time::{Duration, Instant};

use perfpipe_formats::raw::{KernelImage, KernelSymbol};

use super::kallsyms::{Kallsyms, is_generated};
use super::{Names, confine};
use crate::keeper::elf;
use crate::sys::loaded;

/// Looking for new code may take this long, and a two-hundredth of the time that has passed.
const ALLOWANCE: Duration = Duration::from_millis(300);
const SHARE: u32 = 200;

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(50);

const HIDDEN: &str = "this user may not see kernel addresses: record as root, or run `sudo sysctl \
                      kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`";
const HIDDEN_FROM_ALL: &str = "kernel.kptr_restrict is 2, which hides kernel addresses: run `sudo sysctl kernel.kptr_restrict=1`";
const UNLISTED: &str = "/proc/kallsyms is missing or empty: record outside the container, or on a \
                        kernel with CONFIG_KALLSYMS";

pub(super) struct Running {
    symbols: Kallsyms,
    modules: Vec<KernelImage>,
    /// `None` until an address outside the kernel proper asks for them.
    bpf_functions: Option<Vec<Range<u64>>>,
    started: Instant,
    looked: Instant,
    spent: Duration,
}

impl Running {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        let (symbols, modules, spent) = (kallsyms(), modules(), Duration::ZERO);
        Self { symbols, modules, bpf_functions: None, started: now, looked: now, spent }
    }

    /// The kernel itself.
    pub(super) fn image(&mut self) -> KernelImage {
        let anchor = self.symbols.first_of(&["_text", "_stext"]);
        let is_hidden_from_all =
            || fs::read("/proc/sys/kernel/kptr_restrict").is_ok_and(|text| text.starts_with(b"2"));
        let unnamed_because = match anchor {
            None => UNLISTED,
            Some((_, 0)) if is_hidden_from_all() => HIDDEN_FROM_ALL,
            Some((_, 0)) => HIDDEN,
            Some(_) => "",
        };
        let (anchor, address) = anchor.unwrap_or_default();
        let (build_id, unnamed_because) = (build_id(), unnamed_because.to_owned());
        KernelImage { build_id, address, anchor, unnamed_because, ..KernelImage::default() }
    }
}

impl Names for Running {
    fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        self.symbols.core_symbol(address)
    }

    fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        let functions = self.bpf_functions.get_or_insert_with(loaded::bpf_functions);
        if let Some(function) = functions.iter().find(|function| function.contains(&address)) {
            let symbol = self.symbols.loaded_name(function.start)?;
            return Some(KernelSymbol { length: function.end - function.start, ..symbol });
        }
        let symbol = self.symbols.loaded_symbol(address)?;
        if is_generated(&symbol.module) {
            // Filters without a symbol lie between BPF programs.
            let ends_earlier = functions.iter().any(|function| function.start == symbol.address);
            return Some(symbol).filter(|_| !ends_earlier);
        }
        let module = self.modules.iter().find(|module| module.module == symbol.module)?;
        confine(module, symbol, address)
    }

    fn module(&self, name: &str) -> Option<KernelImage> {
        let module = self.modules.iter().find(|module| module.module == name)?;
        Some(KernelImage { build_id: module_build_id(name), ..module.clone() })
    }

    fn reload(&mut self) -> bool {
        let now = Instant::now();
        if now < self.looked + PAUSE || self.spent > ALLOWANCE + (now - self.started) / SHARE {
            return false;
        }
        let (modules, functions) = (modules(), loaded::bpf_functions());
        let has_changed = modules != self.modules
            || self.bpf_functions.as_ref().is_some_and(|known| *known != functions);
        (self.modules, self.bpf_functions) = (modules, Some(functions));
        if has_changed {
            self.symbols = kallsyms();
            self.symbols.read_all();
        }
        self.looked = Instant::now();
        self.spent += self.looked - now;
        has_changed
    }
}

pub(super) fn kallsyms() -> Kallsyms {
    let file = File::open("/proc/kallsyms");
    file.map_or_else(|_| Kallsyms::empty(), |file| Kallsyms::new(BufReader::new(file)))
}

/// The build id of the running kernel, or nothing.
pub(super) fn build_id() -> Vec<u8> {
    elf::build_id_of_notes(&fs::read("/sys/kernel/notes").unwrap_or_default())
}

pub(super) fn module_build_id(name: &str) -> Vec<u8> {
    let notes = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id"));
    elf::build_id_of_notes(&notes.unwrap_or_default())
}

fn modules() -> Vec<KernelImage> {
    fs::read_to_string("/proc/modules").unwrap_or_default().lines().filter_map(module).collect()
}

/// Reads a line such as `fuse 176128 1 - Live 0xffffffffc0a00000 (E)`.
fn module(line: &str) -> Option<KernelImage> {
    let [name, length, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
    let (module, length) = (name.to_owned(), length.parse().ok()?);
    Some(KernelImage { module, address, length, ..KernelImage::default() })
}
