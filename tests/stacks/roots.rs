//! A stack is whole only if it ends at a known kind of entry point, and each such kind counts.

use crate::known::cases;
use crate::{OWN_TMP, assert_whole, profile, profile_with};

cases! {
    boost_fiber: "g++ -O2 -g fiber.cpp -lboost_context -o w", "./w",
        r"^w;make_fcontext;.*;spin\b", 0.9;
    boost_fiber_without_symbols: "g++ -O2 fiber.cpp -l:libboost_context.a -s -o w", "./w",
        r"^w(;w\+0x[0-9a-f]+){3}", 0.9;
    null_return_address: "$CC null_return.c -o w", "./w", r"^w;first;spin\b", 0.9;
}

#[test]
fn a_null_return_address_is_no_root_for_a_function_that_returns() {
    let folded = profile("$CC null_return.c -o w", "./w ordinary");
    folded.assert_share(r"^w;\[truncated\];ordinary;spin\b", 0.9);
}

#[test]
fn a_landing_exception_gives_no_false_root_or_caller() {
    for flags in ["", "-fno-omit-frame-pointer"] {
        let folded =
            profile_with("-F 9999", &format!("g++ -O2 -g {flags} landing.cpp -o w"), "./w");
        assert_whole(&folded, ";main;catcher", if flags.is_empty() { 0.9 } else { 0.8 });
        // Only `guarded` resumes an exception, and only `thrower` raises one.
        let callers = r"(;main;catcher[^;]*|^w;\[truncated\]);guarded[^;]*";
        let whole = folded.weight(&format!("{callers}(;Guard::~Guard..)?;_Unwind_Resume"))
            + folded.weight(&format!("{callers};thrower[^;]*;__cxa_throw;_Unwind_Raise"));
        let cut = folded.weight(r"^w;\[truncated\];_Unwind_(Resume|Raise)")
            + folded.weight(r"^w;\[truncated\];(thrower[^;]*;)?__cxa_throw;_Unwind_Raise");
        assert_eq!(whole + cut, folded.weight(";_Unwind_(Resume|Raise)"), "{folded:?}");
    }
}

#[test]
fn the_first_instruction_of_a_program_is_a_root() {
    // Its table says that it has no caller only after the landing pad that comes first.
    let start = r#"__asm__(".globl _start; .type _start, @function; _start: .cfi_startproc; endbr64;"
        ".cfi_undefined rip; xor %ebp, %ebp; mov $60, %eax; xor %edi, %edi; syscall; .cfi_endproc;"
        ".size _start, . - _start");"#;
    let scratch = crate::Scratch::new();
    scratch.write("start.c", start);
    scratch.ok("$CC -nostdlib -static start.c -o w");
    let folded = scratch.folded("pcollect -e page-faults:u -c 1 -- ./w | psym | pfold");
    folded.assert_share("^w;_start$", 1.0);
}

#[test]
fn the_growth_of_a_stack_leads_back_to_its_goroutine() {
    let folded = profile("go build -o w grow.go", "./w");
    let growing = r";runtime\.morestack;runtime\.newstack;runtime\.copystack";
    let whole = folded.weight(&format!(r"^w;runtime\.goexit;.*;main\.dive;\[unknown\]{growing}"));
    assert!(whole > 20 && whole * 10 > folded.weight(growing) * 9, "{folded:?}");
}

#[test]
fn the_first_frame_of_an_erlang_process_is_a_root() {
    let erl = format!("{OWN_TMP} erl +JPperf true +sbwt none -noshell -s spawned main");
    let folded = profile("erlc spawned.erl", &erl);
    let whole =
        folded.weight("^[^;]*;erts_beamasm:normal_exit[^;]*;spawned:outer/1;spawned:spin/2");
    assert!(whole > 50 && whole * 100 >= folded.weight("spawned:spin") * 99, "{folded:?}");
}
