//! `--keep`, `--on-rotate`, restarts, crashes and full disks.

use crate::support::alone;
use crate::{PRELUDE, assert_contains, built, recorded};

#[test]
fn a_restart_overwrites_nothing() {
    let scratch = recorded();
    for pattern in ["n-%n", "t-%t", "plain.zst"] {
        let run = format!("psym raw --rotate 200ms -o d/{pattern}");
        scratch.ok(&format!("rm -rf d; mkdir d; {run}; md5sum d/* >sums; {run}; md5sum -c sums"));
        assert_eq!(scratch.ok("ls d | wc -l"), scratch.ok("cat sums sums | wc -l"), "{pattern}");
    }
    let script = "mkdir e; touch e/000041.gz; psym raw --rotate 1h -o e/%n; ls e";
    assert_eq!(scratch.ok(script), "000041.gz\n000042\n");
}

#[test]
fn a_finished_part_is_packed_before_the_command_gets_it() {
    let scratch = built();
    scratch
        .ok("pcollect -F 4999 -o raw -- timeout 1 ./shares 100000; psym raw --rotate 1h -o plain");
    for (suffix, tool) in [("zst", "zstd -6"), ("gz", "gzip")] {
        scratch.ok(&format!(
            r#"set -e; rm -rf d; mkdir d; psym raw --rotate 1h -o d/p.{suffix} --on-rotate 'cp "$1" copy'
            cmp d/* copy; [ $(ls -A d | wc -l) = 1 ]; [ $(stat -c %a d/*) = $(stat -c %a plain.*) ]
            (($(wc -c <copy) * 10 < $({tool} -c plain.* | wc -c) * 9))
            cmp <(pconvert --to jsonl d) <(pconvert --to jsonl plain.*)
            samples() {{ python3 $PROJECT/scripts/decode | grep '"record": "Sample"'; }}
            {tool} -dc <copy | samples >found; cat plain.* | samples | cmp - found"#
        ));
    }
}

#[test]
fn a_restart_removes_what_a_crash_has_left_of_packing() {
    let left = recorded()
        .ok("mkdir d; psym raw --rotate 1h -o d/%n.zst; touch d/.{000000.zst,mine}.partial
        psym raw --rotate 1h -o d/%n.zst; LC_ALL=C ls -A d");
    assert_eq!(left, ".mine.partial\n000000.zst\n000001.zst\n");
}

#[test]
fn keep_removes_the_oldest_parts_and_nothing_else() {
    let scratch = recorded();
    scratch.ok(
        "mkdir d; psym raw --rotate 1h -o d/p-%n; psym raw --rotate 1h -o d/p-%n; gzip d/p-000000
        psym raw --rotate 1h -o d/other-%n; psym raw -o d/p-000002; echo text >d/p-000003
        touch -d '8 days ago' d/*; touch -d '6 days ago' d/p-000001",
    );
    let left = scratch.ok("psym raw --rotate 1h --keep 7d -o d/p-%n; cd d; echo *");
    assert_eq!(left, "other-000000 p-000001 p-000002 p-000003 p-000004\n");
    let script = "psym raw --rotate 1h --keep $(($(stat -c %s d/p-000004) * 3 / 2))B -o d/p-%n; cd d; echo *";
    assert_eq!(scratch.ok(script), "other-000000 p-000002 p-000003 p-000004 p-000005\n");
    assert_contains(&scratch.run("psym raw --rotate 1h --keep 7 -o x").stderr, "such as 7d");
}

#[test]
fn the_command_gets_each_file_as_an_argument_and_cannot_hold_up_the_recording() {
    let scratch = recorded();
    let outcome = scratch.run(&format!(
        "{PRELUDE}; mkdir d copies; psym raw --rotate 200ms -o 'd/a b;$(touch ran)-%n' --on-rotate \
             'until [ -e go ]; do sleep 0.02; done; cp \"$1\" copies; false' & psym=$!
         await 'cmp -s <(pfold d 2>&1) <(psym -q raw | pfold)'; touch go; wait $psym && diff -r d copies
         [ $? = 0 -a ! -e ran ] && psym raw --rotate 1h -o=-z --on-rotate gzip && [ -e ./-z.000000.gz ]"
    ));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    assert_contains(&outcome.stderr, "--on-rotate failed for d/a b;$(touch ran)-000000");
}

#[test]
fn the_current_part_can_be_read_and_a_crash_keeps_it() {
    let scratch = built();
    for name in ["%n", "%n.zst"] {
        let outcome = scratch.run(&format!(
            "{PRELUDE}; rm -rf d; mkdir d; ./shares 1000000 &
             pcollect -p $! | psym --rotate 1h -o d/{name} &
             await 'pfold d 2>/dev/null | grep -c large >/dev/null'; pfold d >live || exit 9
             kill -KILL $!; wait $!; pfold d"
        ));
        assert!(outcome.status == 2 && outcome.stderr.contains("cut off"), "{outcome:?}");
        let live = scratch.folded("cat live").total();
        assert!(live > 0 && crate::support::Folded::parse(&outcome.stdout).total() >= live);
    }
}

#[test]
fn recording_goes_on_after_a_full_disk() {
    let scratch = built();
    for name in ["%n", "%n.zst"] {
        let text = scratch.ok(&alone(&format!(
            "{PRELUDE}; mkdir -p d; rm -f said; mount -t tmpfs -o size=256k none d; ./shares 1000000 & app=$!
             (pcollect -p $app | psym --rotate 1h -o d/{name}; echo status $? >&2) 2>said &
             await 'pfold d >/dev/null 2>&1'; cat /dev/zero >d/.filler; await 'grep -q \"No space\" said'
             sleep 1.5; rm d/.filler; await '(($(find d -size +0 -type f | wc -l) > 1))'; sleep 0.5; kill $app; wait $!
             cat said; last=d/$(ls d | tail -1); preport summary $last && pfold $last"
        )));
        assert_contains(&text, "status 2");
        assert_contains(&text, "to the start of this part could not be written");
        assert_contains(&text, ";main;large");
    }
}
