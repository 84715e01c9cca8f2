//! Follows one binary's references to its debug files, and accepts only those that match it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::debuginfod::Artifact;
use super::paths::{Candidate, DebugSearch};
use crate::build_id::SYSTEM_DEBUG_FOLDER;
use crate::image::{Image, array, string_at};
use crate::lock;

/// A debug file of any kind has one of these sections.
const CONTENTS: [&str; 4] = [".debug_info", ".debug_info.dwo", ".debug_str", ".symtab"];

/// A file with debug info, and where it was found.
#[derive(Clone)]
pub(crate) struct DebugFile {
    pub(crate) path: PathBuf,
    pub(crate) image: Arc<Image>,
}

pub(crate) struct Finder {
    search: Arc<DebugSearch>,
    /// The binary's path on the profiled system.
    binary: PathBuf,
    /// Files that came with the recording, which are tried first.
    given: Mutex<Vec<DebugFile>>,
    has_missed: AtomicBool,
}

impl Finder {
    pub(crate) fn new(binary: &Path, search: Arc<DebugSearch>) -> Self {
        Self {
            search,
            binary: binary.to_owned(),
            given: Mutex::default(),
            has_missed: false.into(),
        }
    }

    pub(crate) fn binary(&self) -> &Path {
        &self.binary
    }

    pub(crate) fn give(&self, path: &Path, image: Image) {
        lock(&self.given).push(DebugFile { path: path.to_owned(), image: Arc::new(image) });
    }

    pub(crate) fn warn(&self, message: &str) {
        self.search.warn(message);
    }

    /// The file into which the debug info of `image` was stripped.
    pub(crate) fn separate(&self, image: &Image) -> Option<DebugFile> {
        let (build_id, link) = (image.build_id(), debug_link(image));
        let mut candidates = self.search.by_build_id(build_id);
        if let Some((name, _)) = link {
            let beside = self.folder().join(name);
            candidates.extend(self.search.in_named_folders(name));
            candidates.push(Candidate::System(beside.clone()));
            candidates.push(Candidate::System(self.folder().join(".debug").join(name)));
            candidates.extend(self.search.in_debug_folders(&beside));
        }
        // A link may carry the binary's own name, and then means a file in another folder.
        candidates.retain(|candidate| *candidate != Candidate::System(self.binary.clone()));

        // Build ids are cheaper than the checksum, and survive the recompression of a debug file.
        let matches = |debug: &Image| match build_id.is_empty() || debug.build_id().is_empty() {
            false => debug.build_id() == build_id,
            true => link.is_some_and(|(_, checksum)| crc32fast::hash(debug.bytes()) == checksum),
        };
        self.first(&candidates, matches).or_else(|| self.download(build_id))
    }

    /// The file into which dwz moved what `debug` shares with other debug files.
    pub(crate) fn shared(&self, debug: &DebugFile) -> Option<DebugFile> {
        let (name, id) = shared_link(&debug.image)?;
        let mut candidates = self.search.by_build_id(id);
        candidates.extend(self.search.in_named_folders(name));
        if let Ok(inside) = name.strip_prefix(SYSTEM_DEBUG_FOLDER) {
            candidates.extend(self.search.in_debug_folders(inside));
        } else if name.is_absolute() {
            candidates.push(Candidate::System(name.to_owned()));
        } else {
            candidates.push(self.search.beside(&debug.path, name));
            candidates.push(Candidate::System(self.folder().join(name)));
        }
        let matches = |shared: &Image| {
            let checksum = supplement(shared).filter(|it| it.is_supplement).map(|it| it.checksum);
            checksum.unwrap_or(shared.build_id()) == id
        };
        let found = self.first(&candidates, matches).or_else(|| self.download(id));
        if found.is_none() && !self.search.has_put_off(&self.binary) {
            self.warn_of_missing(name);
        }
        found
    }

    /// The `.dwp` file that gathers the binary's split DWARF, of which `matches` is the judge.
    pub(crate) fn package(&self, matches: impl Fn(&Image) -> bool) -> Option<DebugFile> {
        let beside = self.binary.with_added_extension("dwp");
        let mut candidates = self.search.in_named_folders(&beside);
        candidates.push(Candidate::System(beside.clone()));
        candidates.extend(self.search.in_debug_folders(&beside));
        self.first(&candidates, matches)
    }

