//! Raw streams that are named later, or elsewhere.

use crate::support::Scratch;
use crate::{CHAIN, embedded, records, scratch_with};

#[test]
fn psym_warns_of_each_file_that_is_gone_or_changed() {
    for flags in ["", "-Wl,--build-id=none"] {
        let scratch = scratch_with(flags);
        scratch.ok("cp w v; pcollect -o raw -- sh -c './w; ./v'; rm v; cat other > w");
        assert_eq!(embedded(&records(&scratch, "raw")), [""; 0]);
        let outcome = scratch.run("psym raw | pfold");
        assert!(outcome.stderr.contains("/v is gone"), "{outcome:?}");
        assert!(outcome.stderr.contains("/w has changed"), "{outcome:?}");
        assert!(!outcome.stdout.contains("wrong"), "{outcome:?}");
    }
}

#[test]
fn a_self_contained_stream_needs_no_file() {
    let scratch = Scratch::new();
    scratch.ok("$CC inline.c -o w && objcopy --only-keep-debug w w.debug && strip w
         objcopy --add-gnu-debuglink=w.debug w
         pcollect --self-contained -o raw -- ./w
         psym raw | pfold --lines > here; rm w w.debug; mkdir empty");
    let elsewhere = scratch.folded("psym --sysroot empty raw | pfold --lines | tee elsewhere");
    elsewhere.assert_share(r";__libc_start_call_main[^;]*;main [^;]*inline.c:\d+[^;]*;", 0.9);
    scratch.ok("diff here elsewhere");
}

#[test]
fn a_file_that_has_no_path_is_in_a_saved_stream_too() {
    let scratch = scratch_with("");
    let script = "$CC memfd.c -o memfd; pcollect -o raw -- ./memfd exec w; psym raw | pfold";
    scratch.folded(script).assert_share(CHAIN, 0.9);
}

#[test]
fn the_vdso_of_each_kind_of_process_is_in_the_stream() {
    let flags: &[&str] = if cfg!(target_arch = "x86_64") { &["", "-m32"] } else { &[""] };
    for flag in flags {
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "sed -i s/20000000/4000000/ vdso.c; $CC {flag} vdso.c -o w; pcollect -o raw -- ./w"
        ));
        let folded = scratch.folded("psym raw | pfold --module '[vdso]'");
        assert!(folded.total() > 10, "{folded:?}");
        folded.assert_share(";main;read_clock;", 0.9);
    }
}
