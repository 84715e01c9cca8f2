//! The memory in which the kernel leaves an event's records.

use std::io;
use std::os::fd::AsFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;
use perfpipe_formats::kernel::Head;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub(crate) const HEAD_OFFSET: usize = std::mem::offset_of!(perf_event_mmap_page, data_head);
pub(crate) const TAIL_OFFSET: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail);

/// A page of control words, then the data. The kernel adds records at the head, and never
/// touches the bytes from the tail to the head.
pub(crate) struct Ring {
    base: *mut u8,
    page: usize,
    bytes: usize,
}

// SAFETY: the mapping belongs to this value alone, and any thread may use it.
unsafe impl Send for Ring {}

impl Ring {
    /// Maps `bytes` of data, a power of two and at least a page.
    pub(crate) fn map(event: impl AsFd, bytes: usize) -> io::Result<Self> {
        let (page, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice aliases nothing.
        let base = unsafe { mmap(null_mut(), page + bytes, access, MapFlags::SHARED, event, 0)? };
        Ok(Self { base: base.cast(), page, bytes })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both control words are aligned, lie in the first page, and are only ever
        // accessed whole.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }

    /// The whole records that have not been consumed: in two parts if they wrap around the end.
    pub(crate) fn unread(&self) -> (&[u8], &[u8]) {
        let head = self.control(HEAD_OFFSET).load(Ordering::Acquire);
        let tail = self.control(TAIL_OFFSET).load(Ordering::Relaxed);
        let length = (head.wrapping_sub(tail) as usize).min(self.bytes);
        let start = tail as usize % self.bytes;
        let first = length.min(self.bytes - start);
        // SAFETY: both parts lie within the data, and stay unchanged until `consume`, which cannot
        // be called while they are borrowed.
        unsafe {
            let data = self.base.add(self.page);
            let part = std::slice::from_raw_parts;
            (part(data.add(start), first), part(data, length - first))
        }
    }

    /// Hands each unread record to `each`, and consumes it.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(Head, &[u8])) {
        let (first, second) = self.unread();
        let bytes = [first, second].concat();
        self.consume(bytes.len());
        let mut rest = &bytes[..];
        while let Some(head) = Head::of(rest)
            && let Some((record, after)) =
                rest.split_at_checked(usize::from(head.size).max(Head::BYTES))
        {
            each(head, record);
            rest = after;
        }
    }

    /// Gives the first `length` unread bytes back to the kernel.
    pub(crate) fn consume(&mut self, length: usize) {
        self.control(TAIL_OFFSET).fetch_add(length as u64, Ordering::SeqCst);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        let _ = unsafe { munmap(self.base.cast(), self.page + self.bytes) };
    }
}
