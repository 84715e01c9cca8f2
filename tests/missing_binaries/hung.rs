//! A mapped file whose file system has stopped answering costs its own names, and nothing else.

use crate::CHAIN;
use crate::support::{Outcome, Scratch};

/// Runs `script` where `$remote` is a process whose program is on a FUSE mount, `$local` one whose
/// program is not, and `hang` stops that mount for good. Whatever has not ended after a minute,
/// such as a process with an unkillable thread, makes the script fail.
fn with_mount(script: &str) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    scratch.ok("sed -i 's/500 /500000 /' chain.c; mkdir mount; $CC hung_mount.c -o hung_mount
        $CC chain.c -o w && $CC -Dspin=remote_spin chain.c -o remote");
    let prelude = r#"set -eo pipefail; trap 'kill $(jobs -p) 2>/dev/null' EXIT
        await() { until eval "$1"; do sleep 0.05; done; }
        ./hung_mount remote mount & daemon=$!
        hang() { kill -USR1 $daemon; }
        await 'test -e mount/remote'
        mount/remote & remote=$!
        ./w & local=$!
        await '[[ $(cut -d" " -f14 /proc/$remote/stat) -gt 5 ]]'"#;
    scratch.write("script", format!("{prelude}\n{script}"));
    let outcome = scratch.run("timeout 60 unshare -m bash script");
    assert_eq!(outcome.status, 0, "{outcome:?}");
    (scratch, outcome)
}

#[test]
fn a_recording_goes_on_and_ends_with_sigterm() {
    let (scratch, outcome) = with_mount(
        "hang; mkfifo pipe; psym -o out <pipe & psym=$!
         pcollect -p $remote,$local >pipe & pcollect=$!
         await '(pfold out || true) 2>/dev/null | grep middle.spin >/dev/null'
         kill $pcollect; wait $pcollect; wait $psym",
    );
    let said = "mount/remote may have no function names: its file system does not answer";
    assert!(outcome.stderr.contains(said), "{outcome:?}");
    let folded = scratch.folded("pfold out");
    assert!(folded.weight(CHAIN) > 0 && folded.weight("remote_spin") == 0, "{folded:?}");
    folded.assert_share("^remote;", 0.2);
    folded.assert_share(&format!("^remote;|{CHAIN}"), 0.99);
    assert_eq!(scratch.json("preport summary --format json out")["lost"], 0);
}

#[test]
fn a_file_that_was_embedded_before_the_hang_keeps_its_names() {
    let (scratch, _) = with_mount(
        "pcollect --self-contained -p $remote -o raw & pcollect=$!
         await '(psym raw | pfold || true) 2>/dev/null | grep remote_spin >/dev/null'
         hang; kill $pcollect; wait $pcollect; psym raw -o out",
    );
    scratch.folded("pfold out").assert_share(";main;outer;middle;remote_spin", 0.99);
}

#[test]
fn psym_names_the_rest_of_a_perf_data() {
    let (scratch, outcome) = with_mount(
        "perf record -N -e cpu-clock -p $remote,$local -o perf.data sleep 0.5
         hang; psym perf.data -o out",
    );
    assert!(outcome.stderr.contains("its file system does not answer"), "{outcome:?}");
    let folded = scratch.folded("pfold out");
    assert!(folded.weight("^w;spin") > 0 && folded.weight("^remote;") > 0, "{folded:?}");
}
