//! Places for probes, and the variables there.

use perfpipe_binary::{Location, ProbeError, ProbeSite, ValueKind};

use crate::workshop::{LIBC, Workshop, hex};

const STORE_LINE: u32 = 11;
const NOTE_LINE: u32 = 18;
const RSP: u16 = 7;

fn location(site: &ProbeSite, name: &str) -> Location {
    site.variables.iter().find(|it| it.name == name).unwrap_or_else(|| panic!("{site:#?}")).location
}

#[test]
fn parameters_have_their_types_and_places_at_entry() {
    for compiler in ["gcc -g", "gcc -gdwarf-4", "gcc -g -gsplit-dwarf", "clang -g"] {
        let workshop = Workshop::with(&format!("{compiler} -O2 -no-pie $SRC/variables.c -o w"));
        let [site] = &workshop.open("w").function_sites("measure").unwrap()[..] else { panic!() };
        let offset =
            workshop.run("objdump -dF w | sed -n 's/.* <measure> (File Offset: \\(.*\\)):/\\1/p'");
        assert!(site.is_entry && !site.is_clone && site.file_offset.0 == hex(&offset));
        let found = site.variables.iter().take(5).map(|it| {
            (&*it.name, &*it.value_type.name, it.value_type.size, it.value_type.kind, it.location)
        });
        let expected = [
            ("text", "char const*", 8, ValueKind::CString, Location::Register(5)),
            ("size", "size_t", 8, ValueKind::Unsigned, Location::Register(4)),
            ("step", "short", 2, ValueKind::Signed, Location::Register(1)),
            ("scale", "double", 8, ValueKind::Float, Location::Register(17)),
            ("out", "int*", 8, ValueKind::Pointer, Location::Register(2)),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected, "{compiler}");
        assert!(matches!(location(site, "calls"), Location::Static(_)));
        assert_eq!(site.returns.as_ref().unwrap().name, "long");
        if compiler.starts_with("gcc") {
            assert_eq!(location(site, "on_stack"), Location::Memory { register: RSP, offset: 8 });
        }
    }
}

#[test]
fn a_frame_slot_is_offered_only_once_it_is_written() {
    for compiler in ["gcc", "clang"] {
        let workshop = Workshop::with(&format!("{compiler} -O0 -g $SRC/variables.c -o w"));
        let binary = workshop.open("w");
        assert_eq!(
            location(&binary.function_sites("measure").unwrap()[0], "size"),
            Location::Unavailable
        );

        let [site] = &binary.line_sites("variables.c", STORE_LINE).unwrap()[..] else { panic!() };
        let Location::Memory { register: 6, offset } = location(site, "total") else { panic!() };
        // The statement starts by loading `total`.
        let instructions = binary.disassemble(site.address).unwrap();
        let first = instructions.iter().find(|it| it.address == site.address).unwrap();
        assert!(
            first.text.contains(&format!("-{:#x}(%rbp)", -offset)) && !site.is_entry,
            "{first:?}"
        );
    }
}

#[test]
fn a_line_has_one_site_in_each_inlined_copy() {
    for compiler in ["gcc", "clang"] {
        let binary = Workshop::with(&format!("{compiler} -O2 -g $SRC/variables.c -o w")).open("w");
        let sites = binary.line_sites("workloads/variables.c", NOTE_LINE).unwrap();
        assert_eq!(sites.iter().map(|it| &it.function).collect::<Vec<_>>(), ["main", "main"]);
        assert!(matches!(location(&sites[0], "value"), Location::Register(_)));
        assert_eq!(location(&sites[1], "value"), Location::Constant(42));
    }
}

#[test]
fn what_cannot_be_probed_is_explained() {
    let workshop = Workshop::with("gcc -O2 -g $SRC/variables.c -o w; strip -g w -o stripped");
    let binary = workshop.open("w");
    let message = |result: Result<Vec<ProbeSite>, ProbeError>| result.unwrap_err().to_string();
    assert!(message(binary.function_sites("mesure")).ends_with("nearest: measure"));
    assert!(message(binary.line_sites("variables.c", STORE_LINE + 1)).ends_with("are 11, 13"));
    assert!(message(binary.line_sites("ariables.c", 1)).ends_with("nearest: variables.c"));
    assert!(message(workshop.open("stripped").line_sites("variables.c", 1)).contains("-g"));
    assert_eq!(workshop.open("stripped").function_sites("measure").unwrap()[0].variables, []);

    let libc = workshop.open(LIBC);
    assert!(message(libc.function_sites("strlen")).contains("__strlen_avx2"));
    assert!(message(libc.function_sites("memcpy")).contains("IFUNC"));
}

#[test]
fn libcs_malloc_takes_bytes() {
    let libc = Workshop::with("").open(LIBC);
    let sites = libc.function_sites("malloc").unwrap();
    assert_eq!(sites, libc.function_sites("__libc_malloc").unwrap());
    assert_eq!((sites.len(), location(&sites[0], "bytes")), (1, Location::Register(5)));
}

#[test]
fn cpp_and_rust_functions_are_found_as_people_write_them() {
    let workshop = Workshop::with("g++ -O0 $SRC/names.cpp -o cpp; rustc $SRC/array.rs -o rust");
    let relax = "geo::(anonymous namespace)::relax(double)";
    let call = "geo::Grid<float, 3>::operator()(std::function<void ()> const&) const";
    for (file, name, expected) in [
        ("cpp", relax, relax),
        ("cpp", "geo::(anonymous namespace)::relax", relax),
        ("cpp", "relax", relax),
        ("cpp", "_ZN3geo12_GLOBAL__N_15relaxEd", relax),
        ("cpp", "geo::Grid::operator()", call),
        ("rust", "array::main", "array::main"),
        ("rust", "main", "main"),
        ("rust", "work", "<[u8; 4] as array::Work>::work"),
    ] {
        let sites = workshop.open(file).function_sites(name).unwrap();
        assert_eq!(sites.iter().map(|it| &it.function).collect::<Vec<_>>(), [expected]);
    }
}
