//! Reduces the fields of tracepoints to names, paths and traced numbers.
//!
//! Kernels gain fields all the time, so text and bytes stay only if their field is known to be
//! harmless. Each record is built anew from the fields that stay: its padding, the rest of a name's
//! array and the upper half of an `int` argument hold stale memory too.

use perfpipe_formats::raw::{Record, Sample};
use perfpipe_formats::syscalls::argument_count;
use perfpipe_formats::{Arch, Event, EventKind, Field, FieldKind, FieldPlace, Header};
use rustc_hash::FxHashMap;

/// Text stays if its field's name has one of these in it: it is a name, a path or a word of the
/// kernel's own.
const NAMES: &str = "name comm path file dir root put_old interp special dev driver bdi cgroup \
    type kind state reason level rwbs op_str domain workqueue timeline thermal_zone slot func \
    context tclass";
/// An array of bytes stays likewise, as a network address or an id.
const ADDRESSES: &str = "addr src dst gw grp primary_key fsid uuid mask";
/// An array of wider numbers stays unless its field's name has one of these in it.
const BUFFERS: &str = "buf data regs";

/// Each argument of a system call takes a word in its tracepoint's record.
const WORD_BYTES: usize = 8;

fn is_public(field: &Field) -> bool {
    let has_one_of = |words: &str| words.split(' ').any(|word| field.name.contains(word));
    let is_scalar = field.element_size == 0
        && field.place() == FieldPlace::Inline
        && (1..=8).contains(&field.size);
    match field.kind() {
        FieldKind::Text => has_one_of(NAMES),
        _ if is_scalar => true,
        _ if field.element_size > 1 => !has_one_of(BUFFERS),
        _ => has_one_of(ADDRESSES),
    }
}

/// Removes the fields that can hold private data, and gives their names. A probe records only what
/// its user asked for by name; perf's probes are tracepoints that start with the probed address.
pub(super) fn remove_private(events: &mut [Event]) -> Vec<String> {
    let is_probe = |event: &Event| {
        event.kind() != EventKind::Tracepoint
            || event.fields.first().is_some_and(|field| field.name.starts_with("__probe_"))
    };
    let tracepoints = events.iter_mut().filter(|event| !is_probe(event));
    let removed = tracepoints.flat_map(|event| event.fields.extract_if(.., |it| !is_public(it)));
    let mut names: Vec<_> = removed.map(|field| field.name).collect();
    names.sort();
    names.dedup();
    names
}

struct Layout {
    fields: Vec<Field>,
    /// For the entry of a system call: the field with its number, and where its arguments start.
    call: Option<(Field, usize)>,
}

impl Layout {
    /// An event can be renamed, so the entry of a system call is known by its fields.
    fn of(event: &Event) -> Self {
        let call = match &event.fields[..] {
            [number, arguments] if number.name == "id" && arguments.name == "args" => {
                Some((number, arguments))
            }
            [number, first, ..] if number.name == "__syscall_nr" && first.name != "ret" => {
                Some((number, first))
            }
            _ => None,
        };
        let call = call.filter(|_| event.kind() == EventKind::Tracepoint);
        let call = call.map(|(number, first)| (number.clone(), first.offset as usize));
        Self { fields: event.fields.clone(), call }
    }
}

pub(super) struct FieldRedactor {
    arch: Option<Arch>,
    /// For each event.
    layouts: Vec<Layout>,
    /// Whether each process is a 32-bit one, which numbers its calls in its own way. It is `None`
    /// unless system calls are traced.
    is_32_bit: Option<FxHashMap<u32, bool>>,
    spare: Vec<u8>,
}

impl FieldRedactor {
    /// `header` has lost its private fields already.
    pub(super) fn new(header: &Header) -> Self {
        let layouts: Vec<_> = header.events.iter().map(Layout::of).collect();
        let is_32_bit = layouts.iter().any(|it| it.call.is_some()).then(FxHashMap::default);
        Self { arch: header.architecture(), layouts, is_32_bit, spare: Vec::new() }
    }

