//! Builds perf.data from words, and reads it back in each of its forms.

use std::io::{Cursor, Write};

use crate::perf_data::{MAGIC, Reader};
use crate::raw::{Record, Sample, Source, Step};
use crate::{End, Error, Header};

/// The fields that every sample here has: its id, instruction, task and time.
pub(super) const BASIC: u64 = 1 << 16 | 0b111;
pub(super) const STACK: u64 = 0b11 << 12;
pub(super) const TASK: u64 = 7 << 32 | 7;
pub(super) const USER: u16 = 2;
pub(super) const ROUND: [u8; 8] = [68, 0, 0, 0, 0, 0, 8, 0];

pub(super) fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(super) fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

pub(super) fn string(text: &str) -> Vec<u8> {
    [&(padded(text).len() as u32).to_le_bytes()[..], &padded(text)].concat()
}

pub(super) fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = body.len() as u64 + 8;
    [&words(&[size << 48 | u64::from(misc) << 32 | u64::from(kind)]), body].concat()
}

/// A record of the kernel's other than a sample, from the event with this id.
pub(super) fn side_band(kind: u32, misc: u16, body: &[u8], time_ns: u64, id: u64) -> Vec<u8> {
    record(kind, misc, &[body, &words(&[TASK, time_ns, id])].concat())
}

pub(super) fn mapping(pid: u32, place: [u64; 3], path: &str) -> Vec<u8> {
    side_band(1, USER, &[words(&[pid.into()]), words(&place), padded(path)].concat(), 0, 0)
}

/// A sample of the first event, with the words of its further fields.
pub(super) fn sample(time_ns: u64, more: &[u64]) -> Vec<u8> {
    record(9, USER, &words(&[&[1, 0x40, TASK, time_ns], more].concat()))
}

/// The same with a copy of 8 KiB, of which `filled` bytes are memory, and then `more`.
pub(super) fn stack_sample(time_ns: u64, filled: u64, more: &[u64]) -> Vec<u8> {
    let copy: Vec<u64> = (time_ns..).take(1024).collect();
    sample(time_ns, &[&[2, 0x7000, 8192], &copy[..], &[filled], more].concat())
}

pub(super) fn attr(kind: u64, config: u64, sample_type: u64) -> Vec<u8> {
    let (sample_id_all, stack_pointer) = (1 << 18, 1 << 7);
    words(&[
        96 << 32 | kind,
        config,
        1000,
        sample_type,
        0,
        sample_id_all,
        0,
        0,
        0,
        0,
        stack_pointer,
        8192,
    ])
}

/// A recording whose events have the ids 1, 2 and so on.
pub(super) struct PerfData {
    pub(super) attrs: Vec<Vec<u8>>,
    pub(super) features: Vec<(u64, Vec<u8>)>,
    pub(super) data: Vec<u8>,
}

impl PerfData {
    pub(super) fn new(sample_type: u64, records: &[Vec<u8>]) -> Self {
        let attrs = vec![attr(0, 0, BASIC | sample_type)];
        Self { attrs, features: vec![(6, string("x86_64"))], data: records.concat() }
    }

    pub(super) fn file(&self) -> Vec<u8> {
        let count = self.attrs.len() as u64;
        let (entries, data) = (104 + 8 * count, 104 + (8 + 112) * count);
        let bits = self.features.iter().map(|(number, _)| 1 << number).sum();
        let length = self.data.len() as u64;
        let mut file =
            [MAGIC, &words(&[104, 112, entries, 112 * count, data, length, 0, 0, bits, 0, 0, 0])]
                .concat();
        file.extend(words(&Vec::from_iter(1..=count)));
        for (attr, index) in self.attrs.iter().zip(0..) {
            file.extend([attr.clone(), words(&[104 + 8 * index, 8])].concat());
        }
        file.extend(&self.data);
        let mut offset = (file.len() + 16 * self.features.len()) as u64;
        for (_, bytes) in &self.features {
            file.extend(words(&[offset, bytes.len() as u64]));
            offset += bytes.len() as u64;
        }
        file.extend(self.features.iter().flat_map(|(_, bytes)| bytes));
        file
    }

    pub(super) fn pipe(&self) -> Vec<u8> {
        let mut pipe = [MAGIC, &words(&[16])].concat();
        for (attr, id) in self.attrs.iter().zip(1..) {
            pipe.extend(record(64, 0, &[attr.clone(), words(&[id])].concat()));
        }
        for (number, bytes) in &self.features {
            pipe.extend(match number {
                1 => [record(66, 0, &words(&[bytes.len() as u64])), bytes.clone()].concat(),
                2 => bytes.clone(),
                _ => record(80, 0, &[words(&[*number]), bytes.clone()].concat()),
            });
        }
        [pipe, self.data.clone()].concat()
    }

    /// What it holds, which must be the same in both forms, each from a file and from a pipe.
    pub(super) fn read(&self) -> Contents {
        let contents = read(from_file(&self.file())).unwrap();
        assert_eq!(contents.end.cut, "");
        for reader in [from_file(&self.pipe()), from_pipe(&self.pipe()), from_pipe(&self.file())] {
            assert_eq!(read(reader).unwrap(), contents);
        }
        contents
    }
}

pub(super) fn from_file(bytes: &[u8]) -> Reader {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Reader::from_file(file)
}

pub(super) fn from_pipe(bytes: &[u8]) -> Reader {
    Reader::from_pipe(Cursor::new(bytes.to_vec()))
}

#[derive(Debug, PartialEq)]
pub(super) struct Contents {
    pub(super) header: Header,
    pub(super) records: Vec<Record>,
    pub(super) end: End,
}

impl Contents {
    pub(super) fn samples(&self) -> Vec<&Sample> {
        self.records
            .iter()
            .filter_map(|r| if let Record::Sample(s) = r { Some(&**s) } else { None })
            .collect()
    }

    pub(super) fn times(&self) -> Vec<u64> {
        self.samples().iter().map(|sample| sample.time_ns).collect()
    }
}

pub(super) fn read(mut reader: Reader) -> Result<Contents, Error> {
    read_next(&mut reader).map(Option::unwrap)
}

pub(super) fn read_next(reader: &mut Reader) -> Result<Option<Contents>, Error> {
    let Some(header) = reader.open()? else { return Ok(None) };
    let mut records = Vec::new();
    loop {
        match reader.step() {
            Step::Record(mut record) => {
                if let (Record::Sample(sample), Some(stack)) = (&mut record, reader.take_deferred())
                {
                    stack.fetch(sample, &mut bytes::Bytes::new()).unwrap();
                }
                records.push(record);
            }
            Step::End(end) => return Ok(Some(Contents { header, records, end })),
        }
    }
}
