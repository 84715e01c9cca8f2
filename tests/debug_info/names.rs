//! The names of C++20, OCaml and D, from their compilers and beside `c++filt`.

use perfpipe_binary::{Binary, Image, LinkAddress, Symbol};

use crate::support::Scratch;

#[track_caller]
fn assert_stacks(build: &str, stack: &str) {
    let folded = Scratch::new().folded(&format!("{build} -o w && pcollect -q ./w | psym | pfold"));
    folded.assert_share(stack, 0.9);
    assert_eq!(folded.weight(";_Z|;_D|;caml[A-Z]"), 0, "{folded:?}");
}

#[test]
fn a_templated_lambda() {
    let lambda = r"walk\(\)::\{lambda<typename \$T0>\(\$T0\)#1\}";
    let stack = format!(r"^w;_start;.*;main;void visit<{lambda}>[^;]*;auto {lambda}::operator\(\)");
    assert_stacks("clang++ -std=c++20 -O2 lambda.cpp", &stack);
}

#[test]
fn ocaml() {
    let stack = r"^w;_start;.*;Shapes\.entry;Shapes\.outer_\d+;Shapes\.\+\*_\d+";
    let build = "sed -i 's/print_int/ignore/' shapes.ml; ocamlopt -g -inline 0 shapes.ml";
    assert_stacks(build, stack);
}

#[test]
fn d() {
    let stack =
        r"^w;_start;.*;D main;grid\.outer\(ulong\);grid\.Grid!\(ulong\)\.Grid\.burn\(ulong\) const";
    assert_stacks("gdc -O1 -g grid.d", stack);
}

/// Compares the names of `library`'s functions with those that `filter` gives, where `is_comparable`
/// accepts its result. Returns how many were compared.
#[track_caller]
fn compare(library: &str, filter: &str, is_comparable: fn(&str, &str) -> bool) -> usize {
    let scratch = Scratch::new();
    // Of several names at one address, psym is free to choose.
    let table = scratch.ok(&format!(
        "ln -s {library} library
         nm -D --defined-only --without-symbol-versions library | sort | uniq -u -w 16 |
             awk '$2 ~ /[TW]/ && $3 ~ /^_[ZD]/ {{ print $1, $3 }}' > symbols
         cut -d ' ' -f 2 symbols | {filter} | paste -d ' ' symbols -"
    ));
    let path = scratch.path("library").canonicalize().unwrap();
    let binary = Binary::new(Image::open(&path).unwrap(), &path, Default::default());
    // c++filt leaves the space out after an empty pack.
    let unspaced = |name: &str| name.replace("> ", ">");
    let mut compared = 0;
    for line in table.lines() {
        let [address, mangled, expected] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let address = LinkAddress(u64::from_str_radix(address, 16).unwrap());
        // nm does not tell weak functions from thread-local variables.
        let Some(Symbol { name, .. }) = binary.symbol(address).filter(|it| it.start == address)
        else {
            continue;
        };
        if expected != mangled && is_comparable(mangled, expected) {
            assert_eq!(unspaced(&name), unspaced(expected), "{mangled}");
            compared += 1;
        }
    }
    compared
}

#[test]
fn llvm_s_own_functions_are_spelt_as_by_cxxfilt() {
    // c++filt can take a lambda's enclosing template for that of the function that it is passed to,
    // and names the destructor of a lambda after the last identifier that it has met.
    let is_comparable =
        |_: &str, name: &str| !name.contains("{lambda") && !name.contains("{unnamed");
    let library = "/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1";
    assert!(compare(library, "c++filt --no-verbose", is_comparable) > 20_000);
}

#[test]
fn d_s_standard_library_is_spelt_as_by_cxxfilt() {
    // c++filt leaves out parameters that are mangled as a back-reference.
    let is_comparable =
        |mangled: &str, _: &str| !mangled.contains("S_D") && !mangled.contains("__postblit");
    let library = "$(gdc -print-file-name=libgphobos.so)";
    assert!(compare(library, "c++filt --format=dlang", is_comparable) > 5_000);
}

#[test]
fn no_function_of_node_stays_mangled_that_llvm_can_read() {
    let scratch = Scratch::new();
    let listed = scratch.ok(
        "ln -s $(ldd $(command -v node) | grep -o '/.*/libnode[^ ]*' || command -v node) node
         nm -D --defined-only node | awk '$2 == \"T\" && $3 ~ /^_Z/' | llvm-cxxfilt | grep -v ' _Z' | cut -c 1-16",
    );
    let path = scratch.path("node").canonicalize().unwrap();
    let binary = Binary::new(Image::open(&path).unwrap(), &path, Default::default());
    let name =
        |line| binary.symbol(LinkAddress(u64::from_str_radix(line, 16).unwrap())).unwrap().name;
    let mangled: Vec<_> = listed.lines().map(name).filter(|name| name.starts_with("_Z")).collect();
    assert!(listed.lines().count() > 10_000 && mangled.is_empty(), "{mangled:?}");
}
