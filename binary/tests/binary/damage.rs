//! Damaged, shrinking and special files.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use perfpipe_binary::{Binary, DebugSearch, Image, ImageError, LinkAddress, open_regular};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::workshop::{LIBC, Workshop, chains, hex, spread};

/// Where a section is in the file.
fn extent(workshop: &Workshop, file: &str, section: &str) -> Range<usize> {
    let line = workshop.run(&format!("readelf -SW {file} | grep -o ' {section} .*'"));
    let fields: Vec<_> = line.split_whitespace().collect();
    hex(fields[3]) as usize..(hex(fields[3]) + hex(fields[4])) as usize
}

fn overwrite(workshop: &Workshop, file: &str, offset: usize, new: &[u8]) {
    let mut bytes = std::fs::read(workshop.path(file)).unwrap();
    bytes[offset..][..new.len()].copy_from_slice(new);
    std::fs::write(workshop.path(file), bytes).unwrap();
}

#[test]
fn only_regular_files_are_opened() {
    let workshop = Workshop::with(
        "mkfifo fifo; echo '#!/bin/sh' >script; : >empty; gcc -O2 $SRC/inline.c -o w
         : >w.debug; objcopy --add-gnu-debuglink=w.debug w; rm w.debug; mkfifo w.debug",
    );
    for path in [&workshop.path("fifo"), &workshop.path(""), Path::new("/dev/null")] {
        assert_eq!(open_regular(path).unwrap_err().to_string(), "not a regular file");
    }
    for name in ["script", "empty"] {
        assert!(matches!(Image::open(&workshop.path(name)), Err(ImageError::NotElf)));
    }
    assert!(chains(&workshop.open("w")).contains("host"));
    workshop.assert_one_warning("w.debug: not a regular file");
}

#[test]
fn a_mapped_file_may_shrink() {
    let workshop = Workshop::with(&format!("cp {LIBC} w"));
    let binary = workshop.open("w");
    let addresses = spread(binary.image(), 50);
    assert!(!binary.image().has_changed());
    workshop.run("truncate -s 100 w");
    for address in addresses {
        assert_eq!(binary.image().bytes_at(address)[0], 0);
        binary.symbol(address);
    }
    assert!(binary.image().has_changed());
}

#[test]
fn a_mapped_file_that_is_rewritten_has_changed_and_one_that_is_replaced_has_not() {
    let workshop = Workshop::with(&format!("cp -p {LIBC} rewritten; cp {LIBC} replaced"));
    let [rewritten, replaced] = ["rewritten", "replaced"].map(|it| workshop.open(it));
    workshop.run("echo x | dd of=rewritten conv=notrunc; rm replaced; echo x >replaced");
    assert!(rewritten.image().has_changed() && !replaced.image().has_changed());
}

#[test]
fn a_damaged_unit_costs_only_its_own_inlined_calls() {
    let workshop = Workshop::with(
        "gcc -O2 -g -Dmain=other -c $SRC/variables.c; gcc -O2 -g variables.o $SRC/inline.c -o w",
    );
    overwrite(&workshop, "w", extent(&workshop, "w", ".debug_info").start + 60, &[0xee; 64]);
    let chains = chains(&workshop.open("w"));
    assert!(chains.contains("other") && !chains.contains("other;note"));
    assert!(chains.contains("host;wrapper;inner"));
    workshop.assert_one_warning("is damaged");
}

#[test]
fn a_section_that_claims_to_be_huge_is_refused() {
    let workshop = Workshop::with("gcc -O2 -g -gz $SRC/inline.c -o w");
    let size = extent(&workshop, "w", ".debug_info").start + 8;
    overwrite(&workshop, "w", size, &(3u64 << 30).to_le_bytes());
    assert!(chains(&workshop.open("w")).contains("host"));
    workshop.assert_one_warning(".debug_info claims 3221225472 bytes");
}

/// Asks everything that can be asked.
fn exercise(bytes: Vec<u8>, addresses: &[LinkAddress]) {
    let Ok(image) = Image::from_bytes(bytes.into()) else { return };
    let binary = Binary::new(image, Path::new("/nowhere/w"), Arc::new(DebugSearch::default()));
    for &address in addresses {
        binary.names(address, true);
        binary.variable(address);
        binary.go_frame(address);
    }
    for &address in addresses.iter().step_by(16) {
        binary.data_access(address, address, &|_| Some(u64::MAX), u64::MAX);
    }
    binary.disassemble(addresses[0]);
    binary.symbol(addresses[0]).map(|symbol| binary.image().outline(symbol.start));
    binary.debug_files();
    let _ = (binary.function_sites("main"), binary.line_sites("spelling.cpp", 13));
}

/// Overwrites a few words of `regions` with numbers that sit at the edges of arithmetic.
fn fuzz(workshop: &Workshop, regions: &[Range<usize>], cases: u32) {
    let original = std::fs::read(workshop.path("w")).unwrap();
    let image = Image::open(&workshop.path("w")).unwrap();
    let mut addresses = spread(&image, 100);
    addresses.extend(image.section(".plt").map(|plt| LinkAddress(plt.address.0 + 40)));
    let offset = prop::sample::select(regions.to_vec()).prop_flat_map(|region| region);
    let value = prop_oneof![any::<u64>(), 0..40u64, u64::MAX - 40.., Just(1 << 63)];
    let edits =
        prop::collection::vec((offset, value, prop::sample::select(&[1, 1, 4, 8][..])), 1..6);
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = original.clone();
        for (offset, value, size) in edits {
            let place = bytes[offset - offset % size..].iter_mut().take(size);
            place.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        exercise(bytes, &addresses);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_damage_to_elf_or_dwarf_causes_a_panic() {
    for build in [
        "g++ $SRC/spelling.cpp -Wl,--no-as-needed",
        "gcc -m32 -gz $SRC/symbols.c",
        "clang --target=aarch64-linux-gnu -fPIC -shared -nostdlib -fuse-ld=lld $SRC/variables.c",
    ] {
        let workshop = Workshop::with(&format!("{build} -O2 -g -o w"));
        let names =
            workshop.run("readelf -SW w | grep -oE ' \\.(debug|sym|dyn|rel|plt|eh_|text)\\S*'");
        let mut regions: Vec<_> =
            names.split_whitespace().map(|it| extent(&workshop, "w", it)).collect();
        let length = std::fs::read(workshop.path("w")).unwrap().len();
        regions.extend([0..800, 0..800, length - 1500..length, length - 1500..length]);
        fuzz(&workshop, &regions, 400);
    }
}

#[test]
fn no_damage_to_gos_tables_causes_a_panic() {
    let workshop = Workshop::with("cp $SRC/chain.go .; go build -ldflags='-s -w' -o w chain.go");
    let table = extent(&workshop, "w", ".gopclntab");
    fuzz(&workshop, &[table.start..table.start + 72, table], 60);
}

#[test]
fn a_file_cut_anywhere_causes_no_panic() {
    let workshop = Workshop::with("gcc -O2 -g $SRC/variables.c -o w");
    let binary = workshop.open("w");
    let (bytes, addresses) = (binary.image().bytes(), spread(binary.image(), 20));
    for length in (0..bytes.len()).step_by(61) {
        exercise(bytes[..length].to_vec(), &addresses);
    }
}
