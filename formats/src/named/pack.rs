//! Rewrites a finished stream so that it compresses well: definitions of one kind become neighbours,
//! and samples go into columns. A reader gets the same items from both.

use std::io::{self, Read, Write};

use prost::Message;

use super::columns::Rows;
use super::kind;
use crate::InputKind;
use crate::framing::{ESSENTIAL, Unit, UnitReader, UnitWriter, decode};

/// Each refers only to the kinds before it, and to earlier ones of its own kind.
const DEFINITIONS: [u8; 5] = [kind::STRING, kind::MODULE, kind::THREAD, kind::FRAME, kind::STACK];
/// How many bytes of the input are put in order at a time.
const GROUP_BYTES: usize = 2 << 20;

/// Packs the first named stream of `input`. It fails if that stream has no end record.
pub fn pack<W: Write>(input: impl Read, output: W) -> io::Result<W> {
    let mut units = UnitReader::new(input, InputKind::Named);
    let header = units.open().map_err(io::Error::other)?.unwrap_or_default();
    let mut writer = UnitWriter::new(output, b'N', &header)?;
    let mut group = Group::default();
    loop {
        let unit = units.next()?;
        if unit.kind == kind::END {
            group.write(writer.output())?;
            return writer.finish(&decode(unit.payload)?);
        }
        group.add(&unit)?;
        if unit.kind == kind::RESET || group.bytes >= GROUP_BYTES {
            std::mem::take(&mut group).write(writer.output())?;
        }
    }
}

#[derive(Default)]
struct Group {
    definitions: [Vec<u8>; DEFINITIONS.len()],
    /// All other records, in their order.
    others: Vec<u8>,
    /// The samples that follow those.
    rows: Rows,
    bytes: usize,
}

impl Group {
    fn add(&mut self, unit: &Unit<'_>) -> io::Result<()> {
        self.bytes += unit.payload.len() + 1;
        if let Some(index) = DEFINITIONS.iter().position(|&kind| kind == unit.kind) {
            unit.append_to(&mut self.definitions[index]);
        } else if unit.kind != kind::SAMPLE || !self.rows.push(&decode(unit.payload)?) {
            self.end_rows();
            unit.append_to(&mut self.others);
        }
        Ok(())
    }

    fn end_rows(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        if !rows.is_empty() {
            let payload = &rows.columns.encode_to_vec();
            Unit { kind: kind::SAMPLE_COLUMNS, flags: ESSENTIAL, payload }
                .append_to(&mut self.others);
        }
    }

    fn write(mut self, output: &mut impl Write) -> io::Result<()> {
        self.end_rows();
        for records in self.definitions.iter().chain([&self.others]) {
            output.write_all(records)?;
            // A compressor starts a new block here, with codes that suit the next kind.
            output.flush()?;
        }
        Ok(())
    }
}
