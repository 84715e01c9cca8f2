//! Streams that are compressed as a whole, with gzip or zstd.

use std::io::{self, Read, Write};
use std::path::Path;

/// A kind of compressed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// That of `gzip`.
    Gzip,
    /// That of `zstd`.
    Zstd,
}

/// Compresses what it is given. After a flush, all of that can be read back.
pub enum Encoder<W: Write> {
    /// With gzip.
    Gzip(Box<flate2::write::GzEncoder<W>>),
    /// With zstd.
    Zstd(zstd::Encoder<'static, W>),
}

impl Compression {
    /// The kind of a file that starts with `prefix`.
    pub fn of(prefix: &[u8]) -> Option<Self> {
        match prefix {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The kind that a file's name stands for.
    pub fn of_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The contents of `input`, which may be several joined files.
    pub fn decoder(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
        })
    }

    /// A writer that compresses into `output`.
    pub fn encoder<W: Write>(self, output: W) -> io::Result<Encoder<W>> {
        /// Named streams are small beside the work of making them.
        const ZSTD_LEVEL: i32 = 6;
        Ok(match self {
            Self::Gzip => {
                Encoder::Gzip(flate2::write::GzEncoder::new(output, Default::default()).into())
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(output, ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
        })
    }
}

impl<W: Write> Encoder<W> {
    /// Where the bytes to compress go.
    pub fn input(&mut self) -> &mut dyn Write {
        match self {
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }

    /// Ends the file, and gives the output back.
    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
