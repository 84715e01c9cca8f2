//! `-o` harms neither an input nor the output of another run.

use crate::support::Scratch;
use crate::{assert_contains, with_jobs};

#[test]
fn of_two_runs_with_one_output_each_installs_its_own_recording() {
    for before in ["", "touch x", "echo earlier >x"] {
        for (first_to_end, last_to_end) in [("a", "b"), ("b", "a")] {
            let scratch = Scratch::new();
            let labels = scratch.ok(&with_jobs(&format!(
                r#"set -e; {before}
                start() {{ pcollect --label run=$1 -o x -- sh -c "echo >$1.runs; read _ <$1.end" & }}
                end() {{ echo >$1.end; wait ${{!1}}; psym x | preport summary | grep -o "run=. -o"; }}
                mkfifo a.end b.end
                start a; a=$!; await 'test -e a.runs && [[ $(readlink /proc/$a/fd/*) = */x* ]]'
                start b; b=$!; await 'test -e b.runs && [[ $(readlink /proc/$b/fd/*) = */x.* ]]'
                end {first_to_end}; end {last_to_end}; ls x*; set +e"#
            )));
            assert_eq!(labels, format!("run={first_to_end} -o\nrun={last_to_end} -o\nx\n"));
        }
    }
}

#[test]
fn an_input_is_never_removed() {
    let scratch = Scratch::new();
    scratch.ok("pcollect -o y.partial -- true && echo earlier >y && ln -s y.partial link");
    let raw = scratch.read("y.partial");
    scratch.ok("psym y.partial -o y");
    let named = scratch.read("y");
    for own in
        ["psym y.partial -o link", "psym -o y.partial <y.partial", "pconvert y --to jsonl -o y"]
    {
        let outcome = scratch.run(own);
        assert_eq!(outcome.status, 2, "{own}");
        assert_contains(&outcome.stderr, "it is also an input");
    }
    assert!(scratch.read("y.partial") == raw && scratch.read("y") == named);
}

#[test]
fn a_failed_run_says_where_its_output_is() {
    let scratch = Scratch::new();
    scratch.ok("pcollect -o raw -- true");
    for _ in ["new", "in the way"] {
        let outcome = scratch.run("head -c -8 raw | psym -o out");
        let (_, path) = outcome.stderr.split_once("the incomplete output is ").unwrap();
        assert!(scratch.path(path.trim_end()).is_file(), "{outcome:?}");
    }
    assert_eq!(scratch.ok("ls out out.*.partial | wc -l"), "2\n");
}
