//! Packs the hot lines of source for `page/source.js`. The rest of each file stays out of the page.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use perfpipe_formats::Header;
use perfpipe_formats::text::printable;
use perfpipe_profile::Numbering;
use serde_json::{Value, json};

use super::cells::Profile;
use super::data::Outline;
use crate::sources::Sources;

/// The lines kept on each side of one that has weight.
const CONTEXT_LINES: u32 = 2;
/// Only the heaviest lines get their text.
const MOST_HOT_LINES: usize = 20_000;
const LONGEST_LINE: usize = 200;

/// Also returns notes on the files that are missing, or have changed since `first` was recorded.
pub(super) fn pack(
    profile: &Profile,
    outline: &Outline<'_>,
    folders: &[PathBuf],
    first: &Header,
) -> (Value, Vec<String>) {
    let (tree, shares) = (&profile.tree, profile.shares());
    let mut hot: Vec<_> = outline.sites.iter().map(|&(_, file, line)| (0.0, file, line)).collect();
    for node in tree.nodes() {
        hot[outline.ranks[tree.label_id(node) as usize] as usize].0 += shares[node as usize];
    }
    hot.retain(|&(_, file, line)| !file.is_empty() && line > 0);
    hot.sort_by(|a, b| b.0.total_cmp(&a.0));

    let recorded = SystemTime::UNIX_EPOCH + Duration::from_nanos(first.wall_start_ns);
    let recorded = (first.wall_start_ns > 0).then_some(recorded);
    let (mut sources, mut texts) = (Sources::new(folders), BTreeMap::<_, BTreeMap<_, _>>::new());
    for &(_, file, line) in hot.iter().take(MOST_HOT_LINES) {
        for line in line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES) {
            if let Some(text) = sources.indented_line(file, line, recorded) {
                let text: String = text.chars().take(LONGEST_LINE).collect();
                let text = printable(&text).into_owned();
                texts.entry(file).or_default().insert(line, text);
            }
        }
    }

    let mut paths = Numbering::default();
    let site = |&(function, file, line)| json!([function, paths.number(file), line]);
    let sites: Value = outline.sites.iter().map(site).collect();
    let file = |path: &&str| json!({"path": printable(path), "lines": texts.get(*path).cloned().unwrap_or_default()});
    let files: Value = paths.values().iter().map(file).collect();
    (json!({ "sites": sites, "files": files }), sources.notes().collect())
}
