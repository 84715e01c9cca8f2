//! What the kernel lets this user open, and the fallback to user mode when it refuses the rest.

use std::io;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

/// The value of the sysctl `kernel.perf_event_NAME`.
pub(crate) fn setting(name: &str) -> Option<i64> {
    let text = std::fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}")).ok()?;
    text.trim().parse().ok()
}

/// Whether the kernel refuses on grounds of privilege.
pub(crate) fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))
}

/// Leaves the kernel and the hypervisor out of an event.
pub(crate) fn keep_to_user_mode(attr: &mut perf_event_attr) {
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
}

/// Calls `open`, and if the kernel denies that, calls it again for user mode alone. Also says
/// whether it came to that.
pub(crate) fn open_or_user_mode<T>(
    mut attr: perf_event_attr,
    open: impl Fn(&perf_event_attr) -> io::Result<T>,
) -> io::Result<(T, bool)> {
    let denial = match open(&attr) {
        Err(error) if is_denial(&error) => error,
        outcome => return Ok((outcome?, false)),
    };
    keep_to_user_mode(&mut attr);
    match open(&attr) {
        // A PMU that cannot leave the kernel out stays forbidden.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Err(denial),
        outcome => Ok((outcome?, true)),
    }
}

/// An event that counts nothing and needs no privilege.
pub(crate) fn dummy() -> perf_event_attr {
    let (type_, config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    let mut attr = perf_event_attr { type_, config, ..Default::default() };
    keep_to_user_mode(&mut attr);
    attr
}
