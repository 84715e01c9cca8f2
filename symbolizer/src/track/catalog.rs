//! Finds the file behind each mapping, and refuses any that is not the one that ran.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use perfpipe_binary::{Binary, DebugSearch, Image, ImageError};
use perfpipe_formats::Header;
use perfpipe_formats::raw::{FileChunk, Mapping};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::module::{Content, Module};
use crate::space::Backing;

/// Modules that nothing maps are kept up to this many, since a build starts the same few programs
/// over and over.
const IDLE_MODULES: usize = 64;
/// A file may be written this long after it was mapped, by the clocks, and yet before.
const CLOCK_SLACK_NS: u64 = 20_000_000;

/// Mappings with equal identities have the same bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    path: Vec<u8>,
    build_id: Vec<u8>,
    /// A stripped file and its original share a build id.
    size: u64,
    /// Tells versions apart where there is no build id.
    stamp: [u64; 4],
}

struct Known {
    module: Arc<Module>,
    is_embedded: bool,
    last_mapped: u64,
}

pub(super) struct ModuleCatalog {
    search: Arc<DebugSearch>,
    known: FxHashMap<Identity, Known>,
    by_number: FxHashMap<u64, Identity>,
    /// Files that came before any mapping of theirs, by number.
    unclaimed: FxHashMap<u64, Image>,
    /// Debug files come before the file that they describe, which may be about to be replaced.
    debug_files: Vec<(u64, Vec<u8>, Image)>,
    last_serial: u32,
    mappings: u64,
    sweep_at: usize,
    /// What to add to a time in the stream to get the time since 1970.
    wall_offset_ns: Option<u64>,
    start_ns: u64,
}

impl ModuleCatalog {
    pub(super) fn new(search: Arc<DebugSearch>) -> Self {
        Self {
            search,
            known: FxHashMap::default(),
            by_number: FxHashMap::default(),
            unclaimed: FxHashMap::default(),
            debug_files: Vec::new(),
            last_serial: 0,
            mappings: 0,
            sweep_at: 2 * IDLE_MODULES,
            wall_offset_ns: None,
            start_ns: 0,
        }
    }

    /// Starts on another recording, which may be of another machine.
    pub(super) fn begin(&mut self, header: &Header) {
        if header.setup.is_some_and(|setup| setup.to_file) {
            self.search.set_live(false);
        }
        self.by_number.clear();
        self.unclaimed.clear();
        self.debug_files.clear();
        self.known.retain(|identity, _| !identity.build_id.is_empty());
        self.start_ns = header.start_ns;
        self.wall_offset_ns =
            (header.wall_start_ns != 0).then(|| header.wall_start_ns.wrapping_sub(header.start_ns));
    }

    /// What is behind `mapping`; `None` if it holds no code.
    pub(super) fn backing(&mut self, mapping: &Mapping) -> Option<Backing> {
        if mapping.data {
            return None;
        }
        if is_generated(mapping) {
            return Some(Backing::Generated);
        }
        let identity = Identity::of(mapping);
        if mapping.file != 0 {
            self.by_number.insert(mapping.file, identity.clone());
        }
        self.mappings += 1;
        if let Some(image) = self.unclaimed.remove(&mapping.file).filter(|it| identity.fits(it)) {
            let content = self.content(image, &mapping.path);
            return Some(Backing::File(self.add(identity, content, true)));
        }
        let is_stale = |known: &Known| match known.module.content() {
            Content::Binary(binary) => binary.image().has_changed(),
            Content::Missing(_) | Content::KernelPage => false,
        };
        if let Some(known) = self.known.get_mut(&identity).filter(|known| !is_stale(known)) {
            known.last_mapped = self.mappings;
            return Some(Backing::File(Arc::clone(&known.module)));
        }
        let content = match self.open(mapping) {
            _ if matches!(&mapping.path[..], b"[uprobes]" | b"[vsyscall]") => Content::KernelPage,
            Ok(image) => self.content(image, &mapping.path),
            Err(cause) => Content::Missing(cause),
        };
        Some(Backing::File(self.add(identity, content, false)))
    }

    /// Takes in a file that travelled in the stream. If it is a module, returns the serial number
    /// of the one that it replaces, and itself.
    pub(super) fn embed(
        &mut self,
        chunk: &FileChunk,
        image: Image,
    ) -> Result<Option<(u32, Arc<Module>)>, String> {
        if !chunk.debug_path.is_empty() {
            self.debug_files.push((chunk.file, chunk.debug_path.clone(), image));
            return Ok(None);
        }
        let Some((identity, known)) = self.numbered(chunk.file) else {
            if self.unclaimed.len() == IDLE_MODULES {
                return Err("no mapping refers to it".to_owned());
            }
            self.unclaimed.insert(chunk.file, image);
            return Ok(None);
        };
        if !identity.fits(&image) {
            return Err("its build id is not the recorded one".to_owned());
        }
        if known.is_embedded {
            return Ok(None);
        }
        let (old, content) = (known.module.serial, self.content(image, &identity.path));
        Ok(Some((old, self.add(identity.clone(), content, true))))
    }

    /// Hands the debug files that have come to their modules. A sample may need them from now on.
    pub(super) fn attach_debug_files(&mut self) {
        for (file, path, image) in std::mem::take(&mut self.debug_files) {
            if let Some(Content::Binary(binary)) =
                self.numbered(file).map(|it| it.1.module.content())
            {
                binary.add_debug_file(as_path(&path), image);
            }
        }
    }

    fn numbered(&self, file: u64) -> Option<(&Identity, &Known)> {
        self.known.get_key_value(self.by_number.get(&file)?)
    }

