//! Puts together the files that travel in a raw stream.

use std::fs::File;
use std::io::Write;

use perfpipe_binary::Image;
use perfpipe_formats::limits::FILE_BYTES;
use perfpipe_formats::raw::FileChunk;

/// Larger files go to a nameless temporary file, whose pages the kernel can drop.
const IN_MEMORY_BYTES: u64 = 1 << 20;

enum Store {
    Memory(Vec<u8>),
    Disk(File),
}

/// The file whose pieces are arriving, and how many of its bytes have.
#[derive(Default)]
pub(super) struct Assembly(Option<(Store, u64)>);

impl Assembly {
    /// Returns the file once `chunk` completes it. After an error, the file's other pieces are
    /// passed over.
    pub(super) fn add(&mut self, chunk: &FileChunk) -> Result<Option<Image>, String> {
        let on_disk = |error| format!("it cannot be stored in the temporary folder ({error})");
        let (mut store, length) = match self.0.take() {
            _ if chunk.offset == 0 && chunk.size > FILE_BYTES => {
                return Err(format!("it is over the limit of {} GiB", FILE_BYTES >> 30));
            }
            _ if chunk.offset == 0 && chunk.size > IN_MEMORY_BYTES => {
                (Store::Disk(tempfile::tempfile().map_err(on_disk)?), 0)
            }
            _ if chunk.offset == 0 => (Store::Memory(Vec::new()), 0),
            Some((store, length)) if length == chunk.offset => (store, length),
            Some(_) => return Err("its pieces are out of order".to_owned()),
            None => return Ok(None),
        };
        let length = length + chunk.bytes.len() as u64;
        match &mut store {
            Store::Memory(bytes) if length <= IN_MEMORY_BYTES => bytes.extend(&chunk.bytes),
            Store::Disk(file) if length <= FILE_BYTES => {
                file.write_all(&chunk.bytes).map_err(on_disk)?;
            }
            _ => return Err("it is longer than it says".to_owned()),
        }
        if length < chunk.size {
            self.0 = Some((store, length));
            return Ok(None);
        }
        let image = match store {
            Store::Memory(bytes) => Image::from_bytes(bytes.into()),
            Store::Disk(file) => Image::from_file(file),
        };
        image.map(Some).map_err(|error| error.to_string())
    }
}
