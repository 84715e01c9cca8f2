//! Names of each scheme, and the limits. `tests/debug_info` compares whole libraries with `c++filt`.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const CASES: &[(&str, &str)] = &[
    ("_ZN3geo4GridIfLi3EEclEi", "geo::Grid<float, 3>::operator()(int)"),
    ("_ZN12_GLOBAL__N_15countE", "(anonymous namespace)::count"),
    ("_Z1fSt5arrayIiLm4EE1AILj2ELln1EE", "f(std::array<int, 4ul>, A<2u, -1l>)"),
    ("_Z1f1AIiJEEm", "f(A<int>, unsigned long)"),
    ("_Z1fIJiRcEEvDpOT_", "void f<int, char&>(int&&, char&)"),
    (
        "_Z1fIiEPFvcET_RA3_KcM1AKFvvE",
        "void (*f<int>(int, char const (&) [3], void (A::*)() const))(char)",
    ),
    ("_ZN1AC2IcEET_i", "A::A<char>(char, int)"),
    ("_ZNK1AcvT_IiEEv", "A::operator int<int>() const"),
    ("_ZThn8_N1A1fEv", "non-virtual thunk to A::f()"),
    ("_ZNW3geo4Grid2atEv", "Grid@geo::at()"),
    // A templated lambda, a concept, a requires-clause, and a requires-expression.
    (
        "_ZZ4walkvENKUlTyT_E_clIdEEDaS_",
        "auto walk()::{lambda<typename $T0>($T0)#1}::operator()<double>(double) const",
    ),
    ("_Z1fITkSt8integraliEvT_", "void f<int>(int)"),
    ("_Z1fIcQeqstT_Li1EEvPKS0_", "void f<char>(char const*)"),
    ("_Z1fIiEvT_QrQS0__Xplfp_Li1ER1CE", "void f<int>(int)"),
    // The scope of a dependent name, by clang and by gcc.
    ("_Z1fIiE1EIXsr1AIT_EE1vEES1_", "E<A<int>::v> f<int>(int)"),
    ("_Z1fIiE1EIXsr1AIT_E1vEES2_", "E<A<int>::v> f<int>(int)"),
    ("_ZL4stepPKc.llvm.8812", "step(char const*)"),
    ("_Z4stepi.isra.0.cold", "step(int) [clone .isra.0] [clone .cold]"),
    ("_ZN5array4main17h0123456789abcdefE", "array::main"),
    ("_ZN5array4main17h0123456789abcdefE.llvm.123", "array::main"),
    ("_RNvCs1234_5array4main", "array::main"),
    ("camlShapes__$2b$2a_81", "Shapes.+*_81"),
    ("camlStdlib__List__map_236", "Stdlib.List.map_236"),
    ("camlStdlib__List.a__b_236", "Stdlib.List.a__b_236"),
    ("_Dmain", "D main"),
    ("_D4core6memory10initialize", "core.memory.initialize"),
    ("_D3geo4Grid2atMxFNaiKAyaZf", "geo.Grid.at(int, ref immutable(char)[]) const"),
    ("_D3geo__T3sumTdVmi4ZQlFG4dZd.part.0", "geo.sum!(double, 4uL).sum(double[4]).part.0"),
    ("_DT16_D3geo4Grid4drawMFZv", "thunk to geo.Grid.draw()"),
];

#[test]
fn hashes_go_and_everything_else_stays() {
    for (mangled, expected) in CASES {
        assert_eq!(demangle(mangled.as_bytes()), *expected);
    }
    for plain in ["spin.constprop.0", "_Zebra", "i", "caml_apply2", "camlCase", "_DYNAMIC", "_D3"] {
        assert_eq!(demangle(plain.as_bytes()), plain);
    }
}

#[test]
fn a_bare_name_has_no_signature() {
    assert_eq!(demangle_bare(b"_ZNK1A1fIiEEvT_"), "A::f<int>");
    assert_eq!(demangle_bare(b"_D3geo4Grid2atMxFiZf"), "geo.Grid.at");
}

#[test]
fn a_name_that_expands_past_the_limit_stays_mangled() {
    // Each parameter is a pair of the one before it.
    let pairs = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S_IS{n}_S{n}_E"));
    let name = format!("_Z1f1PIiiE{}", pairs.collect::<String>());
    assert_eq!(demangle(name.as_bytes()), name);
}

#[test]
fn deep_nesting_and_loops_do_not_overflow_the_stack() {
    let nested = |start: &str, part: &str, end: &str| format!("{start}{}{end}", part.repeat(5000));
    for name in [
        nested("_Z1f", "1PI", &nested("i", "E", "")),
        nested("_Z1f", "P", "i"),
        nested("_ZN", "1a", "Ev"),
        nested("_Z1fIX", "nt", "T_EEvv"),
        nested("_Z", "Z", "1f"),
        nested("_D1fF", "A", "iZv"),
        nested("_D1f", "__T1gS", "1h"),
        "_Z1fIT_EvT_".to_owned(),
        "_D1fFAQbZv".to_owned(),
    ] {
        assert_eq!(demangle(name.as_bytes()), name);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 5000, ..ProptestConfig::default()
    })]

    #[test]
    fn spliced_names_never_panic(
        (first, _) in select(CASES), (second, _) in select(CASES), cuts: [Index; 2], new in "[0-9A-Za-z_$.é]{0,3}",
    ) {
        let (start, end) = (&first[..cuts[0].index(first.len())], &second[cuts[1].index(second.len())..]);
        let name = format!("{start}{new}{end}");
        prop_assert!(demangle(name.as_bytes()).len() <= NAME_BYTES);
        demangle_bare(name.as_bytes());
    }
}
