//! What the readers make of script frames.

use crate::support::Scratch;
use crate::{PYTHON, assert_none, line_of};

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "pcollect -o raw -- {PYTHON} shapes.py 0.25 method callback && psym raw > named"
    ));
    scratch
}

#[test]
fn the_interpreters_own_frames_show_only_on_request() {
    let scratch = recorded();
    // Periods add up exactly. Samples are rounded, and a filter changes what each line carries over.
    let fold = |flags: &str| {
        scratch.folded(&format!("pfold --weight period --function spin {flags} named"))
    };
    let plain = fold("");
    plain.assert_share(r";spin \(shapes\.py\)$", 0.2);
    assert_none(&plain, "_PyEval_EvalFrameDefault");
    let all = fold("--all-frames");
    all.assert_share(r";spin \(shapes\.py\);_PyEval_EvalFrameDefault", 0.9);
    all.assert_share(r";method \(shapes\.py\);_PyEval_EvalFrameDefault;.*;Shape\.__init__ ", 0.3);
    let script = fold("--script-frames");
    script.assert_share(r"^python3;<module> \(shapes\.py\)(;[^;]* \(shapes\.py\))+$", 1.0);
    assert!(plain.total() == all.total() && plain.total() == script.total());
    assert_eq!(fold("--module shapes.py").total(), plain.weight(r"\.py\)$"));
    let again = "pconvert --to jsonl named | pconvert --from jsonl | pfold";
    for flags in ["", "--all-frames", "--script-frames"] {
        assert_eq!(
            scratch.ok(&format!("{again} {flags}")),
            scratch.ok(&format!("pfold {flags} named"))
        );
    }
    let decoded = scratch.ok("python3 $PROJECT/scripts/decode raw");
    assert!(decoded.contains("ScriptFunction") && decoded.contains("Shape.area"));
}

#[test]
fn annotate_shows_a_functions_hot_lines() {
    let scratch = recorded();
    let report = scratch.json("preport annotate spin --format json named");
    let lines = report["lines"].as_array().unwrap();
    let hottest = lines.iter().max_by_key(|line| line["samples"].as_u64()).unwrap();
    assert_eq!(hottest["line"], line_of(&scratch, "shapes.py", "# the hot line"));
    let text = scratch.ok("preport annotate spin named");
    let row = regex::Regex::new(r"\d%.* shapes\.py:\d+ +x = \(x \* 31").unwrap();
    assert!(row.is_match(&text) && !text.contains("skid"), "{text}");
}

#[test]
fn pdiff_finds_the_python_function_that_got_slower() {
    let scratch = Scratch::new();
    let source = "import time\ndef spin(s):\n end = time.thread_time() + s\n while time.thread_time() < end: sum(range(999))
def parse(): spin(PARSE)\ndef render(): spin(0.08)\nparse(); render()";
    scratch.ok("mkdir old new");
    scratch.write("old/app.py", source.replace("PARSE", "0.04"));
    scratch.write("new/app.py", source.replace("PARSE", "0.16").replace("def spin", "\ndef spin"));
    scratch.ok(&format!(
        "for side in old new; do for _ in 1 2 3 4 5; do
             pcollect -q -- {PYTHON} -S $side/app.py | psym -q; done > $side.named; done"
    ));
    let outcome = scratch
        .run("pdiff --hide spin --script-frames --format json --base old.named --new new.named");
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let first = &report["rows"][0];
    assert_eq!(
        (&first["function"], &first["verdict"]),
        (&"parse (app.py)".into(), &"regressed".into())
    );
}
