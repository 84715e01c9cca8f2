//! Code that the kernel has placed in memory and that no file holds: the vDSO and BPF programs.

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

use object::NativeEndian;
use object::elf::FileHeader64;

use super::bpf::{bpf, create};

const PROG_GET_NEXT_ID: u32 = 11;
const PROG_GET_FD_BY_ID: u32 = 13;
const OBJ_GET_INFO_BY_FD: u32 = 15;

/// The kernel's limit on the functions of one program.
const FUNCTIONS: usize = 256;

/// The image of the vDSO that the kernel gives to 64-bit processes.
pub(crate) fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: getauxval only reads the process's auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const u8;
    if start.is_null() || cfg!(not(target_pointer_width = "64")) {
        return None;
    }
    // SAFETY: the kernel maps an ELF image at this page-aligned address for the process's life.
    let header = unsafe { &*start.cast::<FileHeader64<NativeEndian>>() };
    let table = usize::from(header.e_shnum.get(NativeEndian))
        * usize::from(header.e_shentsize.get(NativeEndian));
    let length = header.e_shoff.get(NativeEndian) as usize + table;
    // SAFETY: the whole image is mapped, read-only, and its section table is part of it.
    Some(unsafe { std::slice::from_raw_parts(start, length) })
}

/// `bpf_prog_info`, up to the last field that is used here.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    unused: [u64; 13],
    address_count: u32,
    length_count: u32,
    addresses: u64,
    lengths: u64,
}

/// Where the machine code of each BPF function lies. It is empty without `CAP_SYS_ADMIN`.
pub(crate) fn bpf_functions() -> Vec<Range<u64>> {
    let mut functions = Vec::new();
    let mut ids = [0u32; 3];
    // SAFETY: the command takes an id, and writes the next one after it.
    while unsafe { bpf(PROG_GET_NEXT_ID, &mut ids) }.is_ok() {
        ids = [ids[1], 0, 0];
        // SAFETY: the command only reads the id, and gives a new descriptor.
        if let Ok(program) = unsafe { create(PROG_GET_FD_BY_ID, &mut ids) } {
            add_functions(&program, &mut functions);
        }
    }
    functions
}

fn add_functions(program: &OwnedFd, functions: &mut Vec<Range<u64>>) {
    let (mut addresses, mut lengths) = ([0u64; FUNCTIONS], [0u32; FUNCTIONS]);
    let mut info = ProgramInfo {
        address_count: FUNCTIONS as u32,
        length_count: FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr() as u64,
        lengths: lengths.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let descriptor_and_size = program.as_raw_fd() as u64 | (size_of::<ProgramInfo>() as u64) << 32;
    let mut request = [descriptor_and_size, &raw mut info as u64];
    // SAFETY: `info` and its two arrays outlive the call, and the request gives their true sizes.
    if unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }.is_ok() {
        let filled = addresses.into_iter().zip(lengths).filter(|&(address, _)| address != 0);
        functions.extend(filled.map(|(address, length)| address..address + u64::from(length)));
    }
}
