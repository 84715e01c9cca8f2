//! Compares names, inlined calls and lines with llvm-symbolizer's.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use perfpipe_binary::{Binary, LinkAddress};

use crate::workshop::{LIBC, Workshop, chains, hex, spread};

#[derive(Debug, PartialEq)]
pub(crate) struct Frame {
    pub(crate) function: String,
    file: PathBuf,
    line: u32,
}

impl Frame {
    fn new(function: &str, file: &str, line: u32) -> Self {
        // llvm-symbolizer joins a relative folder to itself, so only the ends of paths compare.
        let parts = Path::new(file).components().filter(|it| matches!(it, Component::Normal(_)));
        let mut parts: Vec<_> = parts.collect();
        if !file.starts_with('/') {
            parts.drain(..parts.len().saturating_sub(2));
        }
        Self { function: function.to_owned(), file: parts.into_iter().collect(), line }
    }
}

/// How `compare` went.
pub(crate) struct Comparison {
    compared: usize,
    /// Addresses with inlined calls.
    inlined: usize,
    pub(crate) differences: Vec<String>,
}

impl Comparison {
    #[track_caller]
    pub(crate) fn assert_equal_at(&self, addresses: usize, with_inlined_calls: usize) {
        let Self { compared, inlined, differences } = self;
        let some = differences[..differences.len().min(5)].join("\n");
        assert!(differences.is_empty(), "{} of {compared} differ:\n{some}", differences.len());
        assert!(*compared >= addresses && *inlined >= with_inlined_calls, "{compared} {inlined}");
    }
}

/// Compares the frames of `binary` with those that llvm-symbolizer finds with `arguments`.
/// `is_alias` excuses the name of a real function.
pub(crate) fn compare(
    workshop: &Workshop,
    binary: &Binary,
    arguments: &str,
    addresses: &[LinkAddress],
    is_alias: impl Fn(LinkAddress, &str, &str) -> bool,
) -> Comparison {
    let list: String = addresses.iter().map(|address| format!("{:#x}\n", address.0)).collect();
    std::fs::write(workshop.path("addresses"), list).unwrap();
    let output = workshop.run(&format!("<addresses llvm-symbolizer {arguments}"));
    let answers: Vec<_> = output.trim_end().split("\n\n").map(parse).collect();
    assert_eq!(answers.len(), addresses.len());

    let (mut compared, mut inlined, mut differences) = (0, 0, Vec::new());
    for (&address, expected) in addresses.iter().zip(answers) {
        // Between functions, it names the one before.
        let is_padding = binary.symbol(address).is_none() || binary.names(address, true).is_none();
        if expected[0].function == "??" || is_padding && expected.len() == 1 {
            continue;
        }
        let names = binary.names(address, true).unwrap();
        // Of functions that have been merged, it picks one.
        if names.is_merged {
            let listed = &names.locations[0].function;
            let is_listed =
                listed.split('|').all(|it| is_alias(names.start, it, &expected[0].function));
            assert!(is_listed || listed.ends_with(" more]"), "{listed} for {expected:?}");
            continue;
        }
        assert_eq!(binary.names(address, false).unwrap().locations, names.locations[..1]);
        let frames = names.locations.iter();
        let frames =
            frames.map(|it| Frame::new(&it.function, it.file.as_deref().unwrap_or("??"), it.line));
        let mut found: Vec<_> = frames.collect();
        if is_alias(names.start, &found[0].function, &expected[0].function) {
            found[0].function.clone_from(&expected[0].function);
        }
        // Without a line, it takes a file's name from the symbol table.
        if found[0].line == 0 && found[0].file == Path::new("??") {
            found[0].file.clone_from(&expected[0].file);
        }
        compared += 1;
        inlined += usize::from(expected.len() > 1);
        if found != expected {
            differences.push(format!("{address:x?}\n   found {found:?}\nexpected {expected:?}"));
        }
    }
    assert_eq!(workshop.warnings(), [""; 0]);
    Comparison { compared, inlined, differences }
}

fn parse(answer: &str) -> Vec<Frame> {
    let lines: Vec<_> = answer.lines().collect();
    let frame = |[function, place]: &[&str; 2]| {
        let mut parts = place.rsplitn(3, ':').skip(1);
        let line = parts.next().unwrap().parse().unwrap();
        Frame::new(function, parts.next().unwrap(), line)
    };
    lines.as_chunks().0.iter().rev().map(frame).collect()
}

