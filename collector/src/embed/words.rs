//! The words of a sample that may be addresses of code.

use perfpipe_formats::raw::Sample;

/// Whatever an unwinder finds, it finds among these words.
pub(super) fn for_each_word(sample: &Sample, mut visit: impl FnMut(u64)) {
    visit(sample.ip);
    sample.registers.iter().chain(&sample.user_chain).for_each(|&word| visit(word));
    sample.branches.iter().flat_map(|branch| [branch.from, branch.to]).for_each(&mut visit);
    let width = if sample.is_32_bit { 4 } else { 8 };
    for region in &sample.stack {
        let unaligned = (region.address.wrapping_neg() % width) as usize;
        let bytes = region.bytes.get(unaligned..).unwrap_or_default();
        if sample.is_32_bit {
            bytes.as_chunks().0.iter().for_each(|word| visit(u32::from_le_bytes(*word).into()));
        } else {
            bytes.as_chunks().0.iter().for_each(|word| visit(u64::from_le_bytes(*word)));
        }
    }
}
