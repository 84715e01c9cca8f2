//! Describes a sample's memory access: its kind, its instruction and its variable.

use std::io;
use std::sync::Arc;

use perfpipe_binary::LinkAddress;
use perfpipe_formats::named::{Access, DataAccess};
use perfpipe_formats::{Event, EventKind};

use super::frames::{Frames, define_module};
use super::stream::Stream;
use crate::address::{RunAddress, UnwoundFrame};
use crate::module::Module;
use crate::space::AddressSpace;
use crate::unwind::TrackedSample;

/// The bits of the kernel's `perf_mem_data_src` that say what the operation was.
const SOURCE_LOAD: u64 = 0x02;
const SOURCE_STORE: u64 = 0x04;
/// The bits of [`Event::breakpoint_access`].
const WATCHES_WRITES: u32 = 2;

/// `leaf` is the sample's innermost user frame.
pub(super) fn describe(
    stream: &mut Stream<'_, '_>,
    frames: &mut Frames,
    tracked: &TrackedSample,
    leaf: Option<&UnwoundFrame>,
) -> io::Result<Option<DataAccess>> {
    let (sample, space) = (&tracked.sample, &*tracked.space);
    if sample.data_address == 0 && sample.data_source == 0 && tracked.estimate.is_none() {
        return Ok(None);
    }
    let (access, size) =
        reported(&stream.header().events[sample.event as usize], sample.data_source);
    let mut data = DataAccess {
        address: sample.data_address,
        source: sample.data_source,
        latency: sample.latency,
        access: access.into(),
        size,
        ..DataAccess::default()
    };
    if let (Some(estimate), Some(leaf)) = (&tracked.estimate, leaf) {
        let behind = leaf.instruction.address.wrapping_sub(estimate.instruction.0);
        let instruction = RunAddress(leaf.address.0.wrapping_sub(behind));
        data.instruction = frames.instruction(stream, instruction, space, sample.time_ns)?;
        data.access = estimate.access.into();
        if data.address == 0 {
            (data.address, data.size, data.estimated) = (estimate.address, estimate.size, true);
        }
    } else if sample.exact_ip && leaf.is_some_and(|leaf| leaf.address.0 != sample.ip) {
        // The stack is that of the interrupt, which came in another function.
        let instruction = RunAddress(sample.ip);
        data.instruction = frames.instruction(stream, instruction, space, sample.time_ns)?;
    }
    if let Some((module, name, offset)) = variable_at(data.address, space) {
        data.variable = stream.writer.string(&name)?;
        data.variable_offset = offset;
        data.module = define_module(stream, module)?;
    }
    Ok(Some(data))
}

/// The static variable at `address`: its module, its name, and how far into it the address lies.
pub(super) fn variable_at(
    address: u64,
    space: &AddressSpace,
) -> Option<(&Arc<Module>, String, u64)> {
    // A file's data follows its code, at the same displacement from where it was linked.
    let area = space.at_or_below(RunAddress(address))?;
    let module = area.module()?;
    let binary = module.binary()?;
    let link = LinkAddress(address.wrapping_sub(area.displacement(binary.image())?));
    let symbol = binary.variable(link)?;
    Some((module, symbol.name.to_string(), link.0.saturating_sub(symbol.start.0)))
}

/// The kind and size of the access, as far as the hardware or the event tells.
fn reported(event: &Event, source: u64) -> (Access, u32) {
    if event.kind() == EventKind::Breakpoint {
        let only_writes = event.breakpoint_access == WATCHES_WRITES;
        return (if only_writes { Access::Write } else { Access::Unknown }, event.breakpoint_bytes);
    }
    let access = match (source & SOURCE_LOAD != 0, source & SOURCE_STORE != 0) {
        (true, true) => Access::ReadWrite,
        (true, false) => Access::Read,
        (false, true) => Access::Write,
        (false, false) => Access::Unknown,
    };
    (access, 0)
}
