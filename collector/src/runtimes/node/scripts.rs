//! Reads the names of scripts, and where their lines start. The source itself is not kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::heap::{FIRST_NON_STRING, Heap, small};
use crate::runtimes::vm::Memory;

/// The offsets of a `Script`'s fields.
const SOURCE: u64 = 8;
const NAME: u64 = 16;
const FIRST_LINE: u64 = 24;
pub(super) const ID: u64 = 64;
pub(super) const FUNCTIONS: u64 = 88;

const LONGEST_SOURCE: u64 = 1 << 27;
/// When all scripts together have more lines, they are read anew. A script counts as 64 more.
const MOST_LINES: usize = 1 << 22;
/// A name or a source cannot be read while the collector moves it. After this long, it never can.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Script {
    pub(super) file: String,
    first_line: i32,
    /// The position after each line's end; `None` if the source cannot be read.
    line_starts: Option<Vec<u32>>,
}

impl Script {
    /// The line of the character at `position`, or 0.
    pub(super) fn line(&self, position: u32) -> u32 {
        self.line_starts.as_ref().map_or(0, |starts| {
            let before = starts.partition_point(|&start| start <= position) as u32;
            (before + 1).saturating_add_signed(self.first_line)
        })
    }
}

#[derive(Default)]
pub(super) struct Scripts {
    /// By address and id, since each worker numbers its scripts from the start.
    known: FxHashMap<(u64, u64), Arc<Script>>,
    /// When scripts that are not known yet first could not be read in full.
    unread_since: FxHashMap<(u64, u64), Instant>,
    lines: usize,
}

impl Scripts {
    /// The addresses that scripts had when they were read.
    pub(super) fn addresses(&self) -> impl Iterator<Item = u64> {
        self.known.keys().map(|(address, _)| *address)
    }

    pub(super) fn get(
        &mut self,
        heap: &mut Heap<impl Memory>,
        address: u64,
    ) -> Option<Arc<Script>> {
        let fields = heap.fields(address, ID + 8)?;
        let key = (address, fields.field(ID, 8)?);
        if let Some(script) = self.known.get(&key) {
            return Some(Arc::clone(script));
        } else if self.lines > MOST_LINES {
            *self = Self::default();
        }
        let object = fields.field(NAME, 8)?;
        let is_nameless = heap.type_of(object).is_some_and(|kind| kind >= FIRST_NON_STRING);
        let name = if is_nameless { Some(String::new()) } else { heap.name(object) };
        if name.is_none() && self.waits_for(key) {
            return None;
        }
        let source = fields.field(SOURCE, 8)?;
        let line_starts = line_starts(heap, source);
        if line_starts.is_none() && heap.may_be_moving_string(source) && self.waits_for(key) {
            return None;
        }
        self.unread_since.remove(&key);
        let script = Arc::new(Script {
            file: path_of(name.unwrap_or_default()),
            first_line: small(fields.field(FIRST_LINE, 8)?)?,
            line_starts,
        });
        // The collector may have moved a string while it was read.
        if heap.fields(address, ID + 8)? != fields {
            return None;
        }
        self.lines += 64 + script.line_starts.as_ref().map_or(0, Vec::len);
        self.known.insert(key, Arc::clone(&script));
        Some(script)
    }

    /// Notes that a part of a script could not be read, and says whether it still may be.
    fn waits_for(&mut self, key: (u64, u64)) -> bool {
        let waits = self.unread_since.entry(key).or_insert_with(Instant::now).elapsed() < PATIENCE;
        self.lines += usize::from(waits);
        waits
    }
}

fn line_starts(heap: &mut Heap<impl Memory>, source: u64) -> Option<Vec<u32>> {
    let (mut starts, mut position, mut previous) = (Vec::new(), 0, 0);
    heap.string(source, LONGEST_SOURCE, &mut |unit| {
        position += 1;
        if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) && starts.len() < MOST_LINES {
            starts.pop_if(|_| (previous, unit) == (0x0d, 0x0a));
            starts.push(position);
        }
        previous = unit;
    })?;
    Some(starts)
}

/// A module is named by its URL. Code in a `data:` URL is no name, and may be anybody's secret.
fn path_of(name: String) -> String {
    let Some(url) = name.strip_prefix("file://") else {
        return if name.starts_with("data:") { "data:".to_owned() } else { name };
    };
    let mut pieces = url.split(['?', '#']).next().unwrap_or(url).split('%');
    let mut path = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => path.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            None => path.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&path).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::vm::Block;

    #[test]
    fn a_source_that_is_being_moved_is_read_again() {
        let [meta, map, script, name, source] =
            [0, 1, 2, 3, 4].map(|index| 0x20000 + 0x100 * index);
        let mut heap = Heap::new(Block(vec![0; 0x21000]));
        let store = |heap: &mut Heap<Block>, address: u64, words: &[u64]| {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            heap.memory.0[address as usize..][..bytes.len()].copy_from_slice(&bytes);
        };
        store(&mut heap, meta, &[meta + 1]);
        // The map of strings with one byte for each character.
        store(&mut heap, map, &[meta + 1, 8 << 32]);
        store(&mut heap, script, &[0, source + 1, name + 1]);
        store(&mut heap, name, &[map + 1, 1 << 32, b'a'.into()]);
        // The collector leaves the new address in place of the map.
        store(&mut heap, source, &[0x30000, 3 << 32, u64::from_le_bytes(*b"x\ny\0\0\0\0\0")]);
        let mut scripts = Scripts::default();
        assert!(scripts.get(&mut heap, script + 1).is_none());
        store(&mut heap, source, &[map + 1]);
        assert_eq!(scripts.get(&mut heap, script + 1).unwrap().line(2), 2);
    }

    #[test]
    fn a_url_becomes_a_path() {
        assert_eq!(path_of("file:///my%20app/caf%C3%A9.mjs?v=2".into()), "/my app/café.mjs");
        assert_eq!(path_of("node:fs".into()), "node:fs");
        assert_eq!(path_of("data:text/javascript,let key = 1".into()), "data:");
    }
}
