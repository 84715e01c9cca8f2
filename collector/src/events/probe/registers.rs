//! The registers of each architecture as the kernel's probes name them, and the calling
//! conventions.

use perfpipe_binary::Location;
use perfpipe_formats::Arch;

/// By DWARF number.
const X86_64: [&str; 17] = [
    "ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15", "ip",
];
const X86: [&str; 9] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "ip"];
const X86_64_ARGUMENTS: [u16; 6] = [5, 4, 1, 2, 8, 9];
const X86_64_SP: u16 = 7;
const X86_SP: u16 = 4;
const AARCH64_SP: u16 = 31;

pub(super) fn word_bytes(arch: Arch) -> u32 {
    if arch == Arch::X86 { 4 } else { 8 }
}

pub(super) fn name(arch: Arch, number: u16) -> Option<String> {
    match (arch, number) {
        (Arch::X86_64, _) => X86_64.get(usize::from(number)).map(|&name| name.to_owned()),
        (Arch::X86, _) => X86.get(usize::from(number)).map(|&name| name.to_owned()),
        (Arch::Aarch64, 0..=30) => Some(format!("x{number}")),
        (Arch::Aarch64, AARCH64_SP) => Some("sp".to_owned()),
        _ => None,
    }
}

/// The number and the width of the register that a user calls `text`: `di`, `%rdi`, `edi`, `w0`.
pub(super) fn parse(arch: Arch, text: &str) -> Option<(u16, u32)> {
    let text = text.strip_prefix('%').unwrap_or(text);
    let find =
        |wanted: &str| (0..=AARCH64_SP).find(|&n| name(arch, n).is_some_and(|n| n == wanted));
    let whole = find(text).map(|number| (number, word_bytes(arch)));
    whole.or_else(|| match (arch, text.split_at_checked(1)?) {
        (Arch::Aarch64, ("w", number)) => Some((find(&format!("x{number}"))?, 4)),
        (Arch::Aarch64, ("l", "r")) => Some((30, 8)),
        (Arch::X86_64, ("r", rest)) => Some((find(rest)?, 8)),
        (Arch::X86_64 | Arch::X86, ("e", rest)) => Some((find(rest)?, 4)),
        _ => None,
    })
}

/// Where the integer argument `index`, from 0, is at a function's first instruction.
pub(super) fn argument(arch: Arch, index: usize) -> Location {
    let slot = index as i64;
    match arch {
        Arch::X86_64 => match X86_64_ARGUMENTS.get(index) {
            Some(&register) => Location::Register(register),
            // The return address takes the first slot.
            None => Location::Memory { register: X86_64_SP, offset: 8 * (slot - 5) },
        },
        Arch::X86 => Location::Memory { register: X86_SP, offset: 4 * (slot + 1) },
        Arch::Aarch64 if index < 8 => Location::Register(index as u16),
        Arch::Aarch64 => Location::Memory { register: AARCH64_SP, offset: 8 * (slot - 8) },
        _ => Location::Unavailable,
    }
}
