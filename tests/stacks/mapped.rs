//! Code that is not a plainly mapped ELF file.

use crate::known::cases;
use crate::support::Scratch;
use crate::{OWN_TMP, assert_whole, profile};

const CHAIN: &str = r";_start;.*;main;outer;middle;spin\b";
const MOVER: &str = "$CC -shared -fPIC move_text.c -o move.so";
const LIBRARY: &str = "$CC -shared -fPIC chain.c -o chain.so";
const ARCHIVE: &str = "$CC -shared -fPIC -Wl,-e,main chain.c -Wl,-Bsymbolic -o inner.so
    (head -c 4096 /dev/zero; cat inner.so; echo more) > bundle && rm inner.so && $CC bundled.c -o w";

cases! {
    moved_text: &format!("{MOVER} && $CC chain.c -o w"), "env LD_PRELOAD=./move.so ./w", CHAIN, 0.9;
    text_moved_to_a_memfd: &format!("{MOVER} && $CC chain.c -o w"),
        "env MEMFD=1 LD_PRELOAD=./move.so ./w", CHAIN, 0.9;
    moved_text_of_a_library: &format!("{MOVER} && {LIBRARY} && $CC ./chain.so -o w"),
        "env MOVE=chain.so LD_PRELOAD=./move.so ./w", CHAIN, 0.9;
    generated_code_where_a_library_was: &format!("{LIBRARY} && $CC successor.c -o w"), "./w",
        r";_start;.*;main;\[jit\]", 0.9;
    library_in_an_archive: ARCHIVE, "./w", r";_start;.*;main;main;outer;middle;spin\b", 0.9;
    generated_code_in_a_file: "$CC frameless.c -o w", &format!("{OWN_TMP} ./w code.cache"),
        r";_start;.*;main;outer;generated", 0.9;
}

#[test]
fn text_that_was_moved_before_the_recording() {
    for compiler in ["$CC", "clang -O2 -g -fuse-ld=lld"] {
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "{MOVER} && sed 's/^int main/KEEP int once/' chain.c > long.c
             echo 'int main(void) {{ for (;;) once(); }}' >> long.c && {compiler} long.c -o w"
        ));
        let folded = scratch.folded(
            "MEMFD=1 LD_PRELOAD=./move.so ./w & trap \"kill $!\" EXIT
             until grep -q memfd:text /proc/$!/maps; do sleep 0.01; done
             pcollect -p $! --duration 0.5 | psym | pfold",
        );
        assert_whole(&folded, r";_start;.*;main;once;outer;middle;spin\b", 0.9);
    }
}

#[test]
fn node_on_large_pages() {
    let folded = profile("true", "node --use-largepages=silent --jitless calls.js 5");
    assert_whole(&folded, ";node::Start", 0.6);
    assert!(folded.share(r"\[jit\]") < 0.05, "{folded:?}");
}

#[test]
fn perf_s_recordings_of_such_code_are_named_too() {
    let record = "perf record -q -F 999 --call-graph dwarf -o perf.data";
    for (build, run, stack) in [
        (&*format!("{MOVER} && $CC chain.c -o w"), "env LD_PRELOAD=./move.so ./w", CHAIN),
        (ARCHIVE, "./w", r";main;main;outer;middle;spin\b"),
        ("$CC frameless.c -o w", "./w code.cache", ";main;outer;generated"),
    ] {
        let scratch = Scratch::new();
        scratch.write("run.sh", format!("{record} {run} && psym perf.data | pfold"));
        assert_whole(&scratch.folded(&format!("{build} && {OWN_TMP} sh run.sh")), stack, 0.9);
    }
}
