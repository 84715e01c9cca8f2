//! The `bpf` system call, and the request that puts a program on an event.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub(super) const MAP_CREATE: u32 = 0;
const MAP_LOOKUP_ELEM: u32 = 1;
pub(super) const MAP_UPDATE_ELEM: u32 = 2;
pub(super) const PROG_LOAD: u32 = 5;
const BTF_LOAD: u32 = 18;

const MAP_TYPE_ARRAY: u32 = 2;
const MAP_TYPE_PERF_EVENT_ARRAY: u32 = 4;

/// The kernel lends the helpers that read memory only to a program whose licence is compatible
/// with the GPL. This is its spelling of MIT.
pub(super) const LICENCE: &CStr = c"Dual MIT/GPL";
const NAME: [u8; 16] = *b"perfpipe_stack\0\0";

/// Runs one command. `attr` is that command's member of `union bpf_attr`, with no padding.
///
/// # Safety
/// Each address in `attr` must be valid for what the command does with it.
pub(super) unsafe fn bpf<T>(command: u32, attr: &mut T) -> io::Result<i32> {
    // SAFETY: `attr` is writable for the size given, and the caller vouches for what it points to.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attr as *mut T, size_of::<T>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// Runs a command that makes an object.
///
/// # Safety
/// As for [`bpf`], and the command must return a file descriptor.
pub(super) unsafe fn create<T>(command: u32, attr: &mut T) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promises; the descriptor is new, so nothing else owns it.
    unsafe { bpf(command, attr).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

fn create_map(kind: u32, value_bytes: u32, entries: u32) -> io::Result<OwnedFd> {
    const KEY_BYTES: u32 = 4;
    // SAFETY: these four fields hold no address.
    unsafe { create(MAP_CREATE, &mut [kind, KEY_BYTES, value_bytes, entries]) }
}

/// An array of values that start as zeros.
pub(crate) struct Array {
    fd: OwnedFd,
    value_bytes: u32,
}

impl Array {
    pub(crate) fn new(value_bytes: u32, entries: u32) -> io::Result<Self> {
        Ok(Self { fd: create_map(MAP_TYPE_ARRAY, value_bytes, entries)?, value_bytes })
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub(crate) fn get(&self, index: u32) -> io::Result<Vec<u8>> {
        let mut value = vec![0; self.value_bytes as usize];
        let mut attr =
            [self.fd.as_raw_fd() as u64, &raw const index as u64, value.as_mut_ptr() as u64];
        // SAFETY: this map's keys have four bytes, and `value` has the size of its values.
        unsafe { bpf(MAP_LOOKUP_ELEM, &mut attr) }.map(|_| value)
    }
}

/// An array of the events through which a program writes, by CPU. It empties when it is dropped.
pub(crate) struct EventArray(OwnedFd);

impl EventArray {
    pub(crate) fn new(cpus: u32) -> io::Result<Self> {
        create_map(MAP_TYPE_PERF_EVENT_ARRAY, 4, cpus).map(Self)
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub(crate) fn set(&self, cpu: u32, event: BorrowedFd<'_>) -> io::Result<()> {
        let event = event.as_raw_fd();
        let mut attr = [self.0.as_raw_fd() as u64, &raw const cpu as u64, &raw const event as u64];
        // SAFETY: this map's keys and values have four bytes, as `cpu` and `event` do.
        unsafe { bpf(MAP_UPDATE_ELEM, &mut attr) }.map(drop)
    }
}

/// Hands the kernel the types of a program's functions.
pub(crate) fn load_types(btf: &[u8]) -> io::Result<OwnedFd> {
    let no_log = 0;
    // SAFETY: the kernel reads `btf` for its length.
    unsafe { create(BTF_LOAD, &mut [btf.as_ptr() as u64, no_log, btf.len() as u64]) }
}

/// What a program is run by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProgramKind {
    Probe = 2,
    PerfEvent = 7,
}

/// A program that is ready to load.
pub(crate) struct Program<'a> {
    pub(crate) kind: ProgramKind,
    pub(crate) instructions: &'a [u64],
    pub(crate) types: BorrowedFd<'a>,
    /// The first instruction and the type of each function.
    pub(crate) functions: &'a [[u32; 2]],
}

#[derive(Default)]
#[repr(C)]
struct LoadAttr {
    kind: u32,
    instruction_count: u32,
    instructions: u64,
    licence: u64,
    log_level: u32,
    log_bytes: u32,
    log: u64,
    version_and_flags: [u32; 2],
    name: [u8; 16],
    device_and_attachment: [u32; 2],
    types: u32,
    function_bytes: u32,
    functions: u64,
    function_count: u32,
    line_bytes: u32,
}

impl Program<'_> {
    /// Has the kernel verify and compile it. The verifier explains itself in `log` if that has
    /// room, which is many times slower.
    pub(crate) fn load(&self, log: &mut [u8]) -> io::Result<OwnedFd> {
        let mut attr = LoadAttr {
            kind: self.kind as u32,
            instruction_count: self.instructions.len() as u32,
            instructions: self.instructions.as_ptr() as u64,
            licence: LICENCE.as_ptr() as u64,
            log_level: u32::from(!log.is_empty()),
            log_bytes: log.len() as u32,
            log: if log.is_empty() { 0 } else { log.as_mut_ptr() as u64 },
            name: NAME,
            types: self.types.as_raw_fd() as u32,
            function_bytes: size_of::<[u32; 2]>() as u32,
            functions: self.functions.as_ptr() as u64,
            function_count: self.functions.len() as u32,
            ..LoadAttr::default()
        };
        loop {
            // SAFETY: each address comes with the length of the slice that it was taken from.
            match unsafe { create(PROG_LOAD, &mut attr) } {
                // The verifier gives way to a pending signal.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

/// Makes `program` run before each sample of `event`, and of the events that inherit from it.
pub(crate) fn attach(event: BorrowedFd<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
    let (event, program) = (event.as_raw_fd(), program.as_raw_fd() as u32);
    // SAFETY: the request's argument is a number, not an address.
    match unsafe { perf_event_open_sys::ioctls::SET_BPF(event, program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
