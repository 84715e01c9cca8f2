//! Recognises the few pieces of code whose shape the kernel or the ABI fixes.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};
use perfpipe_binary::{Binary, Image, LinkAddress};
use perfpipe_formats::Arch;

use super::registers::Abi;
use super::rule::{Cfa, Recover, Table};
use super::trace::decode;

/// The C libraries' functions that call `main` and a thread's function.
pub(super) const THREAD_STARTERS: &[&str] =
    &["__libc_start_call_main", "__libc_start_main", "libc_start_main_stage2", "start_thread"];

/// `makecontext` plants the start of one of these as a coroutine's return address.
const COROUTINE_EXITS: &[&str] = &["__start_context", "__startcontext"];

/// `jmp *(%r15)`, by which PHP goes on to the next opcode.
pub(super) const PHP_DISPATCH: &[u8] = b"\x41\xff\x27";

/// The code to which a signal handler returns, and the registers that the kernel has saved above
/// its stack pointer.
struct SignalReturn {
    arch: Arch,
    code: &'static [u8],
    first_slot: i32,
    /// DWARF numbers, `PC`, or `OTHER` for a slot of no interest.
    slots: &'static [u8],
}

const PC: u8 = 254;
const OTHER: u8 = 255;
const X86_64_SLOTS: &[u8] = &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC];
const X86_SLOTS: &[u8] = &[7, 6, 5, 4, 3, 2, 1, 0, OTHER, OTHER, PC];
const AARCH64_SLOTS: &[u8] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, PC,
];

