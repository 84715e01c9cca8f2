//! Gives each part a name that no file has, and recognises the names of earlier parts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use perfpipe_formats::Compression;

use crate::shell::expand_pattern;

/// These stand for `%n`, `%t` and `%p` in a name whose other escapes are expanded.
const NUMBER: u8 = 1;
const TIME: u8 = 2;
const PID: u8 = 3;

/// What `--on-rotate` may have added to a name.
const SUFFIXES: [&str; 3] = ["", ".gz", ".zst"];

#[derive(Clone)]
pub(super) struct Names {
    folder: PathBuf,
    template: Vec<u8>,
    /// The same with a number at its end, for names that would otherwise be alike.
    numbered: Vec<u8>,
    number: u64,
}

impl Names {
    /// Numbers go on from the highest that the folder has.
    pub(super) fn new(pattern: &Path) -> anyhow::Result<Self> {
        let marks = [(b'n', "\x01"), (b't', "\x02"), (b'p', "\x03")];
        let (path, plain) =
            (expand_pattern(pattern, &marks)?, expand_pattern(pattern, &marks[..2])?);
        let folder = plain.parent().unwrap_or(Path::new("")).to_owned();
        let is_marked =
            folder.as_os_str().as_encoded_bytes().iter().any(|it| [NUMBER, TIME].contains(it));
        ensure!(!is_marked, "in -o, %n and %t belong in the file's name, not in a folder's");
        let template = path.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
        let extension =
            Compression::of_name(&path).and(path.extension()).map_or(0, |it| it.len() + 1);
        let (stem, extension) = template.split_at(template.len() - extension);
        let number: &[u8] = if template.contains(&NUMBER) { &[] } else { &[b'.', NUMBER] };
        let numbered = [stem, number, extension].concat();
        let mut names = Self { folder, template, numbered, number: 0 };
        names.number =
            names.existing().filter_map(|(_, number)| number?.checked_add(1)).max().unwrap_or(0);
        Ok(names)
    }

    /// The name of a part that starts at `wall_ns`, which perf.data seldom knows.
    pub(super) fn next(&mut self, wall_ns: u64) -> PathBuf {
        let mut has_time = wall_ns != 0 && self.template.contains(&TIME);
        loop {
            let fill = |&byte: &u8| match byte {
                NUMBER => format!("{:06}", self.number).into_bytes(),
                TIME => (wall_ns / 1_000_000).to_string().into_bytes(),
                PID => std::process::id().to_string().into_bytes(),
                byte => vec![byte],
            };
            let template =
                if std::mem::take(&mut has_time) { &self.template } else { &self.numbered };
            let name: Vec<u8> = template.iter().flat_map(fill).collect();
            let path = |suffix: &str| {
                self.folder.join(OsString::from_vec([&name, suffix.as_bytes()].concat()))
            };
            let is_free = SUFFIXES.iter().all(|suffix| path(suffix).symlink_metadata().is_err());
            self.number = self.number.wrapping_add(1);
            if is_free {
                return path("");
            }
        }
    }

    /// The files whose names this or an earlier run may have given, with their numbers.
    pub(super) fn existing(&self) -> impl Iterator<Item = (PathBuf, Option<u64>)> {
        let entries = Path::new(".").join(&self.folder).read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let name = entry.file_name();
            let number = [&self.numbered, &self.template]
                .iter()
                .find_map(|it| number_in(name.as_encoded_bytes(), it))?;
            Some((self.folder.join(name), number))
        })
    }
}

/// `None` if `name` is not made from `template`, and otherwise its `%n` if it has one.
fn number_in(mut name: &[u8], template: &[u8]) -> Option<Option<u64>> {
    let mut number = None;
    for &byte in template {
        let length = match byte {
            NUMBER | TIME | PID => name.iter().take_while(|it| it.is_ascii_digit()).count(),
            byte => usize::from(name.first() == Some(&byte)),
        };
        let part = name.split_off(..length).filter(|part| !part.is_empty())?;
        if byte == NUMBER {
            number = str::from_utf8(part).ok()?.parse().ok();
        }
    }
    SUFFIXES.iter().any(|suffix| suffix.as_bytes() == name).then_some(number)
}