    /// The file that `chunk` is a piece of, for a message.
    pub(super) fn path_of(&self, chunk: &FileChunk) -> String {
        match self.by_number.get(&chunk.file) {
            _ if !chunk.debug_path.is_empty() => as_path(&chunk.debug_path).display().to_string(),
            Some(identity) => as_path(&identity.path).display().to_string(),
            None => "a file".to_owned(),
        }
    }

    pub(super) fn release(&mut self, file: u64) {
        self.by_number.remove(&file);
    }

    /// Now and then, closes the modules that have not been mapped for longest.
    pub(super) fn drop_unused(&mut self, mapped: impl FnOnce() -> FxHashSet<u32>) {
        if self.known.len() < self.sweep_at {
            return;
        }
        let mapped = mapped();
        let is_idle = |known: &Known| !mapped.contains(&known.module.serial);
        let mut ages: Vec<_> =
            self.known.values().filter(|it| is_idle(it)).map(|it| it.last_mapped).collect();
        ages.sort_unstable();
        let oldest_kept = ages.iter().rev().nth(IDLE_MODULES).copied().unwrap_or(0);
        // The collector sends a file once, and counts on it until it is released.
        let numbered: FxHashSet<_> = self.by_number.values().collect();
        self.known.retain(|identity, known| {
            !is_idle(known)
                || known.last_mapped > oldest_kept
                || known.is_embedded && numbered.contains(identity)
        });
        self.sweep_at = self.known.len() + IDLE_MODULES.max(self.known.len() / 4);
    }

    fn add(&mut self, identity: Identity, content: Content, is_embedded: bool) -> Arc<Module> {
        self.last_serial = self.last_serial.wrapping_add(1);
        let (path, build_id) = (identity.path.clone(), identity.build_id.clone());
        let search = Arc::clone(&self.search);
        let module = Arc::new(Module::new(self.last_serial, path, build_id, content, search));
        let known = Known { module: Arc::clone(&module), is_embedded, last_mapped: self.mappings };
        self.known.insert(identity, known);
        module
    }

    fn content(&self, image: Image, path: &[u8]) -> Content {
        Content::Binary(Box::new(Binary::new(image, as_path(path), Arc::clone(&self.search))))
    }

    /// The mapped file, or what is wrong with it.
    fn open(&self, mapping: &Mapping) -> Result<Image, String> {
        const CHANGED: &str = "has changed since it ran";
        const LOST_RACE: &str = "was out of reach before the collector could get hold of it";
        let unless_missed = |cause: &str| if mapping.missed { LOST_RACE } else { cause }.to_owned();
        if !mapping.path.starts_with(b"/") {
            return Err("is not in the stream".to_owned());
        }
        let path = as_path(mapping.path.strip_suffix(b" (deleted)").unwrap_or(&mapping.path));
        let image = self.search.open(path).map_err(|error| match error {
            ImageError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                unless_missed("is gone")
            }
            error => format!("cannot be read ({error})"),
        })?;
        let is_same = match &mapping.build_id[..] {
            [] => !mapping.missed && self.looks_the_same(mapping, path, &image),
            recorded => is_same_build_id(recorded, image.build_id()),
        };
        if is_same { Ok(image) } else { Err(unless_missed(CHANGED)) }
    }

    /// Judges a file that has no recorded build id.
    fn looks_the_same(&self, mapping: &Mapping, path: &Path, image: &Image) -> bool {
        if mapping.size != 0 && mapping.size != image.bytes().len() as u64 {
            return false;
        }
        // The user vouches for a sysroot, whose copies have times and inodes of their own.
        if self.search.sysroot().is_some() {
            return true;
        }
        let Ok(file) = path.metadata() else { return false };
        let modified_ns = (file.mtime() as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(file.mtime_nsec() as u64);
        if mapping.modified_ns != 0 {
            return mapping.modified_ns == modified_ns;
        }
        let mapped_ns = |offset: u64| mapping.time_ns.max(self.start_ns).wrapping_add(offset);
        let is_newer = |offset| modified_ns.saturating_sub(CLOCK_SLACK_NS) > mapped_ns(offset);
        (mapping.inode == 0 || mapping.inode == file.ino())
            && !self.wall_offset_ns.is_some_and(is_newer)
    }
}

impl Identity {
    fn fits(&self, image: &Image) -> bool {
        self.build_id.is_empty() || is_same_build_id(&self.build_id, image.build_id())
    }

    fn of(mapping: &Mapping) -> Self {
        let stamp = match &mapping.build_id[..] {
            [] if !mapping.path.starts_with(b"/") => [mapping.file, 0, 0, 0],
            [] => [mapping.device, mapping.inode, mapping.modified_ns, mapping.missed.into()],
            _ => [0; 4],
        };
        let (path, build_id) = (mapping.path.clone(), mapping.build_id.clone());
        Self { path, build_id, size: mapping.size, stamp }
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// perf cuts build ids to 20 bytes, and older versions pad shorter ones with zeros.
fn is_same_build_id(recorded: &[u8], actual: &[u8]) -> bool {
    const PERF_BYTES: usize = 20;
    let padded = actual.iter().copied().chain(std::iter::repeat(0)).take(PERF_BYTES);
    recorded == actual || !actual.is_empty() && padded.eq(recorded.iter().copied())
}

/// Whether a mapping is of memory that the process writes code to, under any of its guises.
fn is_generated(mapping: &Mapping) -> bool {
    // The collector gives a number to every program, one that runs from memory too.
    let is_program = mapping.file != 0 || !mapping.build_id.is_empty() || mapping.missed;
    mapping.generated
        || mapping.is_anonymous()
        || mapping.path.starts_with(b"/memfd:") && !is_program
}
