//! Decides what a mapping means for an address space, when a file's code may have been moved.
//!
//! A program that wants huge pages copies its code to other memory, and maps that in the file's
//! place. The kernel reports no unmapping, so the same records come from a library that is unloaded
//! and followed by a JIT compiler's memory. A program is never unloaded; a library must prove itself.

use std::sync::Arc;

use perfpipe_formats::raw::{CodePage, Mapping};

use crate::address::RunAddress;
use crate::space::{AddressSpace, Area, Backing, Origin};

pub(super) enum Change {
    None,
    Unmap,
    Map(Area),
}

/// What `mapping` does to `space`. Its `backing` is `None` if it holds no code.
pub(super) fn change(space: &AddressSpace, mapping: &Mapping, backing: Option<Backing>) -> Change {
    let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.length));
    let area = |offset, backing, origin| Change::Map(Area { start, end, offset, backing, origin });
    let below = space.at_or_below(RunAddress(start));
    let around = below.filter(|area| end <= area.end);
    let is_program =
        |area: &&Area| area.module().map(|it| &it.path[..]) == space.program.as_deref();
    match (backing, around.map(|area| (area, area.module()))) {
        _ if start == end => Change::None,
        (Some(file @ Backing::File(_)), _) => area(mapping.offset, file, Origin::Unknown),
        // JIT compilers switch their pages between writable and executable all the time.
        (_, Some((_, None))) => Change::None,
        // Moved code is writable at first.
        (None, Some(_)) if mapping.is_anonymous() => Change::None,
        (None, _) if space.overlaps(start, end) => Change::Unmap,
        (None, _) => Change::None,
        (Some(Backing::Generated), Some((old, _))) if is_program(&old) => Change::None,
        (Some(Backing::Generated), Some((old, Some(module)))) => {
            let offset = old.file_offset(RunAddress(start)).0;
            area(offset, Backing::Generated, Origin::Replaces(Arc::clone(module)))
        }
        (Some(Backing::Generated), None) => {
            // Of a process that was running already, perf reports only what is left of the file's.
            match below.filter(|it| it.end == start && it.module().is_some()).filter(is_program) {
                Some(rest) => {
                    let offset = rest.file_offset(RunAddress(start)).0;
                    area(offset, rest.backing.clone(), Origin::Unknown)
                }
                None => area(mapping.offset, Backing::Generated, origin(mapping)),
            }
        }
    }
}

fn origin(mapping: &Mapping) -> Origin {
    if !mapping.generated || mapping.path.starts_with(b"/memfd:") {
        return Origin::Unknown;
    }
    let path = mapping.path.strip_suffix(b" (deleted)").unwrap_or(&mapping.path);
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    Origin::File(String::from_utf8_lossy(name).into())
}

/// The area of `page` as one of the library that it has replaced, if the page is that library's.
pub(super) fn moved_library(space: &AddressSpace, page: &CodePage) -> Option<Area> {
    let area = space.area(RunAddress(page.address))?;
    let Origin::Replaces(module) = &area.origin else { return None };
    let offset = area.file_offset(RunAddress(page.address)).0;
    let in_file = module.binary()?.image().bytes().get(offset as usize..)?;
    let is_padding = page.bytes.iter().all(|&byte| byte == page.bytes[0]);
    let (backing, origin) = (Backing::File(Arc::clone(module)), Origin::Unknown);
    (in_file.starts_with(&page.bytes) && !is_padding).then_some(Area { backing, origin, ..*area })
}
