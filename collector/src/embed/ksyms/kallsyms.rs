//! Reads the text of `/proc/kallsyms`, only as far as the addresses that are asked for.
//!
//! The kernel takes tens of milliseconds to print it all. Its own symbols come first, in order of
//! address; those of modules and of generated code follow in any order.

use std::io::BufRead;

use perfpipe_formats::raw::KernelSymbol;

const PAGE: u64 = 4096;

/// Bounds on what a damaged copy can make a reader hold.
const LINE_BYTES: u64 = 4096;
const NAME_BYTES: usize = 256 << 20;

pub(super) struct Kallsyms {
    /// The lines that have not been read.
    rest: Option<Box<dyn BufRead + Send>>,
    /// Each symbol's name, with a tab and its module if it has one.
    names: String,
    core: Vec<Entry>,
    loaded: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    name_start: u32,
    name_length: u16,
    /// A function starts here. Other symbols only end the one before them.
    is_function: bool,
}

impl Kallsyms {
    pub(super) fn new(text: impl BufRead + Send + 'static) -> Self {
        Self { rest: Some(Box::new(text)), ..Self::empty() }
    }

    pub(super) fn empty() -> Self {
        Self { rest: None, names: String::new(), core: Vec::new(), loaded: Vec::new() }
    }

    /// The address of the first of the kernel's own symbols whose name is among `names`.
    pub(super) fn first_of(&mut self, names: &[&str]) -> Option<(String, u64)> {
        for index in 0.. {
            self.read_while(|this| this.core.len() <= index);
            let entry = self.core.get(index)?;
            if names.contains(&self.name(entry).0) {
                return Some((self.name(entry).0.to_owned(), entry.address));
            }
        }
        None
    }

    /// The function of the kernel proper that covers `address`.
    pub(super) fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        // Modules lie below the kernel on Arm, and there the first line settles it.
        self.read_while(|this| this.core.last().is_none_or(|last| last.address <= address));
        let (entry, next) = around(&self.core, address)?;
        self.symbol(entry, next?.address)
    }

    /// The function of a module or of generated code that can cover `address`. The list has gaps,
    /// so that only the next symbol of the same module proves where a function ends.
    pub(super) fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        self.read_all();
        let (entry, next) = around(&self.loaded, address)?;
        let module = self.name(entry).1;
        let page_end = (entry.address | (PAGE - 1)).checked_add(1)?;
        let end = match next {
            Some(next) if self.name(next).1 == module && !is_generated(module) => next.address,
            Some(next) => next.address.min(page_end),
            None => page_end,
        };
        self.symbol(entry, end).filter(|_| address < end)
    }

    /// The lowest address of any function of `module`.
    pub(super) fn start_of(&mut self, module: &str) -> Option<u64> {
        self.read_all();
        let mut functions = self.loaded.iter().filter(|entry| entry.is_function);
        functions.find(|entry| self.name(entry).1 == module).map(|entry| entry.address)
    }

    pub(super) fn read_all(&mut self) {
        self.read_while(|_| true);
    }

    fn name(&self, entry: &Entry) -> (&str, &str) {
        let text = &self.names[entry.name_start as usize..][..entry.name_length.into()];
        let (name, module) = text.split_once('\t').unwrap_or((text, ""));
        (name, module.trim_matches(['[', ']']))
    }

    fn symbol(&self, entry: &Entry, end: u64) -> Option<KernelSymbol> {
        let (name, module) = self.name(entry);
        let (address, length) = (entry.address, end - entry.address);
        Some(KernelSymbol { address, length, name: name.to_owned(), module: module.to_owned() })
            .filter(|_| entry.is_function)
    }

    fn read_while(&mut self, wanted: impl Fn(&Self) -> bool) {
        let mut line = String::new();
        while wanted(self)
            && let Some(rest) = &mut self.rest
        {
            line.clear();
            let length = std::io::Read::take(rest, LINE_BYTES).read_line(&mut line).unwrap_or(0);
            if length == 0 || self.names.len() > NAME_BYTES {
                self.rest = None;
                self.loaded.sort_by_key(|entry| entry.address);
            }
            self.add(line.trim_end());
        }
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let (address, rest) = line.split_once(' ')?;
        let (kind, name) = rest.split_once(' ')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let is_core = !name.contains('\t');
        // Labels, such as the `$x` that marks Arm code, lie within functions.
        let is_label = name.starts_with('$') || name.starts_with(".L");
        if is_label || is_core && self.core.last().is_some_and(|last| address < last.address) {
            return None;
        }
        let entry = Entry {
            address,
            name_start: self.names.len() as u32,
            name_length: name.len() as u16,
            is_function: matches!(kind, "t" | "T" | "w" | "W") && !ends_text(name),
        };
        self.names.push_str(name);
        if is_core { &mut self.core } else { &mut self.loaded }.push(entry);
        Some(())
    }
}

