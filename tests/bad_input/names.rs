//! Names with terminal escapes, markup and formulas stay text in every output.

use serde_json::json;

use crate::READERS;
use crate::support::Scratch;

const HOSTILE: &str =
    "=EVIL(1)\x1b]0;t\x07\u{9b}2J\u{202e}\r\n=EVIL</script><evil a=\"'>]]>--&evil;|";

/// A folder whose stream `in` has that text for every name.
fn hostile_profile() -> Scratch {
    let (scratch, text) = (Scratch::new(), HOSTILE);
    let frame = json!({"function": text, "module": text, "file": text, "line": 1});
    let sample = json!({
        "event": text, "unit": text, "host": text, "labels": {text: text}, "pid": 1, "tid": 1,
        "comm": text, "process": text, "fields": {"text": text, text: 1}, "stack": [frame, frame],
    });
    let notice = json!({"type": "notice", "host": text, "labels": {text: text}, "text": text});
    scratch.write("lines", format!("{sample}\n{notice}\n"));
    scratch.ok("pconvert --from jsonl lines > in");
    scratch
}

const TABLES: [&str; 7] = [
    "preport --sort comm,process,host,module,function,file,line,text in",
    "preport --hierarchy in",
    "preport summary in",
    "preport tree in",
    "preport script in",
    "preport hist --by text,comm in",
    "pdiff --base in --new in",
];

#[track_caller]
fn assert_harmless(scratch: &Scratch, script: &str) {
    let outcome = scratch.run(script);
    let text = outcome.stdout + &outcome.stderr;
    let steers = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || c == '\u{202e}';
    assert!(text.contains("EVIL") && !text.contains(steers), "`{script}`: {text:?}");
}

#[test]
fn no_output_can_steer_a_terminal() {
    let scratch = hostile_profile();
    for table in TABLES {
        for format in ["text", "csv", "json"] {
            assert_harmless(&scratch, &format!("{table} --format {format} | sed 's/\\r$//'"));
        }
    }
    for script in [
        "pfold --lines in",
        "pfold in | flamegraph",
        "pfold --comm absent in",
        "preport script --one-line in",
        "preport annotate '*' in",
        "pconvert --to jsonl in",
        "pconvert --to firefox in",
        "pconvert --to speedscope in",
    ] {
        assert_harmless(&scratch, script);
    }
}

#[test]
fn no_message_can_steer_a_terminal() {
    let scratch = hostile_profile();
    scratch.write("text", HOSTILE);
    scratch.write("typed", json!({"type": HOSTILE}).to_string());
    assert_harmless(&scratch, "flamegraph text");
    assert_harmless(&scratch, "pconvert --from jsonl typed >/dev/null");
    for reader in READERS {
        assert_harmless(&scratch, &format!("{reader} \"$(cat text)\" >/dev/null"));
    }
}

#[test]
#[ignore = "needs Python"]
fn no_cell_is_a_formula() {
    let scratch = hostile_profile();
    let cells =
        "python3 -c 'import csv, json, sys; print(json.dumps(sum(csv.reader(sys.stdin), [])))'";
    for table in TABLES {
        let cells = scratch.json(&format!("{table} --format csv | {cells}"));
        let cells = cells.as_array().unwrap().iter().filter_map(|cell| cell.as_str());
        let mut names = cells.filter(|cell| cell.contains("EVIL"));
        assert!(!names.any(|name| name.trim_start().starts_with('=')), "{table}");
    }
}

#[test]
#[ignore = "needs Python"]
fn no_name_becomes_markup() {
    let scratch = hostile_profile();
    scratch.ok("pfold in | flamegraph > plain.svg; pdiff --flamegraph diff.svg --base in --new in");
    let text = "python3 -c 'import sys, xml.etree.ElementTree as E
print(*E.parse(sys.stdin).getroot().itertext())'";
    for picture in ["plain.svg", "diff.svg"] {
        assert!(scratch.ok(&format!("{text} < {picture}")).contains("</script><evil a="));
    }
    assert!(!scratch.ok("preport html in").contains("<evil"));
    // Markdown shows a code span as it is.
    let markdown = scratch.ok("pdiff --format markdown --base in --new in");
    let prose = markdown.split('`').step_by(2).collect::<String>().replace("\\<", "");
    assert!(markdown.contains("EVIL") && !prose.contains("<evil"), "{markdown}");
}
