//! Reads `PERF_RECORD_SAMPLE`, whose fields come in a fixed order when their bits are set.

use bytes::Bytes;

use super::layout::field;
use super::{Cursor, Head, Layout, Malformed, Parser};
use crate::raw::{Branch, Mode, Reading, Region, Sample};

const MISC_EXACT_IP: u16 = 1 << 14;

const FORMAT_TIMES: u64 = 0b11;
const FORMAT_ID: u64 = 1 << 2;
const FORMAT_GROUP: u64 = 1 << 3;
const FORMAT_LOST: u64 = 1 << 4;

const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
const FIRST_CONTEXT: u64 = -4095i64 as u64;

pub(super) const ABI_NONE: u64 = 0;
const ABI_32: u64 = 1;

/// The sample, and the cookie of its user chain if that is deferred.
pub(super) fn parse(
    parser: &Parser,
    event: u32,
    head: Head,
    body: &[u8],
) -> Result<(Box<Sample>, Option<u64>), Malformed> {
    let layout = &parser.layouts[event as usize];
    let cursor = &mut Cursor::new(body);
    let mut sample = Box::new(fixed_fields(layout, event, head, cursor)?);
    if layout.has(field::READ) {
        sample.readings = readings(parser, event, cursor)?;
    }
    let cookie = if layout.has(field::CALLCHAIN) { chains(cursor, &mut sample)? } else { None };
    if layout.has(field::RAW) {
        let length = cursor.u32()?;
        sample.fields = cursor.bytes(length.into())?.to_vec();
    }
    if layout.has(field::BRANCH_STACK) {
        sample.branches = branches(layout, cursor)?;
    }
    if layout.has(field::REGS_USER) {
        registers(layout, cursor, &mut sample)?;
    }
    if layout.has(field::STACK_USER) {
        stack(layout, cursor, &mut sample)?;
    }
    if let Some(weight) = cursor.u64_if(layout.has(field::WEIGHT | field::WEIGHT_STRUCT))? {
        sample.latency = if layout.has(field::WEIGHT) { weight } else { weight & 0xffff_ffff };
    }
    sample.data_source = cursor.u64_if(layout.has(field::DATA_SRC))?.unwrap_or(0);
    if layout.has(field::CGROUP) {
        sample.cgroup = cgroup(layout, cursor)?;
    }
    Ok((sample, cookie))
}

/// The fields before it, and all after it, are of no use to a profile.
fn cgroup(layout: &Layout, cursor: &mut Cursor<'_>) -> Result<u64, Malformed> {
    cursor.u64_if(layout.has(field::TRANSACTION))?;
    if cursor.u64_if(layout.has(field::REGS_INTR))?.is_some_and(|abi| abi != ABI_NONE) {
        cursor.words(layout.interrupt_register_mask.count_ones().into()).map(drop)?;
    }
    cursor.u64_if(layout.has(field::PHYS_ADDR))?;
    cursor.u64()
}

fn fixed_fields(
    layout: &Layout,
    event: u32,
    head: Head,
    cursor: &mut Cursor<'_>,
) -> Result<Sample, Malformed> {
    let mut next = |field| cursor.u64_if(layout.has(field));
    next(field::IDENTIFIER)?;
    let ip = next(field::IP)?.unwrap_or(0);
    let task = next(field::TID)?.unwrap_or(u64::MAX);
    let time_ns = next(field::TIME)?.unwrap_or(0);
    let data_address = next(field::ADDR)?.unwrap_or(0);
    next(field::ID)?;
    next(field::STREAM_ID)?;
    let cpu = next(field::CPU)?.map(|word| word as u32);
    let period = next(field::PERIOD)?.unwrap_or(layout.period);
    let mode = match head.cpu_mode() {
        _ if head.is_guest() => Mode::Guest,
        1 | 3 => Mode::Kernel,
        _ => Mode::User,
    };
    Ok(Sample {
        time_ns,
        event,
        pid: task as u32,
        tid: (task >> 32) as u32,
        cpu,
        period,
        mode: mode.into(),
        ip,
        data_address,
        exact_ip: head.misc & MISC_EXACT_IP != 0,
        ..Sample::default()
    })
}

