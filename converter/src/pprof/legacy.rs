//! Translates the formats that gperftools writes, which are older than pprof's protocol buffer.
//!
//! Both hold run-time addresses and then the process's memory map, and no names.

use prost::Message;
use prost::encoding::message;
use rustc_hash::FxHashMap;

use super::messages::{Definitions, Location, Mapping, SAMPLE_TAG, Sample, ValueType};

/// Addresses in all stacks together.
const ADDRESSES: usize = 4 << 20;

const OTHER_FORMAT: &str = "of the legacy formats, only gperftools' CPU and heap profiles are \
                            read; convert this one with `pprof -proto`";

/// The protocol buffer with the same profile, or `None` if `bytes` are in no legacy format.
pub(super) fn translate(bytes: &[u8]) -> Option<Result<Vec<u8>, String>> {
    // A CPU profile starts with the words 0 and 3.
    let profile = match bytes {
        [0, 0, 0, 0, 0, 0, 0, 0, 3, ..] => cpu(bytes, 8),
        [0, 0, 0, 0, 3, 0, 0, 0, ..] => cpu(bytes, 4),
        _ if bytes.starts_with(b"heap profile:") => heap(&String::from_utf8_lossy(bytes)),
        _ if bytes.starts_with(b"--- ") || is_go_text(bytes) => Err(OTHER_FORMAT.to_owned()),
        _ => return None,
    };
    Some(profile.map(Legacy::encode))
}

/// Whether the first line is one such as `goroutine profile: total 7`.
fn is_go_text(bytes: &[u8]) -> bool {
    let name = bytes.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    bytes[name..].starts_with(b" profile: total ")
}

#[derive(Default)]
struct Legacy {
    /// The name and unit of each value.
    columns: Vec<[&'static str; 2]>,
    /// Each with addresses in place of the ids of locations.
    samples: Vec<Sample>,
    addresses: usize,
    /// The start, end, file offset and path of each mapping of code, in order.
    mappings: Vec<(u64, u64, u64, String)>,
}

/// A header of five words, then stacks with their counts, then a stack of the address 0 with the count 0.
fn cpu(bytes: &[u8], word_bytes: usize) -> Result<Legacy, String> {
    let mut words = bytes.chunks_exact(word_bytes);
    let mut next = || {
        let word = words.next().ok_or("it is cut off: the program has not finished writing it")?;
        Ok::<_, String>(word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    };
    let [_, _, version, period_us, _] = [next()?, next()?, next()?, next()?, next()?];
    // Version 1 is Java's, whose stacks hold numbers of methods.
    if version != 0 {
        return Err(OTHER_FORMAT.to_owned());
    }
    let columns = vec![["samples", "count"], ["cpu", "microseconds"]];
    let mut profile = Legacy { columns, ..Legacy::default() };
    loop {
        let (count, depth) = (next()?, next()?);
        profile.reserve(depth)?;
        let mut stack = (0..depth).map(|_| next()).collect::<Result<Vec<_>, _>>()?;
        if count == 0 && stack == [0] {
            break;
        }
        // The interrupted address can come from both the signal's context and the unwinder.
        if stack.len() > 1 && stack[0] == stack[1] {
            stack.remove(1);
        }
        stack.iter_mut().skip(1).for_each(|address| *address = address.wrapping_sub(1));
        profile.add(stack, &[count, count.saturating_mul(period_us)]);
    }
    let map = &bytes[bytes.len() - words.remainder().len() - words.len() * word_bytes..];
    profile.read_map(&String::from_utf8_lossy(map));
    profile.remove_signal_frame();
    Ok(profile)
}

/// Lines of `OBJECTS: BYTES [OBJECTS: BYTES] @ ADDRESS…`: what is in use, and what was allocated.
fn heap(text: &str) -> Result<Legacy, String> {
    let mut lines = text.lines();
    let kind = lines.next().and_then(|it| it.split_once('@')).map_or("", |(_, kind)| kind.trim());
    let (kind, interval) = kind.split_once('/').unwrap_or((kind, "0"));
    // Go writes twice the mean number of bytes between two samples.
    let interval = interval.parse().unwrap_or(0.0) / if kind == "heap" { 2.0 } else { 1.0 };
    let columns = vec![
        ["alloc_objects", "count"],
        ["alloc_space", "bytes"],
        ["inuse_objects", "count"],
        ["inuse_space", "bytes"],
    ];
    let mut profile = Legacy { columns, ..Legacy::default() };
    let stacks = lines.take_while(|it| !it.starts_with("MAPPED_") && !it.starts_with("---"));
    for line in stacks.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let damaged = || format!("the line {line:.60?} is no stack of a heap profile");
        let (values, stack) = line.split_once('@').ok_or_else(damaged)?;
        let values = values.split([':', '[', ']', ' ']).filter(|it| !it.is_empty()).take(5);
        let values: Option<Vec<u64>> = values.map(|it| it.parse().ok()).collect();
        let Some(&[in_use, in_use_bytes, all, all_bytes]) = values.as_deref() else {
            return Err(damaged());
        };
        profile.reserve(stack.split_whitespace().count() as u64)?;
        let stack = stack.split_whitespace().map(|it| Some(hex(it)?.wrapping_sub(1)));
        let values =
            [unsampled(all, all_bytes, interval), unsampled(in_use, in_use_bytes, interval)];
        profile.add(stack.collect::<Option<_>>().ok_or_else(damaged)?, values.as_flattened());
    }
    profile.read_map(text);
    Ok(profile)
}

/// The objects and bytes that sampled ones stand for. A larger object is likelier to be sampled.
fn unsampled(objects: u64, bytes: u64, interval: f64) -> [u64; 2] {
    if interval <= 1.0 || objects == 0 || bytes == 0 {
        return [objects, bytes];
    }
    let chance = 1.0 - (-(bytes as f64 / objects as f64) / interval).exp();
    [objects, bytes].map(|value| (value as f64 / chance) as u64)
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

impl Legacy {
    fn reserve(&mut self, depth: u64) -> Result<(), String> {
        self.addresses = self.addresses.saturating_add(depth.max(1) as usize);
        match self.addresses > ADDRESSES {
            true => Err(format!("it is over the limit of {ADDRESSES} addresses")),
            false => Ok(()),
        }
    }

    fn add(&mut self, locations: Vec<u64>, values: &[u64]) {
        let values = values.iter().map(|&value| value.try_into().unwrap_or(i64::MAX)).collect();
        self.samples.push(Sample { locations, values, labels: Vec::new() });
    }

    /// Takes the lines that are those of `/proc/PID/maps`, or `START-END: PATH`.
    fn read_map(&mut self, text: &str) {
        let mapping = |line: &str| {
            let (range, mut rest) = line.trim().split_once(' ')?;
            let (start, end) = range.trim_end_matches(':').split_once('-')?;
            let mut offset = 0;
            if !range.ends_with(':') {
                let fields: Vec<_> = rest.splitn(5, ' ').collect();
                let [permissions, in_file, _device, _inode, path] = fields[..] else { return None };
                (offset, rest) = (hex(in_file).filter(|_| permissions.contains('x'))?, path);
            }
            Some((hex(start)?, hex(end)?, offset, rest.trim().to_owned()))
        };
        self.mappings = text.lines().filter_map(mapping).take(1 << 16).collect();
        self.mappings.sort();
    }

    fn mapping_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|it| it.0 <= address).checked_sub(1)?;
        (address < self.mappings[index].1).then_some(index)
    }