    /// The `.dwo` file that the compiler wrote to `name` while it ran in `folder`.
    pub(crate) fn split(
        &self,
        folder: &Path,
        name: &Path,
        matches: impl Fn(&Image) -> bool,
    ) -> Option<DebugFile> {
        let mut candidates = self.search.in_named_folders(name);
        candidates
            .extend(self.search.folders.iter().map(|named| Candidate::Local(named.join(name))));
        candidates.push(Candidate::System(self.folder().join(folder).join(name)));
        candidates.push(Candidate::System(self.folder().join(name)));
        candidates.push(Candidate::System(self.folder().join(name.file_name()?)));
        let found = self.first(&candidates, matches);
        if found.is_none() {
            self.warn_of_missing(&folder.join(name));
        }
        found
    }

    /// Warns once: a large program has thousands of `.dwo` files, and they go missing together.
    fn warn_of_missing(&self, name: &Path) {
        if self.has_missed.swap(true, Ordering::Relaxed) {
            return;
        }
        let (binary, name) = (self.binary.display(), name.display());
        self.warn(&format!(
            "part of the debug info of {binary} is in {name}, which is missing; \
             give its folder with --debug-dir to see inlined calls"
        ));
    }

    fn folder(&self) -> &Path {
        self.binary.parent().unwrap_or(Path::new("/"))
    }

    fn first(
        &self,
        candidates: &[Candidate],
        matches: impl Fn(&Image) -> bool,
    ) -> Option<DebugFile> {
        if let Some(given) = lock(&self.given).iter().find(|given| matches(&given.image)) {
            return Some(given.clone());
        }
        let mut stale = None;
        for candidate in candidates {
            let Some(image) = self.search.read_or_warn(candidate) else { continue };
            let path = self.search.path(candidate);
            if !CONTENTS.iter().any(|name| image.has_section(name)) {
                // The section headers come last, so they are the first thing that a cut loses.
                self.warn(&format!("ignoring {}: it is stripped or cut off", path.display()));
            } else if matches(&image) {
                return Some(DebugFile { path, image: Arc::new(image) });
            } else {
                stale.get_or_insert(path);
            }
        }
        let (stale, binary) = (stale?, self.binary.display());
        self.warn(&format!(
            "ignoring {}: it is from another build of {binary}; \
             give the folder of the right one with --debug-dir",
            stale.display()
        ));
        None
    }

    fn download(&self, build_id: &[u8]) -> Option<DebugFile> {
        let (path, image) = self.search.download(Artifact::DebugInfo, build_id, &self.binary)?;
        Some(DebugFile { path, image: Arc::new(image) })
    }
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The file name and checksum in `.gnu_debuglink`.
fn debug_link(image: &Image) -> Option<(&Path, u32)> {
    let bytes = image.contents(".gnu_debuglink");
    let name = string_at(bytes, 0);
    let checksum = u32::from_le_bytes(array(bytes, (name.len() + 1).next_multiple_of(4))?);
    Some((Path::new(path_of(name).file_name()?), checksum))
}

/// The name and identity of dwz's shared file, in GNU's form or in DWARF 5's.
fn shared_link(image: &Image) -> Option<(&Path, &[u8])> {
    let link = match image.section(".gnu_debugaltlink") {
        Some(section) => {
            let name = string_at(section.bytes, 0);
            (path_of(name), section.bytes.get(name.len() + 1..)?)
        }
        None => {
            supplement(image).filter(|it| !it.is_supplement).map(|it| (it.name, it.checksum))?
        }
    };
    (1..=64).contains(&link.1.len()).then_some(link)
}

/// The contents of `.debug_sup`.
struct Supplement<'a> {
    is_supplement: bool,
    name: &'a Path,
    checksum: &'a [u8],
}

fn supplement(image: &Image) -> Option<Supplement<'_>> {
    let [5, 0, is_supplement, rest @ ..] = image.contents(".debug_sup") else { return None };
    let name = string_at(rest, 0);
    let (&length, checksum) = rest.get(name.len() + 1..)?.split_first()?;
    let checksum = checksum.get(..length.into())?;
    Some(Supplement { is_supplement: *is_supplement != 0, name: path_of(name), checksum })
}
