//! Finds the file behind a mapping, and proves that it is the one that was mapped.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfpipe_binary::{PathFd, build_id};
use perfpipe_formats::raw::Mapping;
use rustix::fs::{fstatfs, major, minor};

use crate::embed::file_time;

/// overlayfs, btrfs and bcachefs, whose `stat` gives another device than a mapping does.
const SYNTHETIC_DEVICES: [u32; 3] = [0x794c_7630, 0x9123_683e, 0xca45_1a4e];

/// overlayfs may number its layers in the bits above these.
const INODE_BITS: u64 = (1 << 56) - 1;

/// How many of a process's descriptors are searched for a file without a name.
const DESCRIPTORS: usize = 1024;

/// Why there is no file to hold.
pub(in crate::embed) enum Miss {
    /// The process has ended or is out of reach, and the path leads to nothing or something else.
    Gone,
    /// The file is no image. It is an archive of them, or serves as memory for generated code.
    NotElf(File),
    /// The collector could not look.
    OutOfDescriptors,
}

/// The ways to a mapped file, cheapest first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Its path, as `psym` will try it.
    Path,
    /// The link for the mapping itself, which needs privileges.
    MapFiles,
    Executable,
    /// Its path in the process's own root.
    Root,
    /// A descriptor that the process still has, as it must to load a library from a memfd.
    Descriptor,
}

const ROUTES: [Route; 5] =
    [Route::Path, Route::MapFiles, Route::Executable, Route::Root, Route::Descriptor];

/// A mapped image.
pub(super) struct MappedFile {
    pub(super) file: File,
    pub(super) metadata: Metadata,
    pub(super) build_id: Vec<u8>,
    pub(super) route: Route,
}

pub(in crate::embed) fn path_of(mapping: &Mapping) -> &Path {
    Path::new(OsStr::from_bytes(&mapping.path))
}

/// Makes a mapping of an archive one of the member that lies `start` bytes into it.
pub(in crate::embed) fn move_to_member(mapping: &mut Mapping, start: u64) {
    let archive = mapping.path.strip_suffix(b" (deleted)").unwrap_or(&mapping.path);
    mapping.path = [archive, format!("@{start:#x}").as_bytes()].concat();
    mapping.offset -= start;
}

/// Opens the image of `mapping`, with the bytes that it had at the wall-clock time `mapped_ns`.
pub(super) fn find(mapping: &Mapping, mapped_ns: u64) -> Result<MappedFile, Miss> {
    for route in ROUTES {
        let (file, metadata) = match follow(route, mapping) {
            Ok(opened) => opened,
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(Miss::OutOfDescriptors);
            }
            Err(_) => continue,
        };
        if route == Route::Path && own_device(mapping).is_some_and(|own| own != metadata.dev()) {
            continue;
        }
        let build_id = build_id::of_file(&file);
        let is_proven = if mapping.build_id.is_empty() {
            has_inode(mapping, &file, &metadata) && is_as_mapped(mapping, mapped_ns, &metadata)
        } else {
            build_id.as_ref() == Some(&mapping.build_id)
        };
        if is_proven {
            // Code that is moved to huge pages takes along the ELF header that shares its segment.
            let is_copy = metadata.nlink() == 0 && metadata.len() == mapping.length;
            let Some(build_id) = build_id.filter(|_| !is_copy) else {
                return Err(Miss::NotElf(file));
            };
            return Ok(MappedFile { file, metadata, build_id, route });
        }
    }
    Err(Miss::Gone)
}

/// Opens the file of `mapping`, which is still being written.
pub(in crate::embed) fn find_growing(mapping: &Mapping) -> Option<File> {
    let mut opened = ROUTES.into_iter().filter_map(|route| follow(route, mapping).ok());
    opened.find(|(file, metadata)| has_inode(mapping, file, metadata)).map(|(file, _)| file)
}

/// The device that `stat` gives the process for its file, where the mapping's leaves doubt. All
/// snapshots of a btrfs volume share one device, and have the same inodes at the same paths.
pub(in crate::embed) fn own_device(mapping: &Mapping) -> Option<u64> {
    if mapping.device >> 32 != 0 || mapping.inode == 0 {
        return None;
    }
    let located = PathFd::root_of(mapping.pid).ok()?.resolve(path_of(mapping)).ok()?;
    let metadata = located.metadata().ok()?;
    has_inode_number(mapping, &metadata).then(|| metadata.dev())
}

fn follow(route: Route, mapping: &Mapping) -> io::Result<(File, Metadata)> {
    let &Mapping { pid, start, length, .. } = mapping;
    let end = start.saturating_add(length);
    let located = match route {
        Route::Path => PathFd::at(path_of(mapping)),
        Route::MapFiles => PathFd::at(format!("/proc/{pid}/map_files/{start:x}-{end:x}")),
        Route::Executable => PathFd::at(format!("/proc/{pid}/exe")),
        Route::Root => PathFd::root_of(pid)?.resolve(path_of(mapping)),
        Route::Descriptor => descriptor(mapping),
    }?;
    let metadata = located.metadata()?;
    if mapping.inode != 0 && !has_inode_number(mapping, &metadata) {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok((located.open()?, metadata))
}

fn descriptor(mapping: &Mapping) -> io::Result<PathFd> {
    let entries = fs::read_dir(format!("/proc/{}/fd", mapping.pid))?;
    let mut links = entries.flatten().take(DESCRIPTORS).map(|entry| entry.path());
    let link = links.find(|link| {
        fs::read_link(link).is_ok_and(|target| target == path_of(mapping))
            && fs::metadata(link).is_ok_and(|metadata| has_inode_number(mapping, &metadata))
    });
    PathFd::at(link.ok_or(io::ErrorKind::NotFound)?)
}

fn has_inode_number(mapping: &Mapping, metadata: &Metadata) -> bool {
    (metadata.ino() ^ mapping.inode) & INODE_BITS == 0
}

fn has_inode(mapping: &Mapping, file: &File, metadata: &Metadata) -> bool {
    let device = u64::from(major(metadata.dev())) << 32 | u64::from(minor(metadata.dev()));
    let is_synthetic =
        || fstatfs(file).is_ok_and(|fs| SYNTHETIC_DEVICES.contains(&(fs.f_type as _)));
    has_inode_number(mapping, metadata) && (device == mapping.device || is_synthetic())
}

/// A file can be overwritten in place, and a new one often gets the inode of the one just deleted.
/// Neither has happened if it has not changed since it was mapped, or is mapped still.
fn is_as_mapped(mapping: &Mapping, mapped_ns: u64, metadata: &Metadata) -> bool {
    let changed_ns = file_time::nanoseconds(metadata.ctime(), metadata.ctime_nsec());
    changed_ns <= mapped_ns || is_still_mapped(mapping)
}

fn is_still_mapped(mapping: &Mapping) -> bool {
    let maps = fs::read(format!("/proc/{}/maps", mapping.pid)).unwrap_or_default();
    let (start, inode) = (format!("{:08x}-", mapping.start), mapping.inode.to_string());
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.starts_with(&start));
    line.is_some_and(|line| line.split_whitespace().nth(4) == Some(&inode))
}
