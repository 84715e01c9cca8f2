//! Tells whether generated aarch64 code has its frame linked, by following its instructions.

const MOST_INSTRUCTIONS: usize = 64;
const FP: u32 = 29;
const LR: u32 = 30;

/// Whether the function of a thread stopped at `pc` has yet to link its frame, has unlinked it, or
/// has none. Its return address is then in the link register, and the frame pointer is its caller's.
pub(crate) fn is_unlinked(mut pc: u64, fetch: impl Fn(u64) -> Option<u32>) -> bool {
    for _ in 0..MOST_INSTRUCTIONS {
        let Some(instruction) = fetch(pc) else { return false };
        let is = |mask: u32, bits: u32| instruction & mask == bits;
        let register = |shift: u32| instruction >> shift & 31;
        let is_record = |register| register == FP || register == LR;
        // RET and its forms that authenticate, or ADD x29, sp, #n.
        if matches!(instruction, 0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff)
            || is(0xffc0_03ff, 0x9100_03fd)
        {
            return true;
        }
        let is_pair = is(0x3e00_0000, 0x2800_0000);
        let is_store = is(0x0a40_0000, 0x0800_0000) && !is(0x3b00_0000, 0x1800_0000);
        if is(0xfc00_0000, 0x1400_0000) {
            // B, whose distance in words is its low 26 bits.
            pc = pc.wrapping_add_signed(((instruction << 6) as i32 >> 4).into());
            continue;
        }
        // BL, a jump or call through a register, a trap, or no instruction at all.
        let leaves = is(0xfc00_0000, 0x9400_0000)
            || is(0xfe00_0000, 0xd600_0000)
            || is(0xff00_0000, 0xd400_0000)
            || instruction >> 16 == 0;
        // Most instructions have their target in the lowest bits, and a false alarm does no harm.
        let is_branch_or_hint = is(0x1c00_0000, 0x1400_0000);
        let writes_record = !is_store
            && !is_branch_or_hint
            && (is_record(register(0)) || is_pair && is_record(register(10)));
        if leaves || writes_record {
            return false;
        }
        pc = pc.wrapping_add(4);
    }
    false
}
