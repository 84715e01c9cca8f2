//! Replaces a finished, compressed part with a smaller file of the same contents. While a part is
//! being written, its frequent flushes leave little to compress at a time.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfpipe_formats::{Compression, named};

/// No file takes less of a disk.
const BLOCK_BYTES: u64 = 4096;

/// Whatever fails, the part stays whole.
pub(super) fn pack(path: &Path) -> io::Result<()> {
    let Some(compression) = Compression::of_name(path) else { return Ok(()) };
    let part = File::open(path)?;
    let original = part.metadata()?;
    if original.len() <= BLOCK_BYTES {
        return Ok(());
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let mut packed =
        tempfile::Builder::new().prefix(&draft_name(path)).rand_bytes(0).tempfile_in(folder)?;
    let mut encoder = compression.encoder(&mut packed)?;
    named::pack(compression.decoder(part)?, encoder.input())?;
    encoder.finish()?;
    let file = packed.as_file();
    if file.metadata()?.len() >= original.len() {
        return Ok(());
    }
    file.set_permissions(original.permissions())?;
    // `--keep` goes by this time.
    file.set_modified(original.modified()?)?;
    // Otherwise a power cut could leave the name with an empty file.
    file.sync_all()?;
    // `--keep` may have removed the part meanwhile.
    if path.symlink_metadata()?.ino() == original.ino() {
        packed.persist(path)?;
    }
    Ok(())
}

/// Removes what a run that was killed while it packed this part has left.
pub(super) fn remove_draft(path: &Path) {
    // Hardly any part has one.
    let _ = std::fs::remove_file(path.with_file_name(draft_name(path)));
}

/// Readers of a folder pass over hidden files.
fn draft_name(path: &Path) -> OsString {
    OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ".partial".as_ref()])
}
