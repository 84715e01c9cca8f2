//! Reads a whole raw stream, and checks what must hold for every one.

use perfpipe_formats::raw::{Reader, Record, Sample, Source, Step};
use perfpipe_formats::{End, Header, Lost, Total};

use crate::support::Scratch;

pub(crate) struct Stream {
    pub(crate) header: Header,
    pub(crate) records: Vec<Record>,
    pub(crate) end: End,
}

impl Stream {
    #[track_caller]
    pub(crate) fn read(scratch: &Scratch, name: &str) -> Self {
        let mut reader = Reader::new(std::fs::File::open(scratch.path(name)).unwrap());
        let header = reader.open().unwrap().unwrap();
        let mut records = Vec::new();
        let end = loop {
            match reader.step() {
                Step::Record(record) => records.push(record),
                Step::End(end) => break end,
            }
        };
        let times = records.iter().filter_map(Record::time_ns);
        assert!([header.start_ns].into_iter().chain(times).chain([end.time_ns]).is_sorted());
        Self { header, records, end }
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.records.iter().filter_map(|record| match record {
            Record::Sample(sample) => Some(&**sample),
            _ => None,
        })
    }

    pub(crate) fn count(&self, wanted: impl Fn(&Record) -> bool) -> usize {
        self.records.iter().filter(|record| wanted(record)).count()
    }

    pub(crate) fn lost(&self, wanted: impl Fn(&Lost) -> bool) -> u64 {
        let count = |record: &Record| match record {
            Record::Lost(lost) if wanted(lost) => lost.count,
            _ => 0,
        };
        self.records.iter().map(count).sum()
    }

    pub(crate) fn total(&self, event: u32) -> Total {
        let total = |record: &Record| match record {
            Record::Total(total) if total.event == event => Some(*total),
            _ => None,
        };
        self.records.iter().find_map(total).unwrap()
    }

    pub(crate) fn seconds(&self) -> f64 {
        (self.end.time_ns - self.header.start_ns) as f64 / 1e9
    }
}
