//! Jitdump: a header, then timed records of code being loaded and moved.

use bytes::Buf;
use rustc_hash::FxHashMap;

use super::function::{Function, Line, Update};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
const RECORD_HEAD_BYTES: usize = 16;
const LARGEST_RECORD: usize = 64 << 20;
/// In the header's flags: times are the processor's own counter, and not the recording's clock.
const PROCESSOR_TIME: u64 = 1;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const CLOSE: u32 = 3;

#[derive(Default)]
pub(super) struct Decoder {
    unread: Vec<u8>,
    flags: Option<u64>,
    is_damaged: bool,
    /// The lines of the function that is loaded next.
    lines: Vec<Line>,
    /// A move gives only addresses.
    names: FxHashMap<u64, String>,
    latest_ns: u64,
}

impl Decoder {
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Update {
        let mut update = Update::default();
        if self.is_damaged {
            return update;
        }
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut rest = &unread[..];
        if self.read_records(&mut rest, &mut update).is_none() {
            self.is_damaged = true;
            self.latest_ns = u64::MAX;
            update.trouble = Some("its jitdump is damaged, and is read only in part".to_owned());
        }
        unread.drain(..unread.len() - rest.len());
        self.unread = unread;
        update.known_until_ns =
            (self.flags.unwrap_or(0) & PROCESSOR_TIME == 0).then_some(self.latest_ns);
        update
    }

    /// Reads the whole records at the start of `rest`; `None` if one is damaged.
    fn read_records(&mut self, rest: &mut &[u8], update: &mut Update) -> Option<()> {
        if self.flags.is_none() {
            let Some(mut header) = rest.get(..HEADER_BYTES) else { return Some(()) };
            let (magic, _version, length) =
                (header.get_u32_le(), header.get_u32_le(), header.get_u32_le() as usize);
            if magic != MAGIC || !(HEADER_BYTES..LARGEST_RECORD).contains(&length) {
                return None;
            }
            if rest.split_off(..length).is_none() {
                return Some(());
            }
            header.advance(12);
            self.latest_ns = header.get_u64_le();
            self.flags = Some(header.get_u64_le());
        }
        while let Some(mut head) = rest.get(..RECORD_HEAD_BYTES) {
            let (kind, length, time_ns) =
                (head.get_u32_le(), head.get_u32_le() as usize, head.get_u64_le());
            if !(RECORD_HEAD_BYTES..LARGEST_RECORD).contains(&length) {
                return None;
            }
            let Some(record) = rest.split_off(..length) else { break };
            let body = &record[RECORD_HEAD_BYTES..];
            self.latest_ns = self.latest_ns.max(time_ns);
            match kind {
                LOAD => update.functions.push(self.load(body, time_ns)?),
                MOVE => update.functions.extend(self.moved(body, time_ns)?),
                DEBUG_INFO => self.lines = lines(body).unwrap_or_default(),
                CLOSE => self.latest_ns = u64::MAX,
                _ => {}
            }
        }
        Some(())
    }

    fn load(&mut self, mut body: &[u8], time_ns: u64) -> Option<Function> {
        let [_pid_and_tid, _mapping, start, size, _index] = words(&mut body)?;
        let name = text(&mut body)?;
        let end = start.checked_add(size)?;
        let mut lines = std::mem::take(&mut self.lines);
        lines.retain(|line| line.address >= start);
        Some(self.function_at(start, end, name, time_ns, lines))
    }

    fn moved(&mut self, mut body: &[u8], time_ns: u64) -> Option<Option<Function>> {
        let [_pid_and_tid, _mapping, from, to, size] = words(&mut body)?;
        let end = to.checked_add(size)?;
        Some(
            self.names
                .remove(&from)
                .map(|name| self.function_at(to, end, name, time_ns, Vec::new())),
        )
    }

    fn function_at(
        &mut self,
        start: u64,
        end: u64,
        name: String,
        time_ns: u64,
        lines: Vec<Line>,
    ) -> Function {
        self.names.insert(start, name.clone());
        let since_ns = (self.flags.unwrap_or(0) & PROCESSOR_TIME == 0).then_some(time_ns);
        Function { start, end, name, since_ns, lines }
    }
}

fn lines(mut body: &[u8]) -> Option<Vec<Line>> {
    let [_function, count] = words(&mut body)?;
    let mut lines: Vec<Line> = Vec::new();
    for _ in 0..count {
        let [address, number_and_column] = words(&mut body)?;
        let name = text(&mut body)?;
        // The byte 0xff alone, which is not UTF-8, stands for the previous file.
        let file = match lines.last() {
            Some(last) if name == "\u{fffd}" || *last.file == name => last.file.clone(),
            _ => name.into(),
        };
        lines.push(Line { address, file, number: number_and_column as u32 });
    }
    lines.sort_by_key(|line| line.address);
    Some(lines)
}

fn words<const N: usize>(body: &mut &[u8]) -> Option<[u64; N]> {
    let mut bytes = body.split_off(..8 * N)?;
    Some(std::array::from_fn(|_| bytes.get_u64_le()))
}

fn text(body: &mut &[u8]) -> Option<String> {
    let bytes = body.split_off(..=memchr::memchr(0, body)?)?;
    Some(String::from_utf8_lossy(&bytes[..bytes.len() - 1]).into_owned())
}
