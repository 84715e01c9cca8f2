//! Replaces a finished, compressed part with a smaller file of the same contents. While a part is
//! being written, its frequent flushes leave little to compress at a time.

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
    let mut packed = tempfile::Builder::new().prefix(".").suffix(".partial").tempfile_in(folder)?;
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