#[rustfmt::skip]
const SIGNAL_RETURNS: &[SignalReturn] = &[
    // mov $15, %rax; syscall
    SignalReturn { arch: Arch::X86_64, code: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", first_slot: 40, slots: X86_64_SLOTS },
    SignalReturn { arch: Arch::X86_64, code: b"\xb8\x0f\0\0\0\x0f\x05", first_slot: 40, slots: X86_64_SLOTS },
    // mov $173, %eax; int $0x80
    SignalReturn { arch: Arch::X86, code: b"\xb8\xad\0\0\0\xcd\x80", first_slot: 176, slots: X86_SLOTS },
    // pop %eax; mov $119, %eax; int $0x80
    SignalReturn { arch: Arch::X86, code: b"\x58\xb8\x77\0\0\0\xcd\x80", first_slot: 20, slots: X86_SLOTS },
    // mov x8, #139; svc #0
    SignalReturn { arch: Arch::Aarch64, code: b"\x68\x11\x80\xd2\x01\0\0\xd4", first_slot: 312, slots: AARCH64_SLOTS },
];

/// The table of a signal's frame, if `pc` is where handlers return to. musl, Go and Arm's vDSO
/// give that code no table.
pub(super) fn signal_return(image: &Image, abi: &Abi, pc: LinkAddress) -> Option<Table> {
    let code = image.bytes_at(pc);
    let known =
        SIGNAL_RETURNS.iter().find(|it| it.arch == abi.arch && code.starts_with(it.code))?;
    let offsets = (known.first_slot..).step_by(abi.word.into());
    let mut saved: Vec<_> =
        known.slots.iter().copied().zip(offsets.map(Recover::AtCfaPlus)).collect();
    let (_, return_address) = saved.pop()?;
    saved.retain(|&(register, _)| register != OTHER);
    let table = Table::new(abi, Cfa::RegisterPlus(abi.sp, 0), return_address, saved);
    Some(Table { interrupts: true, keeps_frame_pointer: false, ..table })
}

/// Whether `pc` is an address that a coroutine library gives a first function to return to.
pub(super) fn is_coroutine_exit(binary: &Binary, pc: LinkAddress) -> bool {
    // Boost.Context on x86-64, which others copy and strip: push %rbp; jmp *%rbx; xor %rdi, %rdi.
    let around = binary.image().bytes_at(LinkAddress(pc.0.wrapping_sub(3)));
    around.starts_with(b"\x55\xff\xe3\x48\x31\xff")
        || is_named(binary, pc, &["make_fcontext"])
        || binary.frame_entry(pc).is_some_and(|entry| entry.start() == pc)
            && is_named(binary, pc, COROUTINE_EXITS)
}

/// The first place at which PHP's interpreter goes on to an opcode, if it is in `binary`.
pub(crate) fn php_dispatch(binary: &Binary) -> Option<LinkAddress> {
    const PROLOGUE_BYTES: usize = 1024;
    // This spares other files the search for their debug info.
    memchr::memmem::find(binary.image().section(".dynstr")?.bytes, b"zend_execute_ex\0")?;
    let start = binary.symbol_address("execute_ex")?;
    let code = binary.image().bytes_at(start);
    let offset = memchr::memmem::find(&code[..code.len().min(PROLOGUE_BYTES)], PHP_DISPATCH)?;
    Some(LinkAddress(start.0 + offset as u64))
}

/// Whether `code` soon takes its own return address off the stack to link a frame
/// above it, as the prologue does that all of V8's baseline functions call.
pub(super) fn links_callers_frame(abi: &Abi, code: &[u8]) -> bool {
    const MOST_INSTRUCTIONS: usize = 24;
    const LINK: &[u8] = b"\x55\x48\x89\xe5"; // push %rbp; mov %rsp, %rbp
    let code = |offset| code.get(offset as usize..).unwrap_or_default();
    let at = |offset| Some(decode(abi, code(offset), offset));
    let goes_on = |it: &Instruction| {
        matches!(it.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    };
    let run = std::iter::successors(at(0), |it| at(it.next_ip())).take_while(goes_on);
    abi.arch == Arch::X86_64
        && run.take(MOST_INSTRUCTIONS).any(|it| {
            let pops = it.code() == Code::Pop_r64 && it.op0_register() != Register::RBP;
            pops && code(it.next_ip()).starts_with(LINK)
        })
}

/// Where the builtin at `pc` probably starts, if `image` is a stripped V8. Each starts at a multiple
/// of 64, after breakpoints that fill the room since the last.
pub(super) fn builtin_start(image: &Image, pc: LinkAddress) -> Option<LinkAddress> {
    const ALIGNMENT: u64 = 64;
    const LARGEST_BYTES: u64 = 64 << 10;
    memchr::memmem::find(image.section(".dynstr")?.bytes, b"\0_ZN2v8")?;
    let places = (pc.0.saturating_sub(LARGEST_BYTES) / ALIGNMENT..=pc.0 / ALIGNMENT).rev();
    places
        .map(|it| LinkAddress(it * ALIGNMENT))
        .find(|start| image.bytes_at(LinkAddress(start.0.wrapping_sub(2))).starts_with(b"\xcc\xcc"))
}

/// The frame in which YJIT runs all the Ruby calls of one entry: it pushes r13, r12 and rbx.
pub(crate) fn yjit_frame(abi: &Abi) -> Table {
    let saved = [(13, -16), (12, -24), (3, -32)].map(|(it, at)| (it, Recover::AtCfaPlus(at)));
    Table::new(abi, Cfa::RegisterPlus(abi.sp, 32), Recover::AtCfaPlus(-8), saved.into())
}

/// V8's generated functions start at a multiple of this.
pub(crate) const V8_ALIGNMENT: u64 = 32;

/// The offset of the call to that prologue, if `code` starts a baseline function. Before the call it
/// only sets registers: the size of its frame, and its bytecodes in r12.
pub(crate) fn prologue_call(abi: &Abi, code: &[u8]) -> Option<u64> {
    if abi.arch != Arch::X86_64 {
        return None;
    }
    let (mut offset, mut has_size, mut has_bytecodes) = (0, false, false);
    loop {
        let at = decode(abi, code.get(offset..)?, 0);
        match at.mnemonic() {
            Mnemonic::Call if has_size && has_bytecodes => return Some(offset as u64),
            Mnemonic::Mov | Mnemonic::Xor if at.op0_kind() == OpKind::Register => {
                has_size |= offset == 0 && at.op0_register().size() == 4;
                has_bytecodes |=
                    at.code() == Code::Mov_r64_imm64 && at.op0_register() == Register::R12;
            }
            _ => return None,
        }
        offset += at.len();
    }
}

/// Whether `table` is of a function that calls `__builtin_eh_return`. Only those save the two
/// registers in which an exception is passed.
pub(super) fn passes_exceptions(table: &Table, abi: &Abi) -> bool {
    let second = if abi.arch == Arch::X86 { 2 } else { 1 };
    !table.interrupts && table.of(0).is_some() && table.of(second).is_some()
}

/// Whether a call instruction can end where `before` gives the bytes that precede, by their number.
pub(crate) fn follows_call<'a>(abi: &Abi, before: impl Fn(usize) -> Option<&'a [u8]>) -> bool {
    if abi.has_link_register() {
        return before(4).and_then(<[u8]>::first_chunk).is_some_and(|&bytes| {
            let instruction = u32::from_le_bytes(bytes);
            // BL, then BLR and its forms that authenticate.
            instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000
        });
    }
    before(5).is_some_and(|bytes| bytes[0] == 0xe8)
        || (2..=7).filter_map(&before).filter(|bytes| bytes[0] == 0xff).any(|bytes| {
            let instruction = decode(abi, bytes, 0);
            instruction.len() == bytes.len()
                && instruction.flow_control() == FlowControl::IndirectCall
        })
}

/// The function that a direct x86 call, which ends at `pc`, calls.
pub(crate) fn callee(image: &Image, pc: LinkAddress) -> Option<LinkAddress> {
    let [0xe8, distance @ ..] =
        *image.bytes_at(LinkAddress(pc.0.wrapping_sub(5))).first_chunk::<5>()?
    else {
        return None;
    };
    let target = LinkAddress(pc.0.wrapping_add_signed(i32::from_le_bytes(distance).into()));
    (image.arch() != Some(Arch::Aarch64)).then_some(target)
}

/// Whether the code at `entry` begins as only a program's start-up code does: by clearing the frame
/// pointer, or by passing on the stack pointer, where the kernel has put the arguments.
pub(super) fn is_start_up(image: &Image, abi: &Abi, entry: LinkAddress) -> bool {
    let openings: &[&[u8]] = match abi.arch {
        Arch::Aarch64 => &[b"\x1d\0\x80\xd2", b"\xe0\x03\0\x91"],
        _ => &[b"\x31\xed", b"\x48\x89\xe7", b"\x89\xe0"],
    };
    let code = image.bytes_at(entry);
    // A landing pad for branch protection may come first.
    let code = &code[..code.len().min(12)];
    openings.iter().any(|opening| memchr::memmem::find(code, opening).is_some())
}

/// If `address` is in a stub of the procedure linkage table, the stub's start and how many words
/// its callers have pushed after the return address.
pub(super) fn linkage_stub(image: &Image, address: LinkAddress) -> Option<(LinkAddress, i32)> {
    const STUB_BYTES: u64 = 16;
    [".plt", ".plt.sec", ".iplt"].into_iter().find_map(|name| {
        let section = image.section(name)?;
        let offset = address.0.checked_sub(section.address.0)?;
        // The first stub, which pushes too, is where the others go to have their symbol bound.
        let binds = offset < STUB_BYTES && matches!(section.bytes, [0xff, 0x35 | 0xb3, ..]);
        (offset < section.bytes.len() as u64)
            .then(|| (LinkAddress(address.0 - offset % STUB_BYTES), i32::from(binds)))
    })
}

pub(super) fn is_named(binary: &Binary, address: LinkAddress, names: &[&str]) -> bool {
    binary.symbol(address).is_some_and(|symbol| {
        names.contains(&symbol.name.strip_suffix(".abi0").unwrap_or(&symbol.name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_pop_before_a_prologue_links_the_callers_frame() {
        let abi = Abi::of(Arch::X86_64).unwrap();
        let before_prologue =
            |code: &[u8]| links_callers_frame(abi, &[code, b"\x55\x48\x89\xe5"].concat());
        // jne .+16; pop %r15
        assert!(before_prologue(b"\x75\x0e\x41\x5f"));
        // These only end in the byte of `pop %rcx`: push $0x59, and jmp .+91.
        assert!(!before_prologue(b"\x6a\x59") && !before_prologue(b"\xeb\x59"));
    }
}
