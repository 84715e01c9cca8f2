//! A mapped file that may shrink.
//!
//! Reading a page past the end of a file raises SIGBUS. For the mappings made here, a handler puts
//! zeros in place of the missing pages and records the fault, and the read goes on.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, mem, ptr};

use memmap2::Mmap;

/// As many as the kernel lets a process have by default. Unused slots take no memory.
const MAPPINGS: usize = 1 << 16;

/// The addresses of one mapping. The handler can take no lock, so these are atomic.
struct Slot {
    /// 0 while the slot is free.
    start: AtomicUsize,
    /// 0 until the slot is complete.
    end: AtomicUsize,
    has_faulted: AtomicBool,
}

static SLOTS: [Slot; MAPPINGS] = [const {
    Slot {
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        has_faulted: AtomicBool::new(false),
    }
}; MAPPINGS];

struct Installed {
    previous: libc::sigaction,
    page_size: usize,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

pub(super) struct Mapping {
    map: Mmap,
    slot: &'static Slot,
}

impl Mapping {
    pub(super) fn new(file: &File) -> io::Result<Self> {
        INSTALLED.get_or_init(install);
        // SAFETY: Another process can change these bytes while they are borrowed. They are only
        // parsed as untrusted input, with checked bounds, and the handler keeps them readable.
        let map = unsafe { Mmap::map(file) }?;
        let start = map.as_ptr().addr();
        let claim = |slot: &&Slot| slot.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok();
        let slot = SLOTS.iter().find(claim).ok_or(io::Error::other("too many mapped files"))?;
        slot.has_faulted.store(false, SeqCst);
        slot.end.store(start + map.len(), SeqCst);
        Ok(Self { map, slot })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub(super) fn has_faulted(&self) -> bool {
        self.slot.has_faulted.load(SeqCst)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.slot.end.store(0, SeqCst);
        self.slot.start.store(0, SeqCst);
    }
}

fn install() -> Installed {
    let page_size = rustix::param::page_size();
    // SAFETY: All zeros is a valid `sigaction`, both pointers are valid for the call, and the
    // handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        Installed { previous, page_size }
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some(installed) = INSTALLED.get() else { return };
    // SAFETY: The kernel passes a valid `siginfo_t`, and any bits are a valid address.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    if code == libc::BUS_ADRERR && replace_with_zeros(address, installed.page_size) {
        return;
    }
    // SAFETY: Both calls are async-signal-safe, and `previous` came from the kernel.
    unsafe {
        libc::sigaction(signal, &installed.previous, ptr::null_mut());
        libc::raise(signal);
    }
}

/// Replaces the rest of the mapping that holds `address`, if it is one of ours.
fn replace_with_zeros(address: usize, page_size: usize) -> bool {
    let found = SLOTS.iter().find_map(|slot| {
        let (start, end) = (slot.start.load(SeqCst), slot.end.load(SeqCst));
        // Reading `start` again rules out a slot that changed hands in between.
        ((start..end).contains(&address) && slot.start.load(SeqCst) == start).then_some((slot, end))
    });
    let Some((slot, end)) = found else { return false };
    slot.has_faulted.store(true, SeqCst);
    let page = address & !(page_size - 1);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: The pages belong to a `Mapping` that the faulting code has borrowed, so it is alive,
    // and they stay readable. On Linux, `mmap` is a bare system call.
    let zeros =
        unsafe { libc::mmap(page as *mut c_void, end - page, libc::PROT_READ, flags, -1, 0) };
    zeros != libc::MAP_FAILED
}
