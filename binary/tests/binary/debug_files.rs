//! Debug info that is compressed, shared, split or in another file.

use std::path::Path;

use perfpipe_binary::{Binary, DebugSearch, Image, ImageError};

use crate::workshop::{Workshop, chains, spread};

const BUILD: &str = "gcc -O2 -g $SRC/inline.c -o w";
const STRIP: &str = "objcopy --only-keep-debug w w.debug; cp w whole; strip w";
const LINK: &str = "objcopy --add-gnu-debuglink=w.debug w";
/// Sets `$link` to the path by build id, and makes its folder under `$root`.
const BY_ID: &str = "link=$(readelf -n w | sed -n 's|.*Build ID: \\(..\\)|.build-id/\\1/|p')
                     mkdir -p $root/${link%/*}";

#[track_caller]
fn assert_same(binary: &Binary, expected: &Binary) {
    for address in spread(expected.image(), 2000) {
        assert_eq!(binary.names(address, true), expected.names(address, true));
    }
    assert!(chains(binary).iter().any(|chain| chain.contains(';')));
}

fn has_inlined_calls(binary: &Binary) -> bool {
    chains(binary).contains("host;wrapper;inner")
}

fn in_folder(workshop: &Workshop, name: &str) -> DebugSearch {
    DebugSearch::default().with_debug_dirs([workshop.path(name)])
}

#[test]
fn compressed_sections_read_like_plain_ones() {
    for bits in ["-m64", "-m32"] {
        let workshop = Workshop::with(&format!("{BUILD} {bits}"));
        for method in ["zlib", "zlib-gnu", "zstd"] {
            workshop.run(&format!(
                "objcopy --compress-debug-sections={method} w packed
                 readelf -SW packed | grep -E 'zdebug_info|debug_info.* C '"
            ));
            assert_same(&workshop.open("packed"), &workshop.open("w"));
        }
    }
}

#[test]
fn a_debug_link_is_followed_to_each_usual_place() {
    for flags in ["", "-Wl,--build-id=none"] {
        let workshop = Workshop::with(&format!("{BUILD} {flags}; {STRIP}; {LINK}"));
        assert_same(&workshop.open("w"), &workshop.open("whole"));
        assert_eq!(workshop.open("w").debug_files(), [workshop.path("w.debug")]);
        for place in [".debug", "named", "named$PWD"] {
            workshop.run(&format!("mkdir -p {place}; mv $(find . -name w.debug) {place}"));
            assert!(has_inlined_calls(&workshop.open_with("w", in_folder(&workshop, "named"))));
        }
        assert!(chains(&workshop.open("w")).iter().all(String::is_empty));
        assert_eq!(workshop.warnings(), [""; 0]);
    }
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    for flags in ["", "-Wl,--build-id=none"] {
        let workshop = Workshop::with(&format!(
            "{BUILD} {flags}; {STRIP}; {LINK}; gcc -O1 -g {flags} $SRC/inline.c -o w.debug"
        ));
        assert!(chains(&workshop.open("w")).iter().all(String::is_empty));
        workshop.assert_one_warning("w.debug: it is from another build");
    }
}

#[test]
fn a_debug_file_that_is_cut_off_gives_way_to_the_next() {
    let workshop = Workshop::with(&format!(
        "{BUILD}; {STRIP}; {LINK}; mkdir .debug; cp w.debug .debug; truncate -s 2000 w.debug"
    ));
    assert!(has_inlined_calls(&workshop.open("w")));
    workshop.assert_one_warning("w.debug: it is stripped or cut off");
}

#[test]
fn a_build_id_is_looked_up_in_named_folders_and_under_the_sysroot() {
    let workshop = Workshop::with(&format!(
        "{BUILD}; {STRIP}; root=tree/usr/lib/debug; {BY_ID}
         mv w.debug tree; ln -s /w.debug $root/$link.debug
         root=named; {BY_ID}; cp tree/w.debug named/$link.debug"
    ));
    assert!(has_inlined_calls(&workshop.open_with("w", in_folder(&workshop, "named"))));
    let in_tree = || DebugSearch::default().with_sysroot(Some(workshop.path("tree")));
    assert!(has_inlined_calls(&workshop.open_with("w", in_tree())));

    workshop.run("mv tree/w.debug .; ln -s $PWD/w.debug tree/w.debug");
    assert!(!has_inlined_calls(&workshop.open_with("w", in_tree())), "a link left the sysroot");
    assert!(in_tree().open(Path::new("/../w")).is_err());
}

#[test]
fn a_binary_that_is_gone_or_rebuilt_is_found_by_its_build_id() {
    let workshop = Workshop::with(&format!(
        "{BUILD}; {STRIP}; root=named; {BY_ID}; cp w named/$link; mkdir debug; cp w.debug debug/w"
    ));
    let (path, id) = (workshop.path("w"), workshop.open("w").image().build_id().to_vec());
    let open = |folder| in_folder(&workshop, folder).open_recorded(&path, &id);
    assert_eq!(open("named").unwrap().0, path);
    workshop.run("gcc -O1 $SRC/inline.c -o w");
    assert_eq!(open("named").unwrap().1.build_id(), id);
    assert!(matches!(open("debug"), Err(ImageError::OtherBuild)));
}

#[test]
fn vmlinux_is_found_by_release_and_checked_by_build_id() {
    let workshop =
        Workshop::with(&format!("{BUILD}; mkdir -p named/boot; cp w named/boot/vmlinux-6.1"));
    let (search, binary) = (in_folder(&workshop, "named"), workshop.open("w"));
    let (path, _) = search.vmlinux(binary.image().build_id(), "6.1").unwrap();
    assert_eq!(path, workshop.path("named/boot/vmlinux-6.1"));
    assert!(search.vmlinux(&[1; 20], "6.1").is_none());
}

#[test]
fn mini_debug_info_names_the_functions_that_are_not_exported() {
    let workshop = Workshop::with(
        "gcc -O2 -rdynamic $SRC/symbols.c -o whole
         objcopy --only-keep-debug whole mini; objcopy -S -K hidden -K t mini; xz mini
         strip whole -o w; objcopy --add-section .gnu_debugdata=mini.xz w",
    );
    let binary = workshop.open("w");
    for name in ["hidden", "main", "tally"] {
        assert_eq!(binary.symbol(workshop.address("whole", name)).unwrap().name, name);
    }
}

#[test]
fn entries_that_dwz_moved_are_followed() {
    for flags in ["", "--dwarf-5"] {
        let workshop = Workshop::with(&format!(
            "g++ -O2 -g $SRC/names.cpp -o whole; cp whole w; cp whole twin
             dwz {flags} -m common -M common w twin"
        ));
        assert_same(&workshop.open("w"), &workshop.open("whole"));
        assert_eq!(workshop.open("w").debug_files(), [workshop.path("common")]);
        workshop.run("mkdir named; mv common named");
        assert_same(
            &workshop.open_with("w", in_folder(&workshop, "named")),
            &workshop.open("whole"),
        );
        assert_eq!(workshop.warnings(), [""; 0]);

        assert!(chains(&workshop.open("w")).contains("geo::(anonymous namespace)::relax(double)"));
        workshop.assert_one_warning("common, which is missing");
    }
}

#[test]
fn dwzs_relative_link_is_followed_from_a_build_id_link_under_the_sysroot() {
    let workshop = Workshop::with(&format!(
        "g++ -O2 -g $SRC/names.cpp -o w; cp w twin; cp w before; dwz -m common -M ../common w twin
         {STRIP}; root=tree/usr/lib/debug; {BY_ID}; mkdir $root/bin
         mv w.debug $root/bin; mv common $root; ln -s ../../bin/w.debug $root/$link.debug"
    ));
    let search = DebugSearch::default().with_sysroot(Some(workshop.path("tree")));
    assert_same(&workshop.open_with("w", search), &workshop.open("before"));
}

#[test]
fn split_dwarf_is_read_from_dwo_and_dwp_files() {
    for (compiler, packer) in [
        ("g++ -gdwarf-4", "dwp"),
        ("g++ -gdwarf-5", ""),
        ("clang++ -gdwarf-4", "llvm-dwp"),
        ("clang++ -gdwarf-5", "llvm-dwp"),
    ] {
        let build = |name: &str, flag: &str| {
            format!(
                "{compiler} -O2 {flag} -c -x c++ $SRC/inline.c -o {name}1.o -Dmain=other
                 {compiler} -O2 {flag} -c $SRC/spelling.cpp -o {name}2.o
                 {compiler} {name}1.o {name}2.o -o {name}\n"
            )
        };
        let workshop = Workshop::with(&(build("whole", "") + &build("w", "-gsplit-dwarf")));
        assert_same(&workshop.open("w"), &workshop.open("whole"));
        assert_eq!(
            workshop.open("w").debug_files(),
            ["w1.dwo", "w2.dwo"].map(|it| workshop.path(it))
        );
        if !packer.is_empty() {
            workshop.run(&format!("{packer} w1.dwo w2.dwo -o w.dwp; rm *.dwo"));
            assert_same(&workshop.open("w"), &workshop.open("whole"));
            assert_eq!(workshop.open("w").debug_files(), [workshop.path("w.dwp")]);
        }
        assert_eq!(workshop.warnings(), [""; 0]);

        workshop.run("rm -f *.dwo *.dwp");
        let binary = workshop.open("w");
        let host = binary.names(workshop.address("w", "_Z4hostv"), true).unwrap();
        assert!(host.locations[0].function == "host()" && host.locations[0].line > 0);
        chains(&binary);
        workshop.assert_one_warning(".dwo, which is missing");
    }
}

#[test]
fn rusts_split_debug_info_is_read() {
    for kind in ["packed", "unpacked"] {
        let workshop = Workshop::with(&format!(
            "cat $SRC/array.rs >array.rs; rustc -O -g -Csplit-debuginfo={kind} array.rs -o w"
        ));
        let binary = workshop.open("w");
        assert!(
            chains(&binary).iter().any(|it| it.contains("array::Work>::work;core::")),
            "{kind}"
        );
        assert!(!binary.debug_files().is_empty() && workshop.warnings().is_empty());
    }
}

#[test]
fn debug_files_that_came_with_the_recording_are_enough() {
    let workshop =
        Workshop::with(&format!("gcc -O2 -g -gsplit-dwarf $SRC/inline.c -o w; {STRIP}; {LINK}"));
    let paths = workshop.open("w").debug_files();
    assert_eq!(paths.len(), 2);
    let binary = workshop.open("w");
    for path in paths {
        binary.add_debug_file(
            &path,
            Image::from_bytes(std::fs::read(&path).unwrap().into()).unwrap(),
        );
        std::fs::remove_file(path).unwrap();
    }
    assert!(has_inlined_calls(&binary));
}
