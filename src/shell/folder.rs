//! Finds the inputs in a folder that is given in place of files.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use perfpipe_formats::Header;
use perfpipe_formats::named::{peek_end, peek_header};
use perfpipe_profile::TimeRange;

use super::input_file::Input;

/// Room for an end record.
const TAIL_BYTES: u64 = 512;

/// The files in `folder` and below it, by name. Hidden ones are left out, and so are those that the
/// tools keep beside their outputs.
pub fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let (mut pending, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            let is_aside = path.extension().is_some_and(|it| it == "old" || it == "partial");
            if is_aside
                || entry.file_name().as_encoded_bytes().starts_with(b".")
                || path.ends_with("lost+found")
            {
                continue;
            } else if kind.is_dir() {
                pending.push(path);
            } else if kind.is_file() || path.is_file() {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// The named streams in `folder` that can have something in the range `time`.
pub(super) fn streams_in(folder: &Path, time: Option<TimeRange>) -> anyhow::Result<Vec<PathBuf>> {
    let (mut seen, mut streams, mut starts) = (BTreeSet::new(), Vec::new(), Vec::new());
    for path in files_in(folder)? {
        let mut input = match Input::peek(&path) {
            Ok(input) => input,
            // `--keep` or `--on-rotate` has taken it away meanwhile.
            Err(_) if !path.exists() => continue,
            Err(error) => return Err(error),
        };
        let Some(header) = peek_header(&mut input) else { continue };
        starts.push(header.wall_start_ns);
        // A file and its compressed copy are both there for as long as the compressing takes.
        let plain =
            if input.regular_file().is_some() { path.clone() } else { path.with_extension("") };
        if seen.insert((plain, header.start_ns))
            && time.is_none_or(|it| overlaps(&header, &input, it))
        {
            streams.push(path);
        }
    }
    ensure!(!starts.is_empty(), "the folder {} has no named stream", folder.display());
    starts.retain(|&start| start != 0);
    let dates = starts.iter().min().zip(starts.iter().max()).map(|(&first, &last)| {
        let [first, last] = [first, last].map(perfpipe_profile::format_date);
        format!("; they start from {first} to {last}")
    });
    let (name, dates) = (folder.display(), dates.unwrap_or_default());
    ensure!(!streams.is_empty(), "--time matches none of the streams in {name}{dates}");
    Ok(streams)
}

/// Only a part of `psym --rotate` says how far it reaches. Several that were joined into one file
/// show that by their last record.
fn overlaps(header: &Header, input: &Input, time: TimeRange) -> bool {
    let (window, part) =
        (time.on_clock(header), header.start_ns..header.start_ns.saturating_add(header.part_ns));
    let is_joined = || {
        let file = input.regular_file()?;
        let length = file.metadata().ok()?.len();
        let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES)).ok()?;
        Some(!(part.start..=part.end).contains(&peek_end(&tail)?.time_ns))
    };
    part.is_empty()
        || window.start < part.end && part.start < window.end
        || is_joined() == Some(true)
}
