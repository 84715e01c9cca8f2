//! Finds what a stripped Ruby does not export, by the code of the functions that it does.
//! Distributions strip their builds, and from 3.3 on Ruby exports none of these.

use std::ops::Range;

use perfpipe_binary::{Image, LinkAddress, Outline};

/// What `ruby_global_symbols` starts with in the file: the number of the ids that are built in.
const BUILT_IN_IDS: Range<u32> = 128..1024;

fn outline(image: &Image, function: &str) -> Option<Outline> {
    image.outline(image.defined_symbol(function)?.start)
}

/// `ruby_current_vm_ptr` is the only variable of `ruby_vm_at_exit`, and starts as zero. On aarch64,
/// an address near it can come first.
pub(super) fn machine(image: &Image) -> Option<LinkAddress> {
    let data = outline(image, "ruby_vm_at_exit")?.data;
    data.into_iter().rfind(|&address| image.file_offset(address).is_none())
}

/// `rb_vm_exec` is the largest of the functions that both of these call.
pub(super) fn eval_loop(image: &Image) -> Option<Vec<u64>> {
    let (one, other) = (outline(image, "rb_iseq_eval")?, outline(image, "rb_iseq_eval_main")?);
    let shared = one.callees.into_iter().filter(|callee| other.callees.contains(callee));
    let all = shared.filter_map(|callee| Some(image.outline(callee)?.bounds));
    all.max_by_key(|it| it.end.0 - it.start.0).map(|it| vec![it.start.0, it.end.0])
}

/// `rb_id2str`, or a function that it calls, uses the first member of `ruby_global_symbols`, and
/// then the one 16 bytes further.
pub(super) fn symbols(image: &Image) -> Option<LinkAddress> {
    let entry = outline(image, "rb_id2str")?;
    let callees = entry.callees.iter().filter_map(|&callee| image.outline(callee));
    let is_count = |address| {
        let bytes = image.bytes_at(address).first_chunk();
        bytes.is_some_and(|&bytes| BUILT_IN_IDS.contains(&u32::from_le_bytes(bytes)))
    };
    std::iter::once(entry.data).chain(callees.map(|it| it.data)).find_map(|data| {
        let has_table = |it: LinkAddress| data.contains(&LinkAddress(it.0.wrapping_add(16)));
        data.iter().copied().find(|&address| is_count(address) && has_table(address))
    })
}