pub(super) fn readings(
    parser: &Parser,
    event: u32,
    cursor: &mut Cursor<'_>,
) -> Result<Vec<Reading>, Malformed> {
    let format = parser.layouts[event as usize].read_format;
    let times = u64::from((format & FORMAT_TIMES).count_ones());
    let members = cursor.u64_if(format & FORMAT_GROUP != 0)?;
    let (times_before, times_after) = if members.is_some() { (times, 0) } else { (0, times) };
    cursor.bytes(8 * times_before)?;
    let mut readings = Vec::new();
    for position in 0..members.unwrap_or(1) {
        let delta = cursor.u64()?;
        cursor.bytes(8 * times_after)?;
        let id = cursor.u64_if(format & FORMAT_ID != 0)?;
        cursor.u64_if(format & FORMAT_LOST != 0)?;
        // Without ids, a group's members are taken to follow their leader.
        let member = id.and_then(|id| parser.event_of(id)).unwrap_or(event + position as u32);
        if (member as usize) < parser.layouts.len() {
            readings.push(Reading { event: member, delta });
        }
    }
    Ok(readings)
}

fn chains(cursor: &mut Cursor<'_>, sample: &mut Sample) -> Result<Option<u64>, Malformed> {
    let count = cursor.u64()?;
    let mut entries = cursor.words(count)?;
    let mut in_kernel = sample.mode() == Mode::Kernel;
    while let Some(entry) = entries.next() {
        match entry {
            // A chain of stale frame pointers can hold anything, even what looks like a marker.
            CONTEXT_USER => sample.user_chain = entries.by_ref().collect(),
            CONTEXT_USER_DEFERRED => return Ok(Some(entries.next().unwrap_or(0))),
            FIRST_CONTEXT.. => in_kernel = entry == CONTEXT_KERNEL,
            _ if in_kernel => {
                sample.kernel_chain.reserve(entries.len() + 1);
                sample.kernel_chain.push(entry);
            }
            _ => {}
        }
    }
    Ok(None)
}

pub(super) fn branches(layout: &Layout, cursor: &mut Cursor<'_>) -> Result<Vec<Branch>, Malformed> {
    let count = cursor.u64()?;
    cursor.u64_if(layout.branch_sample_type & BRANCH_HW_INDEX != 0)?;
    let branches = (0..count)
        .map(|_| Ok(Branch { from: cursor.u64()?, to: cursor.u64()?, flags: cursor.u64()? }))
        .collect::<Result<_, _>>()?;
    if layout.branch_sample_type & BRANCH_COUNTERS != 0 {
        cursor.words(count).map(drop)?;
    }
    Ok(branches)
}

fn registers(
    layout: &Layout,
    cursor: &mut Cursor<'_>,
    sample: &mut Sample,
) -> Result<(), Malformed> {
    let abi = cursor.u64()?;
    if abi != ABI_NONE {
        sample.is_32_bit = abi == ABI_32;
        sample.register_mask = layout.register_mask;
        sample.registers = cursor.words(layout.register_mask.count_ones().into())?.collect();
    }
    Ok(())
}

/// The record has room for the size that was asked for, and then says how much of it is memory.
fn stack(layout: &Layout, cursor: &mut Cursor<'_>, sample: &mut Sample) -> Result<(), Malformed> {
    let room = cursor.u64()?;
    if room == 0 {
        return Ok(());
    }
    let bytes = cursor.bytes(room)?;
    let filled = cursor.u64()?.min(room);
    sample.stack_full = filled == room;
    if let Some(address) = sample.register(layout.stack_pointer).filter(|_| filled > 0) {
        let bytes = Bytes::copy_from_slice(&bytes[..filled as usize]);
        sample.stack = vec![Region { address, bytes }];
    }
    Ok(())
}
