//! The CPU time of the children that this process has waited for.

use std::time::Duration;

/// In user mode, and in the kernel.
pub(crate) fn children_times() -> [Duration; 2] {
    // SAFETY: zeros are a valid `rusage`, and the call writes nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
}
