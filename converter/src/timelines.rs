//! Keeps any number of records in bounded memory, and gives those of one key back in order of time.
//!
//! Records are sorted a batch at a time, and full batches go to a temporary file. Reading merges
//! the runs that a key has in each batch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use prost::Message;
use rustc_hash::FxHashMap;

const BATCH_RECORDS: usize = 1 << 16;

/// A record that has a place in time.
pub(crate) trait Timed: Message + Default + Clone {
    fn time_ns(&self) -> u64;
}

pub(crate) struct Timelines<K, T> {
    batch: Vec<(K, T)>,
    /// Made for the first full batch.
    file: Option<File>,
    length: u64,
    runs: FxHashMap<K, Vec<Range<u64>>>,
}

impl<K, T> Default for Timelines<K, T> {
    fn default() -> Self {
        Self { batch: Vec::new(), file: None, length: 0, runs: FxHashMap::default() }
    }
}

type Run<'a, T> = Box<dyn Iterator<Item = io::Result<T>> + 'a>;

impl<K: Copy + Ord + Hash, T: Timed> Timelines<K, T> {
    pub(crate) fn add(&mut self, key: K, record: T) -> io::Result<()> {
        self.batch.push((key, record));
        if self.batch.len() < BATCH_RECORDS {
            return Ok(());
        }
        self.write_batch().map_err(|error| {
            let place = std::env::temp_dir();
            let cause = format!("cannot keep samples in {} ({error}); set TMPDIR", place.display());
            io::Error::other(cause)
        })
    }

    /// Must be called after the last record is added, and before any is read.
    pub(crate) fn sort(&mut self) {
        self.batch.sort_by_key(|(key, record)| (*key, record.time_ns()));
    }

    fn write_batch(&mut self) -> io::Result<()> {
        self.sort();
        let mut bytes = Vec::new();
        for run in self.batch.chunk_by(|a, b| a.0 == b.0) {
            let start = self.length + bytes.len() as u64;
            for (_, record) in run {
                bytes.extend((record.encoded_len() as u32).to_le_bytes());
                record.encode(&mut bytes)?;
            }
            self.runs.entry(run[0].0).or_default().push(start..self.length + bytes.len() as u64);
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all_at(&bytes, self.length)?;
        self.length += bytes.len() as u64;
        self.batch.clear();
        Ok(())
    }

    /// Gives `visit` the records of `key`. Those of equal time are in the order of their addition.
    pub(crate) fn read(
        &self,
        key: K,
        mut visit: impl FnMut(&T) -> io::Result<()>,
    ) -> io::Result<()> {
        let places = self.runs.get(&key).into_iter().flatten().zip(self.file.iter().cycle());
        let mut runs: Vec<Run<'_, T>> =
            places.map(|(place, file)| decoded(Section { file, place: place.clone() })).collect();
        let latest = self.batch[self.batch.partition_point(|it| it.0 < key)..].iter();
        runs.push(Box::new(latest.take_while(|it| it.0 == key).map(|it| Ok(it.1.clone()))));
        let mut fronts =
            runs.iter_mut().map(|run| run.next().transpose()).collect::<io::Result<Vec<_>>>()?;
        let rank = |index, front: &Option<T>| Some(Reverse((front.as_ref()?.time_ns(), index)));
        let mut order: BinaryHeap<_> =
            fronts.iter().enumerate().filter_map(|(index, front)| rank(index, front)).collect();
        while let Some(Reverse((_, index))) = order.pop() {
            fronts[index].iter().try_for_each(&mut visit)?;
            fronts[index] = runs[index].next().transpose()?;
            order.extend(rank(index, &fronts[index]));
        }
        Ok(())
    }
}

/// The unread part of one run.
struct Section<'a> {
    file: &'a File,
    place: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min((self.place.end - self.place.start) as usize);
        let count = self.file.read_at(&mut buffer[..length], self.place.start)?;
        self.place.start += count as u64;
        Ok(count)
    }
}

fn decoded<T: Timed>(section: Section<'_>) -> Run<'_, T> {
    let (mut input, mut bytes) = (BufReader::new(section), Vec::new());
    let mut next = move || {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = [0; 4];
        input.read_exact(&mut length)?;
        bytes.resize(u32::from_le_bytes(length) as usize, 0);
        input.read_exact(&mut bytes)?;
        Ok(Some(T::decode(&bytes[..])?))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Entry;

    #[test]
    fn records_of_many_batches_come_back_in_a_stable_order() {
        let entry =
            |period: u64| Entry { time_ns: period * 7919 % 1000, period, ..Entry::default() };
        let periods = 0..3 * BATCH_RECORDS as u64 + 100;
        let mut timelines = Timelines::default();
        periods.clone().for_each(|period| timelines.add(period % 3, entry(period)).unwrap());
        timelines.sort();
        let mut read = Vec::new();
        let mut keep = |entry: &Entry| {
            read.push(*entry);
            Ok(())
        };
        [1, 3].into_iter().for_each(|key| timelines.read(key, &mut keep).unwrap());
        let mut expected: Vec<_> = periods.filter(|period| period % 3 == 1).map(entry).collect();
        expected.sort_by_key(|entry| entry.time_ns);
        assert!(read == expected);
    }
}
