//! Keeps a tool orderly when memory is short: it ends with a message and its usual status, where
//! Rust would abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;

use super::Status;

#[global_allocator]
static ALLOCATOR: Orderly = Orderly;
static LAST_WORDS: OnceLock<(String, Status)> = OnceLock::new();

/// From now on, `tool` ends with `status` if an allocation fails.
pub(super) fn prepare(tool: &str, status: Status) {
    #[cfg(target_env = "gnu")]
    fit_arenas();
    let line = format!("{tool}: out of memory; give it less input, or raise `ulimit -v`\n");
    let _ = LAST_WORDS.set((line, status));
}

/// glibc reserves 64 MiB of addresses for each thread, which alone can use up a `ulimit -v`.
#[cfg(target_env = "gnu")]
fn fit_arenas() {
    use rustix::process::{Resource, getrlimit};
    const BYTES_FOR_EACH: u64 = 512 << 20;
    if let Some(limit) = getrlimit(Resource::As).current {
        let arenas = (limit / BYTES_FOR_EACH).clamp(1, 256) as libc::c_int;
        // SAFETY: This only sets a number, and no other thread runs yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas) };
    }
}

fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null()
        && let Some((line, Status(status))) = LAST_WORDS.get()
    {
        let _ = rustix::io::write(rustix::stdio::stderr(), line.as_bytes());
        // SAFETY: `_exit` has no preconditions, and runs nothing that could allocate.
        unsafe { libc::_exit((*status).into()) }
    }
    memory
}

struct Orderly;

// SAFETY: Every call goes to the system's allocator, and its result comes back unchanged.
unsafe impl GlobalAlloc for Orderly {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: The caller keeps the same contract.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: The caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
