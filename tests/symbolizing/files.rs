//! Binaries that have changed, moved or been damaged since a stream was saved.

use crate::{ledger, recorded};

const NAMED: &str = ";main;outer;middle;spin";

#[test]
fn a_rebuilt_file_is_never_used() {
    for source in ["chain.c", "-Wl,--build-id=none chain.c"] {
        let scratch = recorded(source, "");
        scratch.ok(&format!("$CC -Dspin=nips {source} -o w"));
        let outcome = scratch.run("psym w.raw | pfold");
        assert!(outcome.stderr.contains("/w has changed since it ran"), "{}", outcome.stderr);
        assert!(!outcome.stdout.contains("nips") && outcome.stdout.contains("[truncated];w+0x"));
        let ledger = ledger(&scratch, "psym w.raw");
        assert!(ledger["unnamed_by_module"]["w"].as_u64() > Some(100), "{ledger}");
        assert!(ledger["truncated_by_reason"]["missing_file"].as_u64() > Some(100), "{ledger}");
    }
}

#[test]
fn a_copy_is_found_under_a_sysroot_or_by_build_id() {
    let scratch = recorded("-static chain.c", "");
    scratch.ok("id=$(readelf -n w | sed -n 's/.*Build ID: //p')
        mkdir -p root$PWD ids/.build-id/${id:0:2} && cp w root$PWD && mv w ids/.build-id/${id:0:2}/${id:2}");
    assert!(scratch.run("psym w.raw > /dev/null").stderr.contains("/w is gone"));
    scratch.folded("psym --sysroot root w.raw | pfold").assert_share(NAMED, 0.9);
    scratch.folded("psym --debug-dir ids w.raw | pfold").assert_share(NAMED, 0.9);
}

#[test]
fn a_fifo_or_a_device_in_a_files_place_is_not_opened() {
    let scratch = recorded("chain.c", "");
    for replace in ["mkfifo w", "ln -s /dev/zero w"] {
        let outcome =
            scratch.run(&format!("rm w && {replace} && timeout 60 psym w.raw > /dev/null"));
        assert!(
            outcome.status == 0 && outcome.stderr.contains("not a regular file"),
            "{outcome:?}"
        );
    }
}

#[test]
fn damaged_unwind_tables_cost_only_their_own_frames() {
    let scratch = recorded("callback.c", "");
    scratch.ok(
        "objcopy --dump-section .eh_frame=table w && tr '\\0-\\177' '\\200-\\377' < table > bad
        objcopy --update-section .eh_frame=bad w",
    );
    // The instructions still tell how to get out of each frame.
    scratch.folded("psym w.raw | pfold").assert_share(";main;sort_all;.*qsort.*;compare", 0.9);
}

#[test]
fn no_inline_leaves_only_real_functions() {
    let scratch = recorded("inline.c", "");
    let folded = scratch.folded("psym --no-inline w.raw | pfold");
    folded.assert_share(";main;host", 0.9);
    assert_eq!(folded.weight(r";(wrapper|inner)\b"), 0, "{folded:?}");
}
