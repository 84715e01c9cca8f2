//! What the kernel lets this user open, how to get more, and the fallback to user mode.

use std::io;
use std::os::unix::fs::MetadataExt;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustix::process::geteuid;
use rustix::thread::CapabilitySet;

/// The inode that the kernel gives it.
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

/// Whether this process has one of `capabilities`, though perhaps only in a user namespace.
pub(crate) fn has(capabilities: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(capabilities))
}

pub(crate) fn is_in_user_namespace() -> bool {
    std::fs::metadata("/proc/self/ns/user").is_ok_and(|it| it.ino() != FIRST_USER_NAMESPACE)
}

/// How this user gets what takes the capabilities `needed`. For root, that is never sudo.
pub(crate) fn cure(needed: CapabilitySet) -> String {
    let lacking: Vec<_> = needed.iter_names().filter(|&(_, one)| !has(one)).collect();
    let names: Vec<_> = lacking.iter().map(|&(name, _)| name).collect();
    if is_in_user_namespace() {
        "run as root on the host, since a user namespace's privileges do not count".to_owned()
    } else if !geteuid().is_root() {
        "use sudo".to_owned()
    } else if names.is_empty() {
        "allow it in the security module, seccomp filter or kernel lockdown that forbids it".into()
    } else {
        let (capabilities, flags) = (names.join(" and CAP_"), names.join(" --cap-add "));
        format!("give this process CAP_{capabilities} (for a container, `--cap-add {flags}`)")
    }
}

/// How this user makes `settings`, such as `kernel.kptr_restrict=1`.
pub(crate) fn sysctl(settings: &str) -> String {
    match geteuid().is_root() {
        true => format!("run `sysctl {settings}` on the host"),
        false => format!("run `sudo sysctl {settings}`"),
    }
}

/// How this user gets to watch the kernel.
pub(crate) fn cure_for_kernel_mode() -> String {
    format!("{}, or {}", cure(CapabilitySet::PERFMON), sysctl("kernel.perf_event_paranoid=1"))
}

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
