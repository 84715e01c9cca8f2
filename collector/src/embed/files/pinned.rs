//! One version of one mapped image, held so that it can be read after its process has gone.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use perfpipe_binary::{PathFd, build_id, open_regular};
use perfpipe_formats::raw::Mapping;
use rustix::process::{Resource, getrlimit};

use super::Policy;
use super::find::{self, MappedFile, Miss, Route};
use crate::embed::file_time;
use crate::runtimes::{Loaded, Recognised};

/// The memory that all snapshots together may take. Past it, files are only held open.
const SNAPSHOT_BUDGET: u64 = 64 << 20;
static SNAPSHOT_BYTES: AtomicU64 = AtomicU64::new(0);

pub(in crate::embed) struct PinnedFile {
    /// Its number in the stream.
    pub(in crate::embed) number: u64,
    build_id: Vec<u8>,
    pub(super) contents: Contents,
    runtime: Option<Recognised>,
}

pub(super) enum Contents {
    Memory(Bytes),
    Disk(Arc<OnDisk>),
}

pub(super) struct OnDisk {
    pub(super) path: PathBuf,
    pub(super) version: FileVersion,
    /// `None` where the path is enough to open it later.
    file: Option<PathFd>,
    snapshot: Mutex<Option<Snapshot>>,
    /// Debug info from the process's own root, where the collector's may have none.
    pub(super) debug_file: Option<(PathBuf, PathFd)>,
}

/// What tells one version of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileVersion {
    device: u64,
    inode: u64,
    pub(super) size: u64,
    modified_ns: u64,
    changed_ns: u64,
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified_ns: file_time::nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: file_time::nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether `metadata` shows the same bytes. Deleting or renaming a file leaves them alone.
    fn holds_for(self, metadata: io::Result<Metadata>) -> bool {
        metadata.is_ok_and(|now| Self { changed_ns: self.changed_ns, ..Self::of(&now) } == self)
    }
}

impl PinnedFile {
    /// Gets hold of the file of `mapping`, which was made at the wall-clock time `mapped_ns`.
    /// A runtime in it goes to `announce` before the file is copied: a copy takes about as long
    /// as an interpreter needs to start its script.
    pub(in crate::embed) fn prefetch(
        mapping: &Mapping,
        mapped_ns: u64,
        number: u64,
        policy: Policy,
        announce: impl FnOnce(Option<Loaded>),
    ) -> Result<Self, Miss> {
        let MappedFile { file, metadata, build_id, route } = find::find(mapping, mapped_ns)?;
        let runtime = Recognised::in_file(file.try_clone().map_err(|_| Miss::OutOfDescriptors)?);
        announce(runtime.as_ref().and_then(|it| it.loaded_by(mapping)));
        let (path, version) = (find::path_of(mapping).to_owned(), FileVersion::of(&metadata));
        let is_at_path = route == Route::Path;
        let snapshot =
            policy.copies_early(&path, version.size).then(|| Snapshot::of(&file, version));
        let stays_open = !is_at_path || policy.may_embed_any() && descriptors_are_plenty(&file);
        let disk = OnDisk {
            path,
            version,
            file: stays_open.then(|| PathFd::of(&file).ok()).flatten(),
            snapshot: Mutex::new(snapshot.flatten()),
            debug_file: if is_at_path { None } else { debug_file_in_root(mapping.pid, &build_id) },
        };
        Ok(Self { number, build_id, contents: Contents::Disk(Arc::new(disk)), runtime })
    }

    /// Holds an image that is in no file.
    pub(in crate::embed) fn in_memory(image: Bytes, number: u64) -> Self {
        let build_id = build_id::of_bytes(&image).unwrap_or_default();
        Self { number, build_id, contents: Contents::Memory(image), runtime: None }
    }

    /// The language runtime that a process gets by this `mapping` of the file.
    pub(in crate::embed) fn runtime(&self, mapping: &Mapping) -> Option<Loaded> {
        self.runtime.as_ref()?.loaded_by(mapping)
    }

    /// Whether a new mapping with the same inode is of this very version.
    pub(in crate::embed) fn is_untouched(&self) -> bool {
        let Contents::Disk(disk) = &self.contents else { return true };
        let metadata =
            disk.file.as_ref().map_or_else(|| fs::metadata(&disk.path), PathFd::metadata);
        metadata.is_ok_and(|metadata| FileVersion::of(&metadata) == disk.version)
    }

    /// Whether `other` holds the same version of the same file.
    pub(in crate::embed) fn is_same_as(&self, other: &Self) -> bool {
        match (&self.contents, &other.contents) {
            (Contents::Disk(one), Contents::Disk(other)) => one.version == other.version,
            (Contents::Memory(one), Contents::Memory(other)) => one == other,
            (Contents::Disk(_) | Contents::Memory(_), _) => false,
        }
    }

    /// Fills in what `psym` needs to recognise the file.
    pub(in crate::embed) fn describe(&self, mapping: &mut Mapping) {
        mapping.file = self.number;
        mapping.build_id.clone_from(&self.build_id);
        (mapping.size, mapping.modified_ns) = match &self.contents {
            Contents::Memory(image) => (image.len() as u64, 0),
            Contents::Disk(disk) => (disk.version.size, disk.version.modified_ns),
        };
    }

    /// Whether `file` has the bytes that were mapped.
    pub(super) fn is_intact(&self, disk: &OnDisk, file: &File) -> bool {
        // A copy can keep the size and the time of what it overwrites.
        disk.version.holds_for(file.metadata())
            && build_id::of_file(file).as_ref() == Some(&self.build_id)
    }
}

impl OnDisk {
    /// Whether `psym` would find this version at the path.
    pub(super) fn is_at_path(&self) -> bool {
        self.version.holds_for(fs::metadata(&self.path))
    }

    pub(super) fn open(&self) -> io::Result<File> {
        self.file.as_ref().map_or_else(|| open_regular(&self.path), PathFd::open)
    }

    /// Gives up the early copy, if there is one.
    pub(super) fn take_snapshot(&self) -> Option<Bytes> {
        Some(self.snapshot.lock().ok()?.take()?.0.clone())
    }
}

/// A copy of a file, which counts against the budget while it exists.
struct Snapshot(Bytes);

impl Snapshot {
    fn of(file: &File, version: FileVersion) -> Option<Self> {
        let reserve = |used| Some(used + version.size).filter(|&used| used <= SNAPSHOT_BUDGET);
        SNAPSHOT_BYTES.fetch_update(Relaxed, Relaxed, reserve).ok()?;
        let mut bytes = vec![0; version.size as usize];
        let is_whole = file.read_exact_at(&mut bytes, 0).is_ok();
        Some(Self(bytes.into())).filter(|_| is_whole && version.holds_for(file.metadata()))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        SNAPSHOT_BYTES.fetch_sub(self.0.len() as u64, Relaxed);
    }
}

/// A new descriptor has the lowest free number, which thus tells how many are in use.
fn descriptors_are_plenty(newest: &File) -> bool {
    getrlimit(Resource::Nofile).current.is_none_or(|limit| (newest.as_raw_fd() as u64) < limit / 2)
}

fn debug_file_in_root(pid: u32, build_id: &[u8]) -> Option<(PathBuf, PathFd)> {
    let path = build_id::system_debug_file(build_id)?;
    let file = PathFd::root_of(pid).ok()?.resolve(&path).ok()?;
    (build_id::of_file(&file.open().ok()?)? == build_id).then_some((path, file))
}