    /// Learns of 32-bit processes from their vDSO, which only they have in the lowest 4 GiB.
    pub(super) fn follow(&mut self, record: &Record) {
        let Some(known) = &mut self.is_32_bit else { return };
        let (pid, is_32_bit) = match record {
            Record::Mapping(it) if it.path == b"[vdso]" => (it.pid, Some(it.start >> 32 == 0)),
            Record::Fork(fork) => (fork.pid, known.get(&fork.parent_pid).copied()),
            Record::Comm(comm) if comm.exec => (comm.pid, None),
            _ => return,
        };
        known.remove(&pid);
        known.extend(is_32_bit.map(|is_32_bit| (pid, is_32_bit)));
    }

    pub(super) fn redact(&mut self, sample: &mut Sample) {
        if sample.fields.is_empty() {
            return;
        }
        let mut kept = std::mem::take(&mut self.spare);
        kept.clear();
        let (layout, bytes) = (&self.layouts[sample.event as usize], &sample.fields);
        let unused = layout.call.as_ref().map(|call| self.unused_arguments(call, sample));
        for field in &layout.fields {
            let Some(value) = field.locate(bytes) else { continue };
            let mut used = value.clone();
            if field.kind() == FieldKind::Text {
                used.end =
                    used.start + bytes[value.clone()].iter().take_while(|&&b| b != 0).count();
            }
            let locator = field.offset as usize..field.offset as usize + 4;
            let locator = Some(locator).filter(|_| field.place() != FieldPlace::Inline);
            let end = locator.as_ref().map_or(0, |locator| locator.end).max(value.end);
            kept.resize(kept.len().max(end), 0);
            if let (Some(unused), None) = (unused, &locator) {
                used.end = used.end.min(unused.max(used.start));
            }
            for range in locator.into_iter().chain([used]) {
                kept[range.clone()].copy_from_slice(&bytes[range]);
            }
        }
        self.spare = std::mem::replace(&mut sample.fields, kept);
    }

    /// The offset of the first argument that the sample's system call does not take.
    fn unused_arguments(&self, (number, first): &(Field, usize), sample: &Sample) -> usize {
        let mut arguments = [0; 6];
        let words = sample.fields.get(*first..).unwrap_or_default().as_chunks::<WORD_BYTES>().0;
        arguments.iter_mut().zip(words).for_each(|(to, word)| *to = u64::from_le_bytes(*word));
        let number = number.read(&sample.fields).and_then(|number| number.as_integer());
        let count = |is_32_bit| {
            number.map_or(0, |n| argument_count(self.arch, is_32_bit, n as i64, &arguments))
        };
        let known = self.is_32_bit.as_ref().and_then(|known| known.get(&sample.pid).copied());
        // Only the raw tracepoint fires for a 32-bit process.
        let is_raw = self.layouts[sample.event as usize].fields[0].name == "id";
        let count = match known.or((sample.register_mask != 0).then_some(sample.is_32_bit)) {
            _ if !is_raw => count(false),
            Some(is_32_bit) => count(is_32_bit),
            None => count(false).min(count(true)),
        };
        first + count * WORD_BYTES
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_formats::tracepoint::Format;

    use super::*;

    #[test]
    fn only_the_values_of_public_fields_stay() {
        let format = "name: a\nID: 1
            field:char comm[8];\toffset:4;\tsize:8;
            field:__data_loc char[] msg;\toffset:12;\tsize:4;
            field:__data_loc char[] filename;\toffset:16;\tsize:4;
            field:u8 payload[2];\toffset:20;\tsize:2;
            field:u8 saddr[2];\toffset:22;\tsize:2;";
        let fields = Format::parse(format).unwrap().fields;
        let events = vec![Event { kind: EventKind::Tracepoint.into(), fields, ..Event::default() }];
        let mut header = Header { events, ..Header::default() };
        assert_eq!(remove_private(&mut header.events), ["msg", "payload"]);
        let fields = b"XXXXsh\0XXXXX\x18\0\x02\0\x1a\0\x04\0XXipXX/a\0XXX".to_vec();
        let mut sample = Sample { fields, ..Sample::default() };
        FieldRedactor::new(&header).redact(&mut sample);
        let values = header.events[0].fields.iter().map(|it| it.read(&sample.fields).unwrap());
        assert_eq!(values.map(|it| it.to_string()).collect::<Vec<_>>(), ["sh", "/a", "[105,112]"]);
        assert!(!sample.fields.contains(&b'X'), "{:?}", sample.fields);
    }
}
