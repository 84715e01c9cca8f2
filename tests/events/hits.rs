//! Reads back what a recording's events saw.

use std::collections::BTreeMap;

use perfpipe_formats::named::{Item, Reader};
use perfpipe_formats::{Header, Ledger};

use crate::support::Scratch;

/// One sample, with its fields as text.
#[derive(Debug)]
pub(crate) struct Hit {
    pub(crate) event: String,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) comm: String,
    pub(crate) period: u64,
    pub(crate) depth: usize,
    pub(crate) data_address: Option<u64>,
    pub(crate) fields: BTreeMap<String, String>,
}

pub(crate) struct Recording {
    pub(crate) header: Header,
    pub(crate) ledger: Ledger,
    pub(crate) hits: Vec<Hit>,
}

impl Recording {
    /// Runs `pcollect ARGUMENTS | psym`, and leaves the result in the file `named`.
    #[track_caller]
    pub(crate) fn of(scratch: &Scratch, arguments: &str) -> Self {
        scratch.ok(&format!("pcollect --command-output /dev/null {arguments} | psym > named"));
        Self::read(scratch)
    }

    pub(crate) fn read(scratch: &Scratch) -> Self {
        let bytes = scratch.read("named");
        let mut reader = Reader::new(&bytes[..]);
        let (mut header, mut hits) = (Header::default(), Vec::new());
        while let Some((item, tables)) = reader.read().unwrap() {
            let Item::Sample(sample) = item else {
                header.clone_from(tables.header());
                continue;
            };
            let (event, thread) = (tables.event(sample.event), tables.thread(sample.thread));
            let fields = event.fields.iter();
            let fields =
                fields.map(|f| (f.name.clone(), f.read(&sample.fields).unwrap().to_string()));
            hits.push(Hit {
                event: event.name.clone(),
                pid: thread.pid,
                tid: thread.tid,
                comm: tables.string(thread.name).to_owned(),
                period: sample.period,
                depth: tables.depth(sample.stack),
                data_address: sample.data.as_ref().map(|data| data.address),
                fields: fields.collect(),
            });
        }
        Self { header, ledger: reader.ledger().clone(), hits }
    }

    /// The hits of the events whose names start with `event`.
    pub(crate) fn of_event(&self, event: &str) -> impl Iterator<Item = &Hit> {
        self.hits.iter().filter(move |hit| hit.event.starts_with(event))
    }

    /// The values of `field` in those hits, in order and separated by spaces.
    pub(crate) fn values(&self, event: &str, field: &str) -> String {
        let values: Vec<_> = self.of_event(event).map(|hit| hit.fields[field].as_str()).collect();
        values.join(" ")
    }

    /// How many of those hits have this `value` in `field`.
    pub(crate) fn count(&self, event: &str, field: &str, value: &str) -> usize {
        self.of_event(event).filter(|hit| hit.fields[field] == value).count()
    }
}
