//! Reads the records that are not samples: those about processes, code and loss.

use super::layout::field;
use super::{Cursor, DeferredChain, Head, Layout, Malformed, Parsed, Parser};
use crate::raw::{Cgroup, Comm, Exit, Fork, KernelSymbol, Mapping, Record, Switch};
use crate::{Lost, Throttle};

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;
const KSYMBOL: u32 = 17;
const CGROUP: u32 = 19;

/// By kind: the mapping is data, the name comes from `exec`, or the switch is outwards.
const MISC_BIT_13: u16 = 1 << 13;
/// By kind: the mapping has a build id, or the switch is a preemption.
const MISC_BIT_14: u16 = 1 << 14;

/// The width of a device's minor number.
const MINOR_BITS: u32 = 20;

const KSYMBOL_BPF: u16 = 1;
const KSYMBOL_UNREGISTER: u16 = 1;

/// The `sample_id` that ends a record.
#[derive(Default)]
struct Trailer {
    id: u64,
    event: u32,
    pid: u32,
    tid: u32,
    time_ns: u64,
    cpu: u32,
}

pub(super) fn parse(parser: &Parser, head: Head, body: &[u8]) -> Result<Option<Parsed>, Malformed> {
    if !matches!(head.kind, MMAP..=THROTTLE | FORK | MMAP2 | LOST_SAMPLES..=SWITCH_CPU_WIDE | KSYMBOL | CGROUP)
    {
        return Ok(None);
    }
    let (body, trailer) = Trailer::split_from(parser, body)?;
    let Trailer { id, event, time_ns, tid, .. } = trailer;
    let layout = &parser.layouts[event as usize];
    let mut cursor = Cursor::new(body);
    let lost = |event, count| Record::Lost(Lost { time_ns, event, count, ..Lost::default() });
    let record = match head.kind {
        MMAP | MMAP2 if head.is_guest() => return Ok(None),
        MMAP | MMAP2 => {
            // perf makes mappings up on behalf of whichever of its events tracks them.
            let is_made_up = parser.event_of(id).is_none();
            let asked = layout.build_ids || is_made_up && parser.any_build_ids;
            Record::Mapping(mapping(asked, head, time_ns, cursor)?)
        }
        COMM => Record::Comm(comm(head, time_ns, cursor)?),
        FORK | EXIT => task(head, time_ns, cursor)?,
        LOST => lost(parser.event_of(cursor.u64()?).unwrap_or(event), cursor.u64()?),
        LOST_SAMPLES => lost(event, cursor.u64()?),
        THROTTLE => {
            let (own_time_ns, id) = (cursor.u64()?, cursor.u64()?);
            let time_ns = if time_ns == 0 { own_time_ns } else { time_ns };
            Record::Throttle(Throttle { time_ns, event: parser.event_of(id).unwrap_or(event) })
        }
        KSYMBOL => Record::KernelSymbol(kernel_symbol(cursor)?),
        CGROUP => Record::Cgroup(Cgroup {
            id: cursor.u64()?,
            path: String::from_utf8_lossy(cursor.string()).into_owned(),
        }),
        SWITCH | SWITCH_CPU_WIDE => Record::Switch(switch(head, &trailer)),
        _ => return Ok(None),
    };
    let time_ns = record.time_ns().unwrap_or(time_ns);
    Ok(Some(Parsed { record, time_ns, id, tid, reads_per_thread: false, cookie: None }))
}

pub(super) fn deferred_chain(parser: &Parser, body: &[u8]) -> Result<DeferredChain, Malformed> {
    let (body, Trailer { time_ns, tid, .. }) = Trailer::split_from(parser, body)?;
    let mut cursor = Cursor::new(body);
    let (cookie, count) = (cursor.u64()?, cursor.u64()?);
    Ok(DeferredChain { time_ns, tid, cookie, addresses: cursor.words(count)?.collect() })
}

fn split_last_words(body: &[u8], words: u64) -> Result<(&[u8], &[u8]), Malformed> {
    let start = body.len().checked_sub(8 * words as usize).ok_or(Malformed::Short)?;
    Ok(body.split_at(start))
}

