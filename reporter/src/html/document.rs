//! Fills the page's template with its styles, its scripts and the profile.

use std::io::{self, BufWriter, Write};

use perfpipe_folder::flame::{NAMES_MODULE, join_modules};
use perfpipe_formats::text::printable;
use serde_json::Value;

const TEMPLATE: &str = include_str!("page/template.html");
const STYLE: &str = include_str!("page/style.css");

/// Each after those that it imports.
const MODULES: &[&str] = &[
    NAMES_MODULE,
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/profile.js"),
    include_str!("page/address.js"),
    include_str!("page/widgets.js"),
    include_str!("page/figures.js"),
    include_str!("page/patterns.js"),
    include_str!("page/edits.js"),
    include_str!("page/stacks.js"),
    include_str!("page/calls.js"),
    include_str!("page/finder.js"),
    include_str!("page/graph-rows.js"),
    include_str!("page/graph-paint.js"),
    include_str!("page/graph.js"),
    include_str!("page/legend.js"),
    include_str!("page/grid.js"),
    include_str!("page/function-table.js"),
    include_str!("page/tree-table.js"),
    include_str!("page/source.js"),
    include_str!("page/details.js"),
    include_str!("page/time-range.js"),
    include_str!("page/time-sums.js"),
    include_str!("page/timeline.js"),
    include_str!("page/controls.js"),
    include_str!("page/ledger.js"),
    include_str!("page/explorer.js"),
    include_str!("page/start.js"),
];

/// `summary` is the line that a browser without JavaScript shows.
pub(super) fn write(
    title: &str,
    summary: &str,
    data: &Value,
    output: impl Write,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    for piece in TEMPLATE.split("{{") {
        let (slot, rest) = piece.split_once("}}").unwrap_or(("", piece));
        let filling = match slot {
            "title" => escaped(title),
            "summary" => escaped(summary),
            "style" => STYLE.to_owned(),
            "script" => join_modules(MODULES),
            // Without `<`, no name can end the element or open a comment in it.
            "data" => data.to_string().replace('<', "\\u003c"),
            _ => String::new(),
        };
        write!(output, "{filling}{rest}")?;
    }
    output.flush()
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
