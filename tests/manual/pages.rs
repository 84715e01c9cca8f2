//! README.md and docs/. A block marked `sh` is run; one that cannot be is marked `bash`.

use std::fs;
use std::path::PathBuf;

use regex::Regex;

use crate::support::{Scratch, alone, project};

/// Gives each page `scripts/`, `./app`, which runs for 0.3 s, `app.py`, and `$PID`, a busy process.
const PRELUDE: &str = "set -e
ln -s \"$PROJECT/scripts\" scripts
sed -i 's/: 1000, extra/: 300, extra/' shares.c && $CC shares.c -o app
cp through_c.py app.py
nice ./app 1000000 > /dev/null 2>&1 &
PID=$!
trap 'kill $PID' EXIT
";

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(project().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain([project().join("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
#[ignore = "needs root and the tools that the manual uses"]
fn every_example_runs() {
    let block = Regex::new(r"(?ms)^```sh\n(.*?)^```$").unwrap();
    let system_wide = Regex::new(r"(pcollect|perfpipe)[^|\n]* (-a|-C|-u|--name)\b").unwrap();
    let (mut count, mut failures) = (0, Vec::new());
    for (path, text) in pages() {
        let examples: Vec<_> = block.captures_iter(&text).map(|it| it[1].to_owned()).collect();
        count += examples.len();
        if !examples.is_empty() {
            let script = format!("{PRELUDE}set -x\n{}", examples.concat());
            // `--sched` does not work in a pid namespace, so only the pages that need one get it.
            let script = if system_wide.is_match(&script) { alone(&script) } else { script };
            let outcome = Scratch::new().run(&script);
            let last: Vec<_> = outcome.stderr.lines().rev().take(12).collect();
            failures
                .extend((outcome.status != 0).then(|| format!("{}: {last:#?}", path.display())));
        }
    }
    assert!(count > 20 && failures.is_empty(), "{count} examples; {}", failures.join("\n"));
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let page = fs::read_to_string(target).unwrap();
                let mut anchors = page.lines().filter(|line| line.starts_with('#')).map(anchor);
                assert!(
                    anchors.any(|it| it == wanted.as_str()),
                    "{}: {}",
                    path.display(),
                    &found[0]
                );
            }
        }
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(project().join("README.md")).unwrap();
    for (path, _) in pages().iter().filter(|(path, _)| !path.ends_with("README.md")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(readme.contains(&format!("(docs/{name})")), "{name}");
    }
}

#[test]
fn every_tool_has_help_with_examples() {
    let scratch = Scratch::new();
    for tool in crate::support::TOOLS {
        assert!(scratch.ok(&format!("{tool} --help")).contains("Examples:"), "{tool}");
    }
}
