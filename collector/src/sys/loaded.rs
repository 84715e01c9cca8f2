//! Code that the kernel has placed in memory: the image of the vDSO, and the names of the rest.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use super::bpf::{LICENCE, MAP_CREATE, MAP_UPDATE_ELEM, PROG_LOAD, bpf, create};

const PROG_RUN: u32 = 10;
const MAP_FREEZE: u32 = 22;

const MAP_ARRAY: u32 = 2;
const MAP_READ_ONLY: u32 = 1 << 7;
const PROG_SYSCALL: u64 = 31;
const PROG_SLEEPABLE: u64 = 1 << 4;
const HELPER_SNPRINTF: u32 = 165;

/// Room for the longest symbol, its offset, its size and its module.
const TEXT_BYTES: usize = 640;

/// The image of the vDSO that the kernel gives to 64-bit processes.
pub(crate) fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: getauxval only reads the process's auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const u8;
    if start.is_null() || cfg!(not(target_pointer_width = "64")) {
        return None;
    }
    // SAFETY: the kernel maps an ELF image at this page-aligned address for the process's life.
    let header = unsafe { &*start.cast::<libc::Elf64_Ehdr>() };
    let table = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
    let length = header.e_shoff as usize + table;
    // SAFETY: the whole image is mapped, read-only, and its section table is part of it.
    Some(unsafe { std::slice::from_raw_parts(start, length) })
}

/// A BPF program, attached to nothing, that has the kernel describe one of its addresses.
pub(crate) struct Describer(OwnedFd);

/// The program's argument.
#[repr(C)]
struct Question {
    address: u64,
    answer: [u8; TEXT_BYTES],
}

impl Describer {
    /// Needs `CAP_BPF`, `CAP_PERFMON` and Linux 5.19.
    pub(crate) fn new() -> io::Result<Self> {
        let format = constant(*b"%pS\0")?;
        let instruction = |opcode: u64, to: u64, from: u64, number: u32| {
            opcode | to << 8 | from << 12 | u64::from(number) << 32
        };
        let (copy, add, set, load_wide, call, exit, map_value) =
            (0xbf, 0x07, 0xb7, 0x18, 0x85, 0x95, 2);
        // snprintf(question.answer, TEXT_BYTES, format, &question.address, 8)
        let code = [
            instruction(copy, 4, 1, 0),
            instruction(add, 1, 0, 8),
            instruction(set, 2, 0, TEXT_BYTES as u32),
            instruction(load_wide, 3, map_value, format.as_raw_fd() as u32),
            0,
            instruction(set, 5, 0, 8),
            instruction(call, 0, 0, HELPER_SNPRINTF),
            instruction(exit, 0, 0, 0),
        ];
        let kind_and_length = PROG_SYSCALL | (code.len() as u64) << 32;
        let (code, licence, no_log) = (code.as_ptr() as u64, LICENCE.as_ptr() as u64, 0);
        let mut attr = [kind_and_length, code, licence, no_log, no_log, PROG_SLEEPABLE << 32];
        // SAFETY: the kernel reads the instructions for their length, and the licence to its end.
        unsafe { create(PROG_LOAD, &mut attr) }.map(Self)
    }

    /// Text such as `name+0x1c/0x90 [module]`, or a bare number where there is no symbol.
    pub(crate) fn describe(&self, address: u64) -> Option<String> {
        let mut question = Question { address, answer: [0; TEXT_BYTES] };
        let (size, place) = (size_of::<Question>() as u64, &raw mut question as u64);
        let mut attr = [self.0.as_raw_fd() as u64, 0, 0, 0, 0, size, place];
        // SAFETY: the kernel reads and writes `question`, whose size it is given.
        unsafe { bpf(PROG_RUN, &mut attr) }.ok()?;
        Some(CStr::from_bytes_until_nul(&question.answer).ok()?.to_string_lossy().into_owned())
    }
}

/// A map that holds `value` for good. The kernel takes a format from nowhere else.
fn constant(value: [u8; 4]) -> io::Result<OwnedFd> {
    // SAFETY: the request holds only numbers: the kind, the two sizes, the entries and the flags.
    let map = unsafe { create(MAP_CREATE, &mut [MAP_ARRAY, 4, 4, 1, MAP_READ_ONLY]) }?;
    let key = 0u32;
    let mut update = [map.as_raw_fd() as u64, &raw const key as u64, &raw const value as u64];
    // SAFETY: the map's keys and values have four bytes, as `key` and `value` do.
    unsafe { bpf(MAP_UPDATE_ELEM, &mut update) }?;
    // SAFETY: the request holds only the descriptor.
    unsafe { bpf(MAP_FREEZE, &mut [map.as_raw_fd()]) }?;
    Ok(map)
}
