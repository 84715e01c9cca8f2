//! Finds the tracepoints' formats in perf's copy of parts of tracefs.

use super::fields::Fields;
use crate::tracepoint::Format;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Calls `found` with each format and its subsystem, up to any damage.
pub(super) fn for_each_format(data: &[u8], mut found: impl FnMut(&str, Format)) -> Option<()> {
    let mut fields = Fields(data.strip_prefix(MAGIC)?);
    let _version = fields.terminated()?;
    let _byte_order_and_sizes = fields.bytes(6)?;
    for _header_page_and_header_event in 0..2 {
        fields.terminated()?;
        fields.block()?;
    }
    formats_of("ftrace", &mut fields, &mut found)?;
    for _ in 0..fields.u32()? {
        formats_of(&fields.terminated()?, &mut fields, &mut found)?;
    }
    Some(())
}

fn formats_of(
    subsystem: &str,
    fields: &mut Fields<'_>,
    found: &mut impl FnMut(&str, Format),
) -> Option<()> {
    for _ in 0..fields.u32()? {
        if let Ok(format) = Format::parse(&String::from_utf8_lossy(fields.block()?)) {
            found(subsystem, format);
        }
    }
    Some(())
}
