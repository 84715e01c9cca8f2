//! `perf_event_open`, and the requests that its descriptors take.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perf_event_open_sys::ioctls;

use crate::sys::subject::Subject;

/// One open event. Closing it ends the copies that threads have inherited too.
#[derive(Debug)]
pub(crate) struct EventFd(OwnedFd);

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The bytes that the kernel reads.
pub(crate) fn attr_bytes(attr: &perf_event_attr) -> &[u8] {
    // SAFETY: the structure is made of integers, and of unions whose first members fill them, with
    // no padding.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attr).cast(), size_of_val(attr)) }
}

impl EventFd {
    /// Opens `attr` for `subject` on `cpu`, or on all CPUs for `None`, in the group of `leader`.
    pub(crate) fn open(
        attr: &perf_event_attr,
        subject: &Subject,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let mut attr = perf_event_attr { size: size_of_val(attr) as u32, ..*attr };
        let (pid, flags) = match subject {
            Subject::Thread(tid) => (*tid as c_int, 0),
            Subject::Everything => (-1, 0),
            Subject::Cgroup(folder) => (folder.as_raw_fd(), abi::PERF_FLAG_PID_CGROUP),
        };
        let cpu = cpu.map_or(-1, |cpu| cpu as c_int);
        let leader = leader.map_or(-1, Self::raw);
        let flags = (flags | abi::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` is valid for the size that it states, and the kernel checks the rest.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, leader, flags) };
        let fd = checked(fd)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    fn raw(&self) -> c_int {
        self.0.as_raw_fd()
    }

    /// Starts the event. A group's members run only while its leader does.
    pub(crate) fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::ENABLE(self.raw(), 0) }).map(drop)
    }

    pub(crate) fn set_period(&self, period: u64) -> io::Result<()> {
        let request = perf_event_open_sys::bindings::PERIOD;
        // SAFETY: the request reads one u64, which outlives the call.
        checked(unsafe { libc::ioctl(self.raw(), request as _, &raw const period) }).map(drop)
    }

    pub(crate) fn disable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::DISABLE(self.raw(), 0) }).map(drop)
    }

    /// The id that the event's records carry.
    pub(crate) fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one word to `id`.
        checked(unsafe { ioctls::ID(self.raw(), &mut id) }).map(|_| id)
    }

    pub(crate) fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the kernel only reads the string, up to its terminator.
        checked(unsafe { ioctls::SET_FILTER(self.raw(), filter.as_ptr().cast_mut()) }).map(drop)
    }

    /// Sends the event's records to the ring of `owner`, which is on the same CPU.
    pub(crate) fn redirect_to(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.raw(), owner.raw()) }).map(drop)
    }

    /// The words that its `read_format` describes, for a group of up to `members` events. There
    /// are none for a pinned event that has lost its counter.
    pub(crate) fn read(&self, members: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; 8 * (3 + 3 * members)];
        let length = rustix::io::read(&self.0, &mut bytes)?;
        Ok(bytes[..length].as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
