//! Puts a file in the stream, piece by piece.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use perfpipe_binary::open_regular;
use perfpipe_formats::limits::FILE_BYTES;
use perfpipe_formats::raw::{FileChunk, Record};

use super::pinned::{Contents, OnDisk, PinnedFile};
use crate::embed::emit::{Emit, emit_from, notice};

/// Lists the files that hold debug info for an open binary, given the path that it was mapped from.
pub type DebugFiles = Box<dyn Fn(&File, &Path) -> Vec<PathBuf> + Send + Sync>;

const CHUNK_BYTES: usize = 256 << 10;

/// Sends an image and its debug files. Where that fails, a notice says why.
pub(super) fn send(
    pinned: &Arc<PinnedFile>,
    finder: Option<&Arc<DebugFiles>>,
    emit: Emit<'_>,
) -> io::Result<()> {
    let disk = match &pinned.contents {
        Contents::Memory(image) => return send_bytes(pinned.number, image, emit),
        Contents::Disk(disk) => disk,
    };
    let (shared, finder, on_disk) = (Arc::clone(pinned), finder.cloned(), Arc::clone(disk));
    let work = move |emit: Emit<'_>| send_from_disk(&shared, &on_disk, finder.as_deref(), emit);
    emit_from(&disk.path, emit, work)?.or_else(|hung| match disk.take_snapshot() {
        Some(snapshot) => send_bytes(pinned.number, &snapshot, emit),
        None => give_up(&disk.path, &hung.to_string(), emit),
    })
}

fn send_from_disk(
    pinned: &PinnedFile,
    disk: &OnDisk,
    finder: Option<&DebugFiles>,
    emit: Emit<'_>,
) -> io::Result<()> {
    let file = disk.open().ok().filter(|file| pinned.is_intact(disk, file));
    // Debug files go first, so that they are there when the image is complete.
    send_debug_files(pinned.number, disk, file.as_ref().zip(finder), emit)?;
    match (disk.take_snapshot(), &file) {
        (Some(snapshot), _) => send_bytes(pinned.number, &snapshot, emit),
        (None, Some(file)) => send_file(pinned.number, file, &disk.path, false, emit),
        (None, None) => give_up(&disk.path, "it changed before it could be read", emit),
    }
}

/// Sends `image` as the file with this number.
pub(in crate::embed) fn send_bytes(file: u64, image: &Bytes, emit: Emit<'_>) -> io::Result<()> {
    let size = image.len() as u64;
    (0..size).step_by(CHUNK_BYTES).zip(image.chunks(CHUNK_BYTES)).try_for_each(|(offset, piece)| {
        let bytes = image.slice_ref(piece);
        emit(Record::FileChunk(FileChunk { file, debug_path: Vec::new(), size, offset, bytes }))
    })
}

fn send_debug_files(
    number: u64,
    disk: &OnDisk,
    search: Option<(&File, &DebugFiles)>,
    emit: Emit<'_>,
) -> io::Result<()> {
    let mut paths = search.map(|(file, finder)| finder(file, &disk.path)).unwrap_or_default();
    if let Some((own_path, located)) = &disk.debug_file
        && let Ok(file) = located.open()
    {
        paths.retain(|path| path != own_path);
        send_file(number, &file, own_path, true, emit)?;
    }
    paths.iter().try_for_each(|path| match open_regular(path) {
        Ok(file) => send_file(number, &file, path, true, emit),
        Err(error) => give_up(path, &error.to_string(), emit),
    })
}

/// A file that changes meanwhile is left without its last piece, so that `psym` does not use it.
fn send_file(
    number: u64,
    file: &File,
    path: &Path,
    is_debug_file: bool,
    emit: Emit<'_>,
) -> io::Result<()> {
    let version = || file.metadata().and_then(|now| Ok((now.len(), now.modified()?))).ok();
    let first_version = version();
    let size = first_version.map_or(0, |(size, _)| size);
    if size > FILE_BYTES {
        return give_up(path, &format!("it is larger than {} GiB", FILE_BYTES >> 30), emit);
    }
    let debug_path = if is_debug_file { path.as_os_str().as_bytes() } else { b"" };
    for offset in (0..size).step_by(CHUNK_BYTES) {
        let mut bytes = vec![0; CHUNK_BYTES.min((size - offset) as usize)];
        if file.read_exact_at(&mut bytes, offset).is_err() || version() != first_version {
            return give_up(path, "it changed while it was being read", emit);
        }
        let (debug_path, bytes) = (debug_path.to_vec(), bytes.into());
        emit(Record::FileChunk(FileChunk { file: number, debug_path, size, offset, bytes }))?;
    }
    Ok(())
}

fn give_up(path: &Path, cause: &str, emit: Emit<'_>) -> io::Result<()> {
    notice(format!("{} is not in the stream: {cause}", path.display()), emit)
}