impl Trailer {
    /// Splits the body of a record into its own fields and its trailer.
    fn split_from<'a>(parser: &Parser, body: &'a [u8]) -> Result<(&'a [u8], Self), Malformed> {
        let id = match parser.layouts[0].words_after_id() {
            Some(words) => Cursor::new(split_last_words(body, words + 1)?.1).u64()?,
            None => 0,
        };
        // The records that perf makes up have the id 0, and the layout of its first event.
        let event = parser.event_of(id).unwrap_or(0);
        let layout = &parser.layouts[event as usize];
        let (body, trailer) = split_last_words(body, layout.trailer_words())?;
        Ok((body, Self { id, event, ..Self::parse(layout, trailer)? }))
    }

    fn parse(layout: &Layout, bytes: &[u8]) -> Result<Self, Malformed> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let mut cursor = Cursor::new(bytes);
        let mut next = |field| cursor.u64_if(layout.has(field)).map(Option::unwrap_or_default);
        let (task, time_ns) = (next(field::TID)?, next(field::TIME)?);
        next(field::ID)?;
        next(field::STREAM_ID)?;
        let cpu = next(field::CPU)? as u32;
        Ok(Self { pid: task as u32, tid: (task >> 32) as u32, time_ns, cpu, ..Self::default() })
    }
}

fn mapping(
    asked_for_build_ids: bool,
    head: Head,
    time_ns: u64,
    mut cursor: Cursor<'_>,
) -> Result<Mapping, Malformed> {
    let (pid, _tid) = (cursor.u32()?, cursor.u32()?);
    let (start, length, offset) = (cursor.u64()?, cursor.u64()?, cursor.u64()?);
    let data = head.misc & MISC_BIT_13 != 0;
    let mut mapping = Mapping { time_ns, pid, start, length, offset, data, ..Mapping::default() };
    if head.kind == MMAP2 {
        let identity = cursor.bytes(24)?;
        // Some kernels leave the flag set for every event once one event has asked for build ids,
        // and `perf inject` adds build ids that no event has asked for.
        let is_no_device = Cursor::new(identity).u64()? >> (32 + MINOR_BITS) != 0;
        let mut identity = Cursor::new(identity);
        if head.misc & MISC_BIT_14 != 0 && (asked_for_build_ids || is_no_device) {
            let length = identity.u32()? & 0xff;
            mapping.build_id = identity.bytes(length.min(20).into())?.to_vec();
        } else {
            mapping.device = u64::from(identity.u32()?) << 32 | u64::from(identity.u32()?);
            mapping.inode = identity.u64()?;
        }
        let _protection_and_flags = cursor.u64()?;
    }
    mapping.path = cursor.string().to_vec();
    Ok(mapping)
}

fn comm(head: Head, time_ns: u64, mut cursor: Cursor<'_>) -> Result<Comm, Malformed> {
    let (pid, tid) = (cursor.u32()?, cursor.u32()?);
    let exec = head.misc & MISC_BIT_13 != 0;
    Ok(Comm { time_ns, pid, tid, name: cursor.string().to_vec(), exec })
}

fn task(head: Head, time_ns: u64, mut cursor: Cursor<'_>) -> Result<Record, Malformed> {
    let (pid, parent_pid) = (cursor.u32()?, cursor.u32()?);
    let (tid, parent_tid) = (cursor.u32()?, cursor.u32()?);
    let time_ns = if time_ns == 0 { cursor.u64()? } else { time_ns };
    Ok(match head.kind {
        FORK => Record::Fork(Fork { time_ns, pid, tid, parent_pid, parent_tid }),
        _ => Record::Exit(Exit { time_ns, pid, tid }),
    })
}

fn switch(head: Head, trailer: &Trailer) -> Switch {
    let &Trailer { pid, tid, time_ns, cpu, .. } = trailer;
    let out = head.misc & MISC_BIT_13 != 0;
    Switch { time_ns, pid, tid, cpu, out, preempted: out && head.misc & MISC_BIT_14 != 0, site: 0 }
}

fn kernel_symbol(mut cursor: Cursor<'_>) -> Result<KernelSymbol, Malformed> {
    let (address, length) = (cursor.u64()?, cursor.u32()?.into());
    let (kind, flags) = (cursor.u16()?, cursor.u16()?);
    let name = if flags & KSYMBOL_UNREGISTER == 0 { cursor.string() } else { b"" };
    let module = if kind == KSYMBOL_BPF { "bpf" } else { "" }.to_owned();
    Ok(KernelSymbol { address, length, name: String::from_utf8_lossy(name).into_owned(), module })
}
