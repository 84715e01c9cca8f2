//! Fills the page's template with its styles, its scripts and the profile.

use std::io::{self, BufWriter, Write};

use perfpipe_formats::text::printable;
use serde_json::Value;

const TEMPLATE: &str = include_str!("page/template.html");
const STYLE: &str = include_str!("page/style.css");

/// Each after those that it imports. A page without a server cannot load modules, so they are
/// joined into one, without their `import` lines.
const SCRIPTS: [&str; 11] = [
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/profile.js"),
    include_str!("page/selection.js"),
    include_str!("page/search.js"),
    include_str!("page/boxes.js"),
    include_str!("page/flame.js"),
    include_str!("page/heat.js"),
    include_str!("page/table.js"),
    include_str!("page/ledger.js"),
    include_str!("page/main.js"),
];

pub(super) fn write(title: &str, ledger: &str, data: &Value, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    for piece in TEMPLATE.split("{{") {
        let (slot, rest) = piece.split_once("}}").unwrap_or(("", piece));
        let filling = match slot {
            "title" => escaped(title),
            "ledger" => escaped(ledger),
            "style" => STYLE.to_owned(),
            "script" => script(),
            // Without `<`, no name can end the element or open a comment in it.
            "data" => data.to_string().replace('<', "\\u003c"),
            _ => String::new(),
        };
        write!(output, "{filling}{rest}")?;
    }
    output.flush()
}

fn script() -> String {
    let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
    lines.filter(|line| !line.starts_with("import ")).collect()
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
