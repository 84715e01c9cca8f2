//! On one perf.data, the views agree with perf's own.

use std::collections::BTreeMap;

use inferno::collapse::Collapse;
use inferno::collapse::perf::Folder;
use perfpipe_formats::EventKind;

use crate::made_up::{Stream, hit, traced};
use crate::support::{Folded, Scratch};
use crate::{number, project, row, rows};

/// The matches of `pattern` in the lines of `text`, as `name` and `count`.
fn counts(text: &str, pattern: &str) -> BTreeMap<String, u64> {
    let pattern = regex::Regex::new(pattern).unwrap();
    let found = text.lines().filter_map(|line| pattern.captures(line));
    found.map(|parts| (parts["name"].to_owned(), parts["count"].parse().unwrap())).collect()
}

fn collapse(script: &str) -> Folded {
    let mut folded = Vec::new();
    Folder::default().collapse(script.as_bytes(), &mut folded).unwrap();
    Folded::parse(&String::from_utf8(folded).unwrap())
}

#[test]
#[ignore = "needs root and perf"]
fn functions_modules_and_instructions_have_perfs_counts() {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o shares
        perf record -qo perf.data -e cpu-clock -F 2999 --call-graph dwarf,4096 ./shares 200
        psym --no-inline perf.data -o named");
    let perf =
        |flags: &str| scratch.ok(&format!("perf report --stdio --no-inline -g none -n {flags}"));
    let ours = |flags: &str| scratch.json(&format!("preport {flags} --format json named"));

    // With `--dsos shares`, perf leaves `main` out of about one recording in forty.
    let (text, table) = (perf("--sort symbol"), ours(""));
    let line =
        regex::Regex::new(r"([\d.]+)% +([\d.]+)% +(\d+) +\[\.\] (large|medium|small|main)\b")
            .unwrap();
    assert_eq!(line.captures_iter(&text).count(), 4, "{text}");
    for (_, [total, own, samples, function]) in line.captures_iter(&text).map(|c| c.extract()) {
        let row = row(&table, "function", function);
        assert_eq!(row["self"].to_string(), samples, "{function}");
        for (key, theirs) in [("self_percent", own), ("total_percent", total)] {
            let difference = number(&row[key]) - theirs.parse::<f64>().unwrap();
            assert!(difference.abs() < 0.5, "{key} is {theirs} in perf, and ours is in {row}");
        }
    }

    let text = perf("--no-children --sort dso").replace("[kernel.kallsyms]", "[kernel]");
    let modules = project(&ours("--sort module"), "self module").join("\n");
    let pattern = r"^(?: *[\d.]+% +)?(?<count>[1-9]\d*) +(?<name>\S+)";
    assert_eq!(counts(&modules, pattern), counts(&text, pattern));
    assert!(counts(&modules, pattern)["shares"] > 100);

    let text = scratch.ok("perf annotate --stdio --no-source -n -s large");
    let sampled =
        rows(&ours("annotate large")).to_vec().into_iter().filter(|row| row["samples"] != 0);
    let address = |row: &serde_json::Value| format!("{:x}", row["address"].as_u64().unwrap());
    let sampled: BTreeMap<_, _> =
        sampled.map(|r| (address(&r), r["samples"].as_u64().unwrap())).collect();
    assert_eq!(sampled, counts(&text, r"^ *(?<count>[1-9]\d*) +: +(?<name>[0-9a-f]+):"), "{text}");
    assert!(!sampled.is_empty());
}

#[test]
#[ignore = "needs perf events"]
fn inferno_collapses_a_script_to_what_pfold_gives() {
    let scratch = Scratch::new();
    scratch.ok(
        "$CC inline.c -o inline && pcollect -e cpu-clock:u -c 1000000 -- ./inline | psym > named",
    );
    let (theirs, ours) = (
        collapse(&scratch.ok("preport script named")),
        scratch.folded("pfold --weight period named"),
    );
    let stack = "^inline;_start;.*;main;host;wrapper;inner$";
    assert!(ours.weight(stack) > 0);
    assert_eq!((theirs.weight(stack), theirs.total()), (ours.weight(stack), ours.total()));
}

#[test]
fn a_script_has_fields_and_still_collapses_whatever_the_names() {
    let scratch = Scratch::new();
    let mut stream =
        Stream::new([traced("uprobe:libc:read(fd, n)", EventKind::Uprobe, &["fd", "n"])]);
    for name in ["worker 12 x", "7", "#1", ""] {
        stream.add(1, (name, 1), "main;?app+0x10;lib_read", hit(0, 0, &[3, -1]));
    }
    stream.save(&scratch, "named");
    let script = scratch.ok("preport script named");
    assert_eq!(script.matches(" fd=3 n=-1\n").count(), 4, "{script}");
    let folded = collapse(&script);
    assert_eq!(folded.weight(r"^[^;]+;main;\?app\+0x10;lib_read$"), 4, "{folded:?}");
    assert_eq!(scratch.ok("preport script --one-line named | grep -c 'fd=3.*lib_read'"), "4\n");
    let table = scratch.json("preport script --format json named");
    assert_eq!(
        project(&table, "fields stack")[0],
        r#"{"fd":3,"n":-1} ["lib_read","?app+0x10","main"]"#
    );
    assert_eq!(table["shown"], 4);
}
