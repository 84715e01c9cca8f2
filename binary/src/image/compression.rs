//! Decompresses sections, within a limit on their size.

use std::io::Read;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use memmap2::{Advice, MmapMut};
use object::elf;

use super::read::{array, word};

/// Bytes in one section once it is decompressed.
const SECTION_BYTES: u64 = u32::MAX as u64;
/// Bytes in MiniDebugInfo, which is only a symbol table, once it is decompressed.
const XZ_BYTES: u64 = 256 << 20;
/// How much a section may grow: the most that zlib can do, and far more than debug info does.
const GROWTH: u64 = 1032;

const HUGE_PAGE: usize = 2 << 20;

/// How a compressed section starts.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// With the header that `SHF_COMPRESSED` announces.
    Standard,
    /// With `ZLIB` and a big-endian size, in sections called `.zdebug_*`.
    Gnu,
}

/// Decompresses a section. An error finishes a sentence that starts with the section's name.
pub(super) fn unpack(packing: Packing, is_64_bit: bool, stored: &[u8]) -> Result<Bytes, String> {
    let (method, size, packed) = header(packing, is_64_bit, stored).ok_or("is cut off")?;
    let limit = SECTION_BYTES.min((stored.len() as u64).saturating_mul(GROWTH));
    if size > limit {
        return Err(format!("claims {size} bytes once decompressed, past the limit of {limit}"));
    }
    let size = size as usize;
    let mut buffer = buffer(size).map_err(|_| "does not fit in memory")?;
    let written = match method {
        elf::ELFCOMPRESS_ZLIB => inflate(packed, &mut buffer[..size]),
        elf::ELFCOMPRESS_ZSTD => zstd::bulk::decompress_to_buffer(packed, &mut buffer[..size]).ok(),
        _ => return Err(format!("is compressed by the unknown method {}", method.0)),
    };
    match written == Some(size) {
        true => Ok(Bytes::from_owner(buffer).slice(..size)),
        false => Err("cannot be decompressed".to_owned()),
    }
}

/// Fresh pages cost nothing until they are written, so a false size takes no memory.
fn buffer(size: usize) -> std::io::Result<MmapMut> {
    if size < HUGE_PAGE / 4 {
        return MmapMut::map_anon(size);
    }
    // Faulting in small pages would add a third to the time. The kernel may refuse large ones.
    let buffer = MmapMut::map_anon(size.next_multiple_of(HUGE_PAGE))?;
    let _ = buffer.advise(Advice::HugePage);
    Ok(buffer)
}

fn inflate(packed: &[u8], buffer: &mut [u8]) -> Option<usize> {
    let mut decoder = Decompress::new(true);
    let status = decoder.decompress(packed, buffer, FlushDecompress::Finish).ok()?;
    (status == Status::StreamEnd).then(|| decoder.total_out() as usize)
}

fn header(
    packing: Packing,
    is_64_bit: bool,
    stored: &[u8],
) -> Option<(elf::CompressionType, u64, &[u8])> {
    match packing {
        Packing::Gnu => {
            let (size, packed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            Some((elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), packed))
        }
        Packing::Standard => {
            let word_size = if is_64_bit { 8 } else { 4 };
            let method = elf::CompressionType(u32::from_le_bytes(array(stored, 0)?));
            Some((method, word(stored, word_size, is_64_bit)?, stored.get(3 * word_size..)?))
        }
    }
}

/// Decompresses the contents of `.gnu_debugdata`.
pub(crate) fn unpack_xz(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let limit = XZ_BYTES.min((packed.len() as u64).saturating_mul(GROWTH));
    let mut bytes = Vec::new();
    let reader = lzma_rust2::XzReader::new_mem_limit(packed, false, (XZ_BYTES >> 10) as u32);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(std::io::Error::other(format!("it grows past the limit of {limit} bytes")));
    }
    Ok(bytes)
}
