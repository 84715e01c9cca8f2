//! The script that zooms and searches a picture, and the frames that it is given to do so.
//!
//! The HTML report shares the way in which scripts are joined and names are fitted.

use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use perfpipe_profile::ShortName;

use super::labels::Labels;
use super::layout::Frames;
use super::markup::rgb;

/// The module that fits names into boxes. It takes [`name_parts`].
pub const NAMES_MODULE: &str = include_str!("script/names.js");

const MODULES: [&str; 5] = [
    NAMES_MODULE,
    include_str!("script/frames.js"),
    include_str!("script/window.js"),
    include_str!("script/boxes.js"),
    include_str!("script/picture.js"),
];

/// Joins modules of JavaScript, each after those that it imports, into one script: a file without a
/// server cannot load modules. Their top-level names must differ, and each `import` be one line.
pub fn join_modules(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.split_inclusive('\n'));
    let lines = lines.filter(|line| !line.starts_with("import "));
    let body: String = lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect();
    format!("\"use strict\";\n{{\n{body}}}\n")
}

/// The short form of a printable name, in parts with tabs between them: any remark that follows it,
/// each of its scopes, and its own name. It is empty if the name cannot be shortened.
pub fn name_parts(name: &str) -> String {
    let short = ShortName::of(name);
    let suffixes: Vec<_> = short.suffixes().collect();
    let (Some(first), Some(&own)) = (suffixes.first(), suffixes.last()) else {
        return String::new();
    };
    if own == name {
        return String::new();
    }
    let scopes = suffixes.windows(2).map(|pair| &pair[0][..pair[0].len() - pair[1].len()]);
    let remark = short.as_str().strip_prefix(first).unwrap_or_default();
    [remark].into_iter().chain(scopes).chain([own]).collect::<Vec<_>>().join("\t")
}

pub(super) fn script() -> String {
    join_modules(&MODULES)
}

/// What `script/frames.js` unpacks: gzipped text, in base64. It has a line for each label, an empty
/// one, and a line for each frame. That says how many levels the frame lies above a callee of the
/// one before it, its label, how far it starts after that frame, its width, and any change.
pub(super) fn packed(
    frames: &Frames,
    labels: &Labels,
    fill: impl Fn(usize) -> String,
) -> io::Result<String> {
    let mut text = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    for label in &labels.all {
        writeln!(text, "{}\t{}\t{}", rgb(label.fill), label.name, name_parts(&label.name))?;
    }
    let (mut next_depth, mut last_x) = (0, 0);
    for (place, frame) in frames.all.iter().enumerate() {
        let (rise, label) = (next_depth - frame.depth, labels.places[frame.label as usize]);
        write!(text, "\n{rise} {label} {} {}", frame.x - last_x, frame.width)?;
        if let Some(change) = frame.change {
            write!(text, " {} {} {}", change.before, change.after, fill(place))?;
        }
        (next_depth, last_x) = (frame.depth + 1, frame.x);
    }
    Ok(STANDARD.encode(text.into_inner()?.finish()?))
}
