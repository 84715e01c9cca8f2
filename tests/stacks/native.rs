//! Each kind of native frame, and each way to link a program.

use crate::known::cases;
use crate::{assert_whole, profile, profile_with};

const CHAIN: &str = r";_start;.*;main;outer;middle;spin\b";
const NESTED: &str = r";main;interrupted;.*;outer_handler;.*;inner_handler\b";
const NO_TABLES: &str = "$CC -g0 -fno-asynchronous-unwind-tables";

cases! {
    gold: "$CC -fuse-ld=gold chain.c -o w", "./w", CHAIN, 0.9;
    not_position_independent: "$CC -no-pie chain.c -o w", "./w", CHAIN, 0.9;
    static_glibc: "$CC -static chain.c -o w", "./w", CHAIN, 0.9;
    debug_frame_beside_eh_frame: "$CC -fno-asynchronous-unwind-tables chain.c -o w", "./w", CHAIN, 0.9;
    debug_frame_in_a_separate_file:
        "$CC -fno-asynchronous-unwind-tables chain.c -o w && objcopy --only-keep-debug w w.debug \
         && strip w && objcopy --add-gnu-debuglink=w.debug w", "./w", CHAIN, 0.9;
    no_tables_at_all: &format!("{NO_TABLES} chain.c -o w"), "./w", CHAIN, 0.9;
    no_tables_in_32_bits: &format!("{NO_TABLES} -m32 chain.c -o w"), "./w", CHAIN, 0.9;
    no_tables_or_symbols: &format!("{NO_TABLES} -s chain.c -o w"), "./w",
        r";__libc_start_call_main(;w\+0x[0-9a-f]+){4}(;|$)", 0.9;
    nested_signals: "$CC nested_signals.c -o w", "./w", NESTED, 0.9;
    nested_signals_in_32_bits: "$CC -m32 nested_signals.c -o w", "./w", NESTED, 0.9;
    nested_signals_in_musl: "musl-gcc -O2 -g -static nested_signals.c -o w", "./w", NESTED, 0.9;
    threads_in_musl: "musl-gcc -O2 -g -static threads.c -o w", "./w", r";worker;spin\b", 0.85;
    vdso_in_32_bits: "$CC -m32 vdso.c -o w", "./w", r";main;read_clock\b", 0.9;
    lazy_binding_with_lld: "clang -O2 -g -fuse-ld=lld -Wl,-z,lazy resolver.c -o w",
        "env LD_BIND_NOT=1 ./w", r";main;call_lazily\b", 0.9;
    assembly_without_tables: "$CC assembly.c -o w", "./w", r";main;caller;bare_outer\b", 0.9;
    assembly_with_a_wrong_table: "$CC wrong_table.c -o w", "./w", r";main;caller;careless\b", 0.9;
    frame_based_on_another_register: "$CC other_base.c -o w", "./w",
        r";main;based_on_r12;between;spin\b", 0.9;
    vfork: "$CC vfork.c -o w", "./w", r";_start;.*;main;spawn\b", 0.7;
    exceptions: "g++ -O2 -g throws.cpp -o w", "./w", r";_start;.*;main;catcher\(\)", 0.9;
    coroutine: "$CC coroutine.c -o w", "./w", r"^w;__start_context;body;spin\b", 0.9;
    go_into_c: "go build -o w cgo.go", "./w",
        r";runtime\.main;main\.main;main\.callC;.*;runtime\.cgocall;runtime\.asmcgocall;c_outer;c_spin\b", 0.8;
}

#[test]
fn the_write_barrier_of_old_go_leads_back_to_the_goroutine() {
    let folded = profile("go build -o w barriers.go", "./w");
    let flushing = r";runtime\.gcWriteBarrier(.X|SI|R.);.*;runtime\.systemstack;";
    let whole = folded.weight(&format!(r";runtime\.main;main\.main;main\.relink{flushing}"));
    assert!(whole > 20 && whole * 10 > folded.weight(flushing) * 9, "{folded:?}");
}

