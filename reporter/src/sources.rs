//! Reads source files, and says which are missing or newer than their binary.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfpipe_binary::open_regular;
use rustc_hash::FxHashMap;

/// Bytes of one source file that are read.
const SOURCE_BYTES: u64 = 32 << 20;

struct Source {
    lines: Vec<String>,
    modified: Option<SystemTime>,
}

#[derive(Default)]
pub(crate) struct Sources {
    folders: Vec<PathBuf>,
    files: FxHashMap<String, Option<Source>>,
    missing: BTreeSet<String>,
    newer: BTreeSet<String>,
}

impl Sources {
    /// A file is looked for by its whole path under `folders`; at that path, unless it has changed
    /// there; and then in `folders` by ever shorter ends of the path, which other files may share.
    pub(crate) fn new(folders: &[PathBuf]) -> Self {
        Self { folders: folders.to_vec(), ..Self::default() }
    }

    /// The text of a line of `file`, which went into a binary at `built`.
    pub(crate) fn line(
        &mut self,
        file: &str,
        line: u32,
        built: Option<SystemTime>,
    ) -> Option<&str> {
        self.indented_line(file, line, built).map(str::trim_start)
    }

    pub(crate) fn indented_line(
        &mut self,
        file: &str,
        line: u32,
        built: Option<SystemTime>,
    ) -> Option<&str> {
        let source = self.files.entry(file.to_owned()).or_insert_with(|| {
            let parts: Vec<_> = file.split('/').filter(|part| !part.is_empty()).collect();
            let moved = |skipped: usize| {
                let end = parts[skipped..].join("/");
                self.folders.iter().find_map(|folder| read(&folder.join(&end)).ok())
            };
            let in_place = || read(Path::new(file)).ok();
            moved(0)
                .or_else(|| in_place().filter(|it| built.is_none() || it.modified <= built))
                .or_else(|| (1..parts.len()).find_map(moved))
                .or_else(in_place)
        });
        let Some(source) = source else {
            self.missing.insert(file.to_owned());
            return None;
        };
        if built.is_some() && source.modified > built {
            self.newer.insert(file.to_owned());
        }
        source.lines.get(line.checked_sub(1)? as usize).map(String::as_str)
    }

    /// What the user must know of the files that were asked for.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let list = |files: &BTreeSet<String>| {
            let more = files.len().checked_sub(2).map(|n| format!(" (and {} more)", n + 1));
            files.first().map(|first| format!("{first}{}", more.unwrap_or_default()))
        };
        let missing = list(&self.missing).map(|files| {
            format!("The source {files} is missing: give its folder as --source-dir.")
        });
        let newer = list(&self.newer).map(|files| {
            format!("The source {files} is newer than the binary, so its lines may not match.")
        });
        missing.into_iter().chain(newer)
    }
}

fn read(path: &Path) -> io::Result<Source> {
    let (file, mut bytes) = (open_regular(path)?, Vec::new());
    (&file).take(SOURCE_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let without_tabs = |line: &str| {
        let code = line.trim_start_matches('\t');
        "    ".repeat(line.len() - code.len()) + &code.replace('\t', " ")
    };
    let lines = text.lines().map(|line| without_tabs(line.trim_end())).collect();
    Ok(Source { lines, modified: file.metadata()?.modified().ok() })
}