/// Of the symbols at the last address up to `address`, the one to show, and then the next symbol.
/// The kernel lists aliases best first.
fn around(entries: &[Entry], address: u64) -> Option<(&Entry, Option<&Entry>)> {
    let (before, after) = entries.split_at(entries.partition_point(|e| e.address <= address));
    let start = before.last()?.address;
    let aliases = &before[before.partition_point(|entry| entry.address < start)..];
    Some((aliases.iter().find(|entry| entry.is_function).unwrap_or(&aliases[0]), after.first()))
}

/// The linker's marks for the end of a stretch of code have the type of a function.
pub(super) fn ends_text(name: &str) -> bool {
    matches!(name, "_etext" | "_einittext")
        || name.starts_with("__") && (name.ends_with("_text_end") || name == "__exittext_end")
}

/// Whether this stands for code that the kernel generates, and is not a module.
pub(super) fn is_generated(module: &str) -> bool {
    module == "bpf" || module.starts_with("__builtin__")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const TEXT: &str = "\
        1000 T first\n1000 T _text\n1040 t second\n1050 t $x\n1080 T _etext\n2000 D data\n\
        9100 t late\t[disk]\n9000 t early\t[disk]\nc000 t bpf_prog_1\t[bpf]\nf000 t bpf_prog_2\t[bpf]\n";

    fn describe(symbol: Option<KernelSymbol>) -> String {
        symbol.map_or("-".into(), |s| {
            format!("{} {:x}+{:x} {}", s.name, s.address, s.length, s.module)
        })
    }

    #[test]
    fn a_function_ends_at_the_next_symbol() {
        let mut table = Kallsyms::new(TEXT.as_bytes());
        assert_eq!(table.first_of(&["_text"]), Some(("_text".into(), 0x1000)));
        assert_eq!(describe(table.core_symbol(0x103f)), "first 1000+40 ");
        assert!(table.rest.is_some(), "the rest is not needed yet");
        assert_eq!(describe(table.core_symbol(0x1060)), "second 1040+40 ");
        for outside in [0xfff, 0x1080, 0x2000, 0x9000] {
            assert_eq!(table.core_symbol(outside), None, "{outside:x}");
        }
    }

    #[test]
    fn loaded_code_does_not_reach_over_a_gap() {
        let mut table = Kallsyms::new(TEXT.as_bytes());
        assert_eq!(describe(table.loaded_symbol(0x9001)), "early 9000+100 disk");
        assert_eq!(describe(table.loaded_symbol(0x9fff)), "late 9100+f00 disk");
        assert_eq!(describe(table.loaded_symbol(0xa000)), "-");
        assert_eq!(describe(table.loaded_symbol(0xd000)), "-");
        assert_eq!(table.start_of("disk"), Some(0x9000));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_symbol_covers_the_address_whatever_the_text(
            text in "((f{16}|[0-9a-f]{1,2}) [tD] (é|_etext|\\PC{0,3})(\t\\[[ab]\\])?\n|\\PC{0,5}){0,20}",
            address in prop_oneof![0u64..300, Just(u64::MAX)],
        ) {
            let mut table = Kallsyms::new(std::io::Cursor::new(text));
            for symbol in [table.core_symbol(address), table.loaded_symbol(address)].into_iter().flatten() {
                prop_assert!(address - symbol.address < symbol.length);
            }
        }
    }
}
