//! An index of the direct calls in a file of x86 code, by the function that they call.

use perfpipe_binary::{Image, LinkAddress};

/// The most call sites of one function that are listed.
const MOST_CALLS: usize = 256;

/// Each call is two offsets into the code: the target and the return address.
pub(crate) struct DirectCalls {
    start: u64,
    calls: Vec<(u32, u32)>,
}

impl DirectCalls {
    /// Also takes bytes within other instructions for calls, but those seldom hit a function's start.
    pub(crate) fn of(image: &Image) -> Self {
        let (start, code) =
            image.section(".text").map_or((0, &[][..]), |it| (it.address.0, it.bytes));
        let call = |(bytes, end): (&[u8], u32)| {
            let [0xe8, distance @ ..] = <[u8; 5]>::try_from(bytes).ok()? else { return None };
            let target = end.checked_add_signed(i32::from_le_bytes(distance))?;
            ((target as usize) < code.len()).then_some((target, end))
        };
        let mut calls: Vec<_> = code.windows(5).zip(5..u32::MAX).filter_map(call).collect();
        calls.sort_unstable();
        Self { start, calls }
    }

    /// The return addresses of all calls of `function`, or none if there are too many.
    pub(crate) fn returns_from(&self, function: LinkAddress) -> impl Iterator<Item = LinkAddress> {
        let offset = function.0.wrapping_sub(self.start);
        let first = self.calls.partition_point(|&(target, _)| u64::from(target) < offset);
        let count = self.calls[first..].partition_point(|&(target, _)| u64::from(target) == offset);
        let calls = &self.calls[first..][..if count > MOST_CALLS { 0 } else { count }];
        calls.iter().map(|&(_, end)| LinkAddress(self.start.wrapping_add(end.into())))
    }
}
