//! Removes the oldest parts, and nothing that is not one.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use perfpipe_formats::named::peek_header;

use super::names::Names;
use crate::shell::{Input, units};

/// A value of `--keep`.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Age(Duration),
    Bytes(u64),
}

impl Limit {
    /// `2m` is minutes, and `2M` a size.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let has_unit = text.trim().ends_with(char::is_alphabetic);
        let limit =
            units::duration(text).map(Self::Age).or_else(|_| units::size(text).map(Self::Bytes));
        limit
            .ok()
            .filter(|_| has_unit)
            .ok_or("expected an age such as 7d, or a size such as 2G".into())
    }
}

/// A part's age counts from its last change.
pub(super) fn remove_old_parts(names: &Names, limits: &[Limit], host: &str) -> anyhow::Result<()> {
    if limits.is_empty() {
        return Ok(());
    }
    let files = names.existing().filter_map(|(path, _)| {
        let metadata = path.symlink_metadata().ok().filter(|it| it.is_file())?;
        Some(Reverse((metadata.modified().ok()?, path, metadata.len())))
    });
    let (mut files, mut kept_bytes): (Vec<_>, u64) = (files.collect(), 0);
    files.sort();
    let mut outcome = Ok(());
    for Reverse((modified, path, bytes)) in files {
        let is_over = |limit: &Limit| match *limit {
            Limit::Age(most) => modified.elapsed().is_ok_and(|age| age > most),
            Limit::Bytes(most) => kept_bytes + bytes > most,
        };
        if !limits.iter().any(is_over) {
            kept_bytes += bytes;
        } else if is_finished_part(&path, host) {
            // No older part may take its place under the limit.
            kept_bytes += bytes;
            let removed = std::fs::remove_file(&path).or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            });
            outcome =
                outcome.and(removed.with_context(|| format!("cannot remove {}", path.display())));
        }
    }
    outcome
}

fn is_finished_part(path: &Path, host: &str) -> bool {
    let input = Input::peek(path).ok().filter(|input| !input.is_being_written());
    input.and_then(peek_header).is_some_and(|header| header.part_ns > 0 && header.host == host)
}