    /// Some unwinders leave the C library's return from the signal handler in every stack, just
    /// outside the interrupted address. That code is aligned as a function is.
    fn remove_signal_frame(&mut self) {
        let second = |sample: &Sample| sample.locations.get(1).copied();
        let Some(address) = self.samples.iter().find_map(second) else { return };
        let path = self.mapping_of(address).map_or("", |index| &self.mappings[index].3);
        let is_in_libc = ["/libc.", "/libc-", "/libpthread"].iter().any(|it| path.contains(it));
        if is_in_libc
            && address % 16 == 15
            && self.samples.iter().filter_map(second).all(|it| it == address)
        {
            let deeper = self.samples.iter_mut().filter(|sample| sample.locations.len() > 1);
            deeper.for_each(|sample| _ = sample.locations.remove(1));
        }
    }

    fn encode(mut self) -> Vec<u8> {
        let mut strings = vec![Vec::new()];
        let mut string = |text: &str| {
            strings.push(text.into());
            strings.len() as u32 - 1
        };
        let column =
            |[name, unit]: &[&str; 2]| ValueType { name: string(name), unit: string(unit) };
        let sample_types = self.columns.iter().map(column).collect();
        let mappings = self.mappings.iter().zip(1..).map(|((start, limit, offset, path), id)| {
            let (start, limit, file_offset, file) = (*start, *limit, *offset, string(path));
            Mapping { id, start, limit, file_offset, file, ..Mapping::default() }
        });
        let mappings = mappings.collect();
        let (mut bytes, mut locations, mut ids) = (Vec::new(), Vec::new(), FxHashMap::default());
        for mut sample in std::mem::take(&mut self.samples) {
            for entry in &mut sample.locations {
                let (address, id) = (*entry, locations.len() as u64 + 1);
                *entry = *ids.entry(address).or_insert_with(|| {
                    let mapping = self.mapping_of(address).map_or(0, |index| index as u64 + 1);
                    locations.push(Location { id, mapping, address, lines: Vec::new() });
                    id
                });
            }
            message::encode(SAMPLE_TAG, &sample, &mut bytes);
        }
        let definitions =
            Definitions { sample_types, mappings, locations, strings, ..Definitions::default() };
        [bytes, definitions.encode_to_vec()].concat()
    }
}
