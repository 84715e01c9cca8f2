//! Explains why the kernel refuses an event: which setting is in the way, and what cures it.

use std::io;

use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use crate::Error;
use crate::events::ResolvedEvent;
use crate::privilege::{cure, dummy, has, is_in_user_namespace, setting, sysctl};
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// The error for `event`, which could not be opened for `subject`.
pub(crate) fn explain(event: &ResolvedEvent, subject: &Subject, error: &io::Error) -> Error {
    let cause = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM | libc::ENOSYS) => denial(event, subject),
        Some(libc::EMFILE | libc::ENFILE) if !matches!(subject, Subject::Thread(_)) => format!(
            "each event needs an open file on each CPU, and the hard limit is {}; raise it with \
             `ulimit -Hn`",
            getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
        ),
        Some(libc::EMFILE | libc::ENFILE) => format!(
            "each thread needs open files on each CPU, and the hard limit is {}; raise it with \
             `ulimit -Hn`, or use -a or -G, which need none for threads",
            getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
        ),
        Some(libc::ESRCH) => "the target has exited".to_owned(),
        Some(libc::EBUSY) => "another program holds the counters; stop it first".to_owned(),
        Some(libc::EBADF) if matches!(subject, Subject::Cgroup(_)) => {
            "the folder is no cgroup of the hierarchy with the perf_event controller".to_owned()
        }
        Some(libc::ENOENT) if is_idle_cgroup(subject) => {
            "the perf_event controller is not active in that cgroup; enabling any controller in \
             the root's cgroup.subtree_control activates it"
                .to_owned()
        }
        _ => event.refusal(error).map_or_else(|| error.to_string(), str::to_owned),
    };
    Error::Refused(format!("cannot open {}: {cause}", event.description.name))
}

fn denial(event: &ResolvedEvent, subject: &Subject) -> String {
    let Some(paranoid) = setting("paranoid") else {
        return "this kernel has no perf events (CONFIG_PERF_EVENTS), or a sandbox hides them"
            .into();
    };
    let enough = CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN;
    let privileged = has(enough) && !is_in_user_namespace();
    let needs = |what: &str, level: i64| {
        format!(
            "{what} needs kernel.perf_event_paranoid at {level} or below, and it is {paranoid}; {}, \
             or {}",
            cure(CapabilitySet::PERFMON),
            sysctl(&format!("kernel.perf_event_paranoid={level}"))
        )
    };
    if is_refused_everything() {
        return total_denial(paranoid);
    }
    let wants_kernel = event.counters.iter().any(|counter| counter.attr.exclude_kernel() == 0);
    match subject {
        Subject::Thread(tid) if !may_inspect(*tid) => {
            let cure = cure(CapabilitySet::SYS_PTRACE);
            format!("thread {tid} belongs to another user, or is not dumpable; {cure}")
        }
        _ if privileged => "a security module or kernel lockdown forbids it".into(),
        Subject::Everything | Subject::Cgroup(_) if paranoid > 0 => {
            needs("watching whole CPUs (-a, -C, -G)", 0)
        }
        _ if wants_kernel && paranoid > 1 && event.description.fields.is_empty() => {
            needs("watching the kernel", 1)
        }
        _ => needs("this event", -1),
    }
}

/// Why not even an event that counts nothing can be opened.
fn total_denial(paranoid: i64) -> String {
    // The levels above 2 are Debian's and Ubuntu's own, and CAP_PERFMON does not lift them.
    if paranoid > 2 && (!has(CapabilitySet::SYS_ADMIN) || is_in_user_namespace()) {
        return format!(
            "kernel.perf_event_paranoid is {paranoid}, at which profiling needs CAP_SYS_ADMIN, and \
             CAP_PERFMON is not enough; {}, or {}",
            cure(CapabilitySet::SYS_ADMIN),
            sysctl("kernel.perf_event_paranoid=2")
        );
    }
    let capability = if has(CapabilitySet::PERFMON) { "" } else { "`--cap-add PERFMON`, or with " };
    format!(
        "perf_event_open is denied altogether, as a container's seccomp filter does; start the \
         container with {capability}a seccomp profile that allows it"
    )
}

/// Whether `subject` is a cgroup for which no event at all can be opened.
fn is_idle_cgroup(subject: &Subject) -> bool {
    let cpu = crate::target::cpus::online().ok().and_then(|cpus| cpus.first().copied());
    matches!(subject, Subject::Cgroup(_)) && EventFd::open(&dummy(), subject, cpu, None).is_err()
}

/// The kernel applies the same check to `/proc/TID/maps` as to an event on the thread.
fn may_inspect(tid: u32) -> bool {
    std::fs::File::open(format!("/proc/{tid}/maps")).is_ok()
}

/// Whether even an event that counts nothing, on this thread, is refused.
fn is_refused_everything() -> bool {
    EventFd::open(&dummy(), &Subject::Thread(0), None, None).is_err()
}
