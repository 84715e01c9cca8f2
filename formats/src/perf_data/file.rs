//! Reads the parts of a perf.data file that surround its records.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::description::{Description, MOST_EVENTS, MOST_IDS, feature};
use super::fields::Fields;
use super::input::Input;
use super::{PREAMBLE_BYTES, attr, unreadable};
use crate::Error;

const HEADER_BYTES: u64 = 104;

/// The length of a section's place: its offset and its size.
const PLACE_BYTES: u64 = 16;

/// The most that is read of any one section.
pub(super) const SECTION_BYTES: u64 = 64 << 20;

const UNFINISHED: &str =
    "perf record has not finished this perf.data: it was killed, or still runs";
const CUT_OFF: &str = "perf.data is cut off, and has lost the description at its end";

/// Reads the description, and confines `input` to the records. If the file is not whole, it also
/// tells why.
pub(super) fn open(input: &mut Input) -> Result<(Description, Option<&'static str>), Error> {
    let damaged = || unreadable("is cut off or damaged before its first record");
    let file = input.as_file().ok_or_else(damaged)?;
    let header = read(file, 0..HEADER_BYTES).ok_or_else(damaged)?;
    let header = FileHeader::parse(&header).ok_or_else(damaged)?;
    if header.features >> feature::DIR_FORMAT & 1 == 1 {
        return Err(unreadable(
            "is part of a folder from `perf record --threads`: record without it",
        ));
    }
    let mut description = Description::default();
    add_events(file, &header, &mut description).ok_or_else(|| {
        unreadable(&format!(
            "is cut off or damaged in its list of events, or has over {MOST_EVENTS} events or \
             {MOST_IDS} ids"
        ))
    })?;
    // perf fills in the size when it is done.
    if header.data.is_empty() {
        input.confine(header.data.start..u64::MAX);
        return Ok((description, Some(UNFINISHED)));
    }
    let is_whole = add_features(file, &header, &mut description).is_some();
    input.confine(header.data);
    Ok((description, (!is_whole).then_some(CUT_OFF)))
}

struct FileHeader {
    /// The length of one attr and the place of its ids.
    entry_bytes: u64,
    events: Range<u64>,
    data: Range<u64>,
    /// A bit for each feature that is present.
    features: u64,
}

impl FileHeader {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes.get(PREAMBLE_BYTES..)?);
        let (entry_bytes, events, data) = (fields.u64()?, place(&mut fields)?, place(&mut fields)?);
        let _event_types = fields.bytes(PLACE_BYTES)?;
        Some(Self { entry_bytes, events, data, features: fields.u64()? })
    }
}

fn place(fields: &mut Fields<'_>) -> Option<Range<u64>> {
    let start = fields.u64()?;
    Some(start..start.checked_add(fields.u64()?)?)
}

fn read(file: &File, place: Range<u64>) -> Option<Vec<u8>> {
    let length = place.end - place.start;
    if length > SECTION_BYTES || place.end > file.metadata().ok()?.len() {
        return None;
    }
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, place.start).ok().map(|()| bytes)
}

fn add_events(file: &File, header: &FileHeader, description: &mut Description) -> Option<()> {
    let attr_bytes = header.entry_bytes.checked_sub(PLACE_BYTES)?;
    let entries =
        read(file, header.events.clone()).filter(|_| attr_bytes >= attr::LEAST_BYTES as u64)?;
    let mut entries = Fields(&entries);
    let mut ids_left = MOST_IDS;
    while !entries.0.is_empty() {
        let (attr, ids) = (entries.bytes(attr_bytes)?, read(file, place(&mut entries)?)?);
        ids_left = ids_left.checked_sub(ids.len() / 8)?;
        description.add_event(attr, &ids)?;
    }
    Some(())
}

/// The places of the features follow the records, in the order of their bits.
fn add_features(file: &File, header: &FileHeader, description: &mut Description) -> Option<()> {
    let (start, count) = (header.data.end, u64::from(header.features.count_ones()));
    let table = read(file, start..start.checked_add(count * PLACE_BYTES)?)?;
    let (mut table, file_bytes) = (Fields(&table), file.metadata().ok()?.len());
    for number in (0..64).filter(|bit| header.features >> bit & 1 == 1) {
        let place = place(&mut table).filter(|place| place.end <= file_bytes)?;
        if let Some(bytes) = read(file, place) {
            description.add_feature(number, &bytes);
        }
    }
    Some(())
}