#[test]
fn sframe_serves_where_it_is_the_only_table() {
    let build = |removed| {
        format!(
            "$CC -g0 -Wa,--gsframe opaque.c -o w && objcopy -R .eh_frame -R .eh_frame_hdr {removed} w"
        )
    };
    assert_whole(&profile(&build(""), "./w"), CHAIN, 0.9);
    assert_eq!(profile(&build("-R .sframe"), "./w").weight(CHAIN), 0);
}

#[test]
fn merged_functions_are_named_by_their_call_or_else_by_all_their_names() {
    for linker in [
        "clang -fuse-ld=lld",
        "gcc -fno-ipa-icf -fuse-ld=gold",
        "gcc -fno-ipa-icf -gdwarf-4 -fuse-ld=gold",
    ] {
        let build = format!("{linker} -O2 -g -ffunction-sections -Wl,--icf=all identical.c -o w");
        let folded = profile(&build, "./w");
        assert_whole(&folded, ";main;packs;pack(;pack_body)?$", 0.2);
        assert_whole(&folded, ";main;draws;draw(;draw_body)?$", 0.2);
        assert_whole(&folded, r";main;either;draw\|pack$", 0.2);
        let crossed =
            r";packs;.*\bdraw(_body)?\b|;draws;.*\bpack(_body)?\b|;either;.*(pack|draw)_body";
        assert_eq!(folded.weight(crossed), 0, "{folded:?}");
    }
}

/// Any other order of these functions is a wrong caller.
const TINY_CALLS: &str = r";main(;first(;second(;third)?)?)?(;[^;]*_\[k\])*$";

#[test]
fn no_instruction_of_a_prologue_or_epilogue_gets_a_wrong_caller() {
    for (flags, compiler) in [
        ("", "$CC"),
        ("--call-graph dwarf", "$CC"),
        ("--call-graph dwarf", "clang -O2 -g"),
        ("", NO_TABLES),
    ] {
        let flags = format!("-F 4999 -e cpu-clock:u {flags}");
        let folded = profile_with(&flags, &format!("{compiler} tiny_calls.c -o w"), "./w");
        assert_whole(&folded, TINY_CALLS, 0.95);
        let all = folded.weight(r";(first|second|third)\b");
        assert_eq!(all, folded.weight(r";_start;.*;main;first\b"), "{flags}: {folded:?}");
    }
}

#[test]
fn a_frameless_leaf_keeps_its_caller_in_a_chain_of_frame_pointers() {
    let build = "$CC -fno-omit-frame-pointer -momit-leaf-frame-pointer chain.c -o w";
    assert_whole(&profile_with("--call-graph fp", build, "./w"), r";main;outer;middle;spin\b", 0.9);
}

#[test]
fn a_chain_is_cut_where_it_would_pass_over_a_caller() {
    let folded = profile_with("--call-graph fp", "$CC chain.c -o w", "./w");
    folded.assert_share(r"^w;\[truncated\];middle;spin\b", 0.9);
}

#[test]
fn the_chain_takes_over_where_the_copy_ends_only_if_it_agrees() {
    let small = "--call-graph dwarf,1024";
    let linked = profile_with(small, "$CC -fno-omit-frame-pointer deep.c -o w", "./w 60");
    assert_whole(&linked, r";main;(descend;){60}spin\b", 0.9);
    let unlinked = profile_with(small, "$CC deep.c -o w", "./w 60");
    unlinked.assert_share(r"^w;\[truncated\];(descend;){5,15}spin\b", 0.9);
}

#[test]
fn a_sample_has_the_name_that_its_thread_had_then() {
    let folded = profile("$CC renames.c -o w", "./w");
    assert_whole(&folded, "^w;.*;early", 0.3);
    assert_whole(&folded, "^renamed;.*;late", 0.3);
    assert_eq!(folded.weight(r"^w;.*;late\b|^renamed;.*;early\b"), 0, "{folded:?}");
}

#[test]
fn a_function_without_a_symbol_is_one_box_at_its_start() {
    let scratch = crate::Scratch::new();
    let start =
        scratch.ok("$CC chain.c -o w && nm w | awk '$3 == \"spin\" { print $1 }' && strip w");
    let start = start.trim().trim_start_matches('0');
    let folded = scratch.folded("pcollect -- ./w | psym | pfold");
    assert_whole(&folded, &format!(r";w\+0x{start}(;|$)"), 0.9);
}
