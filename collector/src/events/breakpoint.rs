//! Hardware breakpoints: `mem:ADDRESS[/LENGTH][:ACCESS]`.

use perf_event_open_sys::bindings::{
    self as abi, HW_BREAKPOINT_R, HW_BREAKPOINT_W, HW_BREAKPOINT_X,
};
use perfpipe_formats::{Event, EventKind};

use super::error::{Result, refuse};
use super::syntax::number;
use super::{Counter, ResolvedEvent};

/// `text` is what follows `mem:`.
pub(super) fn resolve(text: &str) -> Result<ResolvedEvent> {
    let (range, access) = text.split_once(':').unwrap_or((text, "rw"));
    let access = access_bits(access)?;
    let (address, length) = range.split_once('/').map_or((range, None), |(a, l)| (a, Some(l)));
    let Some(address) = number(address) else {
        refuse!("a breakpoint is mem:ADDRESS[/LENGTH][:ACCESS], as in mem:0x404040/8:w");
    };
    let length = match length.map(number) {
        // x86 takes no other length for an instruction.
        None if access == HW_BREAKPOINT_X && cfg!(target_arch = "x86_64") => 8,
        None => 4,
        Some(Some(length @ 1..=8)) => length,
        Some(_) => refuse!("a breakpoint watches 1 to 8 bytes"),
    };
    let mut counter = Counter::new(abi::PERF_TYPE_BREAKPOINT, 0);
    counter.attr.bp_type = access;
    counter.attr.bp_addr = address;
    counter.attr.bp_len = length;
    counter.attr.sample_type = abi::PERF_SAMPLE_ADDR.into();
    let mut event = ResolvedEvent::new("", EventKind::Breakpoint, Event::EVENTS, vec![counter]);
    event.description.breakpoint_access = access;
    event.description.breakpoint_bytes = length as u32;
    Ok(event)
}

fn access_bits(letters: &str) -> Result<u32> {
    Ok(match letters {
        "r" => HW_BREAKPOINT_R,
        "w" => HW_BREAKPOINT_W,
        "rw" | "wr" => HW_BREAKPOINT_R | HW_BREAKPOINT_W,
        "x" => HW_BREAKPOINT_X,
        _ => refuse!("a breakpoint's access is r, w, rw or x"),
    })
}