/// Judges by llvm-nm's list whether two names are those of one address.
fn aliases(workshop: &Workshop, listing: &str) -> impl Fn(LinkAddress, &str, &str) -> bool + use<> {
    let symbol = |line: &str| {
        let [address, _, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
        Some((hex(address), name.split('@').next()?.to_owned()))
    };
    let symbols: HashSet<_> = workshop.run(listing).lines().filter_map(symbol).collect();
    move |start, ours, theirs| {
        let ours = symbols.contains(&(start.0, ours.to_owned()));
        ours && symbols.contains(&(start.0, theirs.split('@').next().unwrap().to_owned()))
    }
}

#[test]
fn libc_agrees_with_llvm() {
    let workshop = Workshop::with("");
    let binary = workshop.open(LIBC);
    let [debug] = &binary.debug_files()[..] else { panic!("libc6-dbg is not installed") };
    let debug = debug.to_str().unwrap();
    let symbols = aliases(&workshop, &format!("llvm-nm --defined-only {debug}"));
    // With short names, it gives DWARF's name even for a clone such as `f.part.0`.
    let is_alias = |start, ours: &str, theirs: &str| {
        let stem = ours.split('.').next().unwrap();
        symbols(start, ours, theirs) || stem.trim_start_matches("__GI_") == theirs
    };
    let (arguments, addresses) =
        (format!("-e {debug} --functions=short"), spread(binary.image(), 1500));
    compare(&workshop, &binary, &arguments, &addresses, is_alias).assert_equal_at(1300, 150);
}

#[test]
fn both_of_rusts_manglings_agree_with_llvm() {
    for flag in ["", "-Csymbol-mangling-version=v0"] {
        let workshop = Workshop::with(&format!("rustc -O -g {flag} $SRC/array.rs -o w"));
        let binary = workshop.open("w");
        let demangle = "| sed -E 's/\\.llvm\\.[0-9]+$//' | c++filt --no-verbose";
        let is_alias = aliases(&workshop, &format!("llvm-nm --defined-only w {demangle}"));
        let (arguments, addresses) =
            (format!("-e w --no-demangle {demangle}"), spread(binary.image(), 800));
        compare(&workshop, &binary, &arguments, &addresses, is_alias).assert_equal_at(700, 300);
        assert!(chains(&binary).iter().any(|it| it.starts_with("<[u8; 4] as array::Work>::work")));
    }
}

#[test]
fn every_compiler_linker_and_version_of_dwarf_agrees_with_llvm() {
    for build in [
        "gcc -g",
        "gcc -gdwarf-2",
        "gcc -gdwarf-4 -no-pie -fuse-ld=gold -ffunction-sections -Wl,--gc-sections",
        "gcc -g -m32",
        "gcc -g -flto",
        "gcc -g1",
        "clang -g -fuse-ld=lld",
        "clang -gdwarf-4 -gdwarf64",
        "clang -g --target=aarch64-linux-gnu -shared -nostdlib -fuse-ld=lld",
    ] {
        let workshop = Workshop::with(&format!("{build} -O2 $SRC/inline.c -o w"));
        let binary = workshop.open("w");
        let is_alias = aliases(&workshop, "llvm-nm --defined-only w");
        compare(&workshop, &binary, "-e w", &spread(binary.image(), 1000), is_alias)
            .assert_equal_at(50, 10);
        assert!(chains(&binary).contains("host;wrapper;inner"), "{build}");
    }
}

#[test]
fn an_inlined_cpp_function_has_the_name_that_it_has_when_it_is_not_inlined() {
    for compiler in ["g++", "clang++"] {
        let build = format!("{compiler} -O2 -g $SRC/spelling.cpp");
        let workshop = Workshop::with(&format!("{build} -o in; {build} -O0 -DINLINE= -o out"));
        let inlined = chains(&workshop.open("in"));
        let inlined: HashSet<_> = inlined.iter().flat_map(|it| it.split(';').skip(1)).collect();
        let real = workshop.run("nm -C out | cut -c20- | grep spelt");
        assert_eq!(real.lines().count(), 6);
        for name in real.lines() {
            assert!(inlined.contains(name), "{compiler}: {name} is not in {inlined:#?}");
        }
    }
}

#[test]
fn parameters_that_the_debug_info_lacks_are_not_made_up() {
    for compiler in ["g++ -g1", "clang++ -gline-tables-only"] {
        let workshop = Workshop::with(&format!("{compiler} -O2 $SRC/spelling.cpp -o w"));
        assert!(chains(&workshop.open("w")).contains("main;spelt_numbers"), "{compiler}");
    }
}
