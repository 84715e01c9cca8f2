//! Asks the running kernel for one name at a time, which takes privileges. It is exact about where
//! each function ends, is never out of date, and saves printing the whole of `/proc/kallsyms`.

use std::ffi::CStr;
use std::time::Instant;

use perfpipe_formats::raw::{KernelImage, KernelSymbol};

use super::kallsyms::ends_text;
use super::{NameSource, RECHECK, running};
use crate::bpf::{Builder, Programs};
use crate::sys::bpf::Program;

pub(super) struct BpfNames {
    programs: Programs,
    name_address: Program,
    /// The functions outside the kernel proper that were given out.
    loaded: Vec<KernelSymbol>,
    checked: Instant,
}

impl BpfNames {
    /// `None` unless the kernel answers, and has a function at `known_address`.
    pub(super) fn new(known_address: u64) -> Option<Self> {
        let programs = Builder::new().ok()?.finish().ok()?;
        let name_address = programs.load("name_address").ok()?;
        let names = Self { programs, name_address, loaded: Vec::new(), checked: Instant::now() };
        names.symbol(known_address).map(|_| names)
    }

    fn symbol(&self, address: u64) -> Option<KernelSymbol> {
        self.name_address.run(address).ok()?;
        let text = self.programs.map("symbol_text").get(0).ok()?;
        parse(&CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy(), address)
    }
}

impl NameSource for BpfNames {
    fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        self.symbol(address).filter(|symbol| symbol.module.is_empty())
    }

    fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        self.symbol(address).inspect(|symbol| self.loaded.push(symbol.clone()))
    }

    fn module(&self, name: &str) -> Option<KernelImage> {
        running::module(name)
    }

    fn reload(&mut self) -> bool {
        if self.checked.elapsed() < RECHECK {
            return false;
        }
        self.checked = Instant::now();
        let is_there = |symbol: &KernelSymbol| self.symbol(symbol.address).as_ref() == Some(symbol);
        let has_changed = !self.loaded.iter().all(is_there);
        if has_changed {
            self.loaded.clear();
        }
        has_changed
    }
}

/// Reads what the kernel says of `address`, such as `name+0x1c/0x90 [module]`.
fn parse(text: &str, address: u64) -> Option<KernelSymbol> {
    let (position, module) = text.split_once(" [").unwrap_or((text, ""));
    let (name, extent) = position.rsplit_once("+0x")?;
    let (offset, length) = extent.split_once("/0x")?;
    let (offset, length) =
        (u64::from_str_radix(offset, 16).ok()?, u64::from_str_radix(length, 16).ok()?);
    let module = if is_bpf(name) { "bpf" } else { module.trim_end_matches(']') }.to_owned();
    let symbol = KernelSymbol {
        address: address.checked_sub(offset)?,
        length,
        name: name.to_owned(),
        module,
    };
    (offset < length && !ends_text(name)).then_some(symbol)
}

/// Only its name tells generated code from the kernel's own functions that deal with BPF.
fn is_bpf(name: &str) -> bool {
    let tag = name.strip_prefix("bpf_prog_").and_then(|rest| rest.get(..16));
    let key = name.strip_prefix("bpf_trampoline_");
    tag.is_some_and(|tag| tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || key.is_some_and(|key| key.starts_with(|c: char| c.is_ascii_digit()))
        || name == "bpf_dispatcher_xdp"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_and_bpf_programs_are_told_from_the_kernel() {
        let read = |text| parse(text, 0x1010).map(|s| (s.address, s.length, s.module));
        assert_eq!(read("bpf_prog_run+0x10/0x20"), Some((0x1000, 0x20, String::new())));
        assert_eq!(read("submit+0x0/0x8 [brd]"), Some((0x1010, 8, "brd".into())));
        assert_eq!(read("bpf_prog_0123456789abcdef_f+0x1/0x2"), Some((0x100f, 2, "bpf".into())));
        assert_eq!((read("0x1010"), read("_etext+0x10/0x1000")), (None, None));
    }

    #[test]
    #[ignore = "needs root"]
    fn the_kernel_agrees_with_its_list() {
        let mut list = running::kallsyms();
        let (_, start) = list.first_of(&["_text", "_stext"]).unwrap();
        let (_, end) = list.first_of(&["_etext"]).unwrap();
        let mut names = BpfNames::new(start).expect("the tests run as root");
        for address in (start..end).step_by(9973) {
            assert_eq!(names.core_symbol(address), list.core_symbol(address), "{address:x}");
        }
    }
}
