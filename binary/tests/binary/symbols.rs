//! Names from symbol tables alone.

use perfpipe_binary::{Binary, FileOffset, Image, LinkAddress};

use crate::workshop::{LIBC, Workshop, hex};

const BUILD: &str = "gcc -O2 $SRC/symbols.c -o w";

fn name(binary: &Binary, address: LinkAddress, offset: u64) -> Option<String> {
    binary.symbol(LinkAddress(address.0 + offset)).map(|symbol| symbol.name)
}

#[test]
fn the_public_alias_wins() {
    let workshop = Workshop::with(&format!(
        "{BUILD}; cp {LIBC} libc; objcopy -R .note.gnu.build-id -R .gnu_debuglink libc"
    ));
    let tally = workshop.address("w", "__internal_tally");
    assert_eq!(name(&workshop.open("w"), tally, 1).unwrap(), "tally");

    for (libc, has_debug_file) in [(LIBC, true), ("libc", false)] {
        let libc = workshop.open(libc);
        assert_eq!(libc.debug_image().is_some(), has_debug_file);
        for public in ["malloc", "free", "write", "lseek", "fopen", "raise", "__libc_start_main"] {
            assert_eq!(name(&libc, libc.symbol_address(public).unwrap(), 1).unwrap(), public);
        }
    }
}

#[test]
fn code_is_never_charged_to_the_symbol_before_it() {
    let workshop = Workshop::with(&format!("{BUILD} -rdynamic; strip w -o stripped"));
    let (whole, stripped) = (workshop.open("w"), workshop.open("stripped"));
    let [bare, sized, hidden] = ["bare", "sized", "hidden"].map(|it| workshop.address("w", it));
    for binary in [&whole, &stripped] {
        assert_eq!(binary.symbol(bare).unwrap().size, 3);
        assert_eq!(name(binary, bare, 2).unwrap(), "bare");
        assert_eq!(name(binary, bare, 3), None);
        assert_eq!(name(binary, sized, 3), None);
    }
    assert_eq!(name(&whole, sized, 2).unwrap(), "sized");
    assert_eq!(name(&whole, hidden, 0).unwrap(), "hidden");
    assert_eq!(name(&stripped, hidden, 0), None);
    assert_eq!(stripped.names(hidden, true), None);
}

#[test]
fn variables_are_found_in_data_and_bss() {
    let workshop = Workshop::with(BUILD);
    let (binary, counters) = (workshop.open("w"), workshop.address("w", "counters"));
    let found = binary.variable(LinkAddress(counters.0 + 63)).unwrap();
    assert_eq!((&*found.name, found.start, found.size), ("counters", counters, 64));
    assert!(binary.variable(LinkAddress(counters.0 + 64)).is_none_or(|it| it.start != counters));
    assert_eq!(binary.variable(workshop.address("w", "initialised")).unwrap().name, "initialised");
    assert_eq!(binary.variable(workshop.address("w", "main")), None);
    assert_eq!(binary.symbol(counters), None);
}

#[test]
fn offsets_become_addresses_under_every_linker() {
    for flags in ["", "-no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-static", "-m32"] {
        let workshop = Workshop::with(&format!("{BUILD} {flags}"));
        let image = Image::open(&workshop.path("w")).unwrap();
        for line in workshop.run("objdump -h w | grep -E ' \\.(text|rodata|data) '").lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (address, offset) = (LinkAddress(hex(fields[3])), FileOffset(hex(fields[5])));
            assert_eq!(image.link_address(offset), Some(address), "{flags} {line}");
            assert_eq!(image.file_offset(address), Some(offset));
            assert!(image.bytes_at(address).starts_with(image.section(fields[1]).unwrap().bytes));
        }
        assert_eq!(image.entry(), workshop.address("w", "_start"));
    }
}

#[test]
fn a_file_without_section_headers_keeps_its_exports_and_unwind_tables() {
    for style in ["gnu", "sysv"] {
        let workshop = Workshop::with(&format!(
            "{BUILD} -rdynamic -Wl,--hash-style={style}; llvm-objcopy --strip-sections w bare"
        ));
        let (whole, bare) = (workshop.open("w"), workshop.open("bare"));
        assert!(bare.image().section(".text").is_none());
        assert_eq!(bare.image().build_id(), whole.image().build_id());
        assert_eq!(name(&bare, workshop.address("w", "main"), 1).unwrap(), "main");
        for table in [".eh_frame_hdr", ".eh_frame"] {
            let [whole, bare] = [&whole, &bare].map(|it| it.image().section(table).unwrap());
            assert!(bare.address == whole.address && bare.bytes.starts_with(whole.bytes));
        }
    }
}

/// The names of all the bytes of the PLT's sections, without repeats.
fn stubs(binary: &Binary, section: &str) -> Vec<String> {
    let Some(section) = binary.image().section(section) else { return Vec::new() };
    let offsets = 0..section.bytes.len() as u64;
    let mut names: Vec<_> = offsets.filter_map(|at| name(binary, section.address, at)).collect();
    names.dedup();
    names
}

fn callees(binary: &Binary, function: &str) -> Vec<String> {
    let instructions = binary.disassemble(binary.symbol_address(function).unwrap()).unwrap();
    instructions.into_iter().filter_map(|it| it.target.and(it.target_name)).collect()
}

#[test]
fn stubs_are_named_in_every_x86_layout() {
    let ibt = "-fcf-protection -Wl,-z,ibtplt";
    for bits in ["-m64", "-m32"] {
        for flags in ["", "-fno-pie -no-pie", "-Wl,-z,now", ibt, "-fuse-ld=gold", "-fuse-ld=lld"] {
            let workshop = Workshop::with(&format!("{BUILD} {bits} {flags}"));
            let binary = workshop.open("w");
            let mut called = callees(&binary, "main");
            called.retain(|name| name.contains("@plt"));
            assert_eq!(called, ["pick@plt", "getpid@plt", "getppid@plt"], "{bits} {flags}");
            if flags == ibt {
                let (lazy, direct) = (stubs(&binary, ".plt"), stubs(&binary, ".plt.sec"));
                assert!(
                    lazy.contains(&"getpid@plt".to_owned()) && lazy == direct,
                    "{lazy:?} {direct:?}"
                );
            }
        }
        let binary = Workshop::with(&format!("{BUILD} {bits} -static")).open("w");
        let stubs = stubs(&binary, ".plt");
        assert!(stubs.contains(&"pick@plt".into()) && stubs.len() > 10, "{stubs:?}");
    }
}

#[test]
fn stubs_are_named_on_aarch64() {
    for flags in ["", "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"] {
        let workshop = Workshop::with(&format!(
            "echo 'int one(void), two(void); int both(void) {{ return one() + two(); }}' >w.c
             clang --target=aarch64-linux-gnu -O2 -shared -nostdlib -fuse-ld=lld {flags} w.c -o w"
        ));
        let binary = workshop.open("w");
        assert_eq!(callees(&binary, "both"), ["one@plt", "two@plt"]);
        assert_eq!(stubs(&binary, ".plt"), ["one@plt", "two@plt"]);
        let plt = binary.image().section(".plt").unwrap();
        let unnamed =
            (0..plt.bytes.len() as u64).filter(|&at| name(&binary, plt.address, at).is_none());
        assert!(unnamed.eq(0..32), "only the header has no name");
    }
}
