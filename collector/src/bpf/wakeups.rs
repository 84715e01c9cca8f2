//! The programs that report the target's wake-ups, and what caused each.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::{Builder, Programs, Unavailable, offsets};

/// How many threads' current waits the kernel keeps apart.
const SLEEPS: u32 = 1 << 14;
/// As in `collector/bpf/wakers.h`.
const MOST_CGROUPS: usize = 16;

/// Each program with its tracepoints. Those that undo something come first, so that it is never
/// left done, and those that report come last.
const PROGRAMS: &[(&str, &[&std::ffi::CStr])] = &[
    ("leave_softirq", &[c"softirq_exit"]),
    ("leave_interrupt", &[c"hrtimer_expire_exit", c"irq_handler_exit"]),
    ("enter_softirq", &[c"softirq_entry"]),
    ("enter_timer", &[c"hrtimer_expire_entry"]),
    ("enter_device", &[c"irq_handler_entry"]),
    ("note_sender", &[c"netif_rx"]),
    #[cfg(target_arch = "x86_64")]
    ("leave_interrupt", &[c"irq_work_exit", c"call_function_exit", c"call_function_single_exit"]),
    #[cfg(target_arch = "x86_64")]
    (
        "enter_interrupt",
        &[c"irq_work_entry", c"call_function_entry", c"call_function_single_entry"],
    ),
    ("note_sleep", &[c"sched_switch"]),
    ("note_waker", &[c"sched_waking"]),
    ("report_wakeup", &[c"sched_wakeup"]),
    ("report_start", &[c"sched_wakeup_new"]),
];

/// Wake-ups are reported until this is dropped.
pub(crate) struct Wakeups {
    _links: Vec<OwnedFd>,
}

impl Wakeups {
    /// The target is `cgroups` of them, if that is not 0.
    pub(crate) fn configure(builder: &mut Builder, cpus: u32, cgroups: usize) {
        builder.set_optional_offsets(offsets::OF_WAKEUPS);
        for map in ["wakeup_outputs", "waker_outputs", "cpu_states"] {
            builder.map(map).set_max_entries(cpus);
        }
        builder.map("sleeps").set_max_entries(SLEEPS);
        builder.set("sleep_entries", SLEEPS);
        builder.set("target_cgroups", cgroups.min(MOST_CGROUPS) as u32);
    }

    pub(crate) fn new(programs: &Programs) -> Result<Self, Unavailable> {
        let mut links = Vec::new();
        for (name, tracepoints) in PROGRAMS {
            let program = programs.load(name)?;
            for tracepoint in *tracepoints {
                match program.attach_to_tracepoint(tracepoint) {
                    Ok(link) => links.push(link),
                    // A kernel without networking or without SMP lacks some of them.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(Self { _links: links })
    }

    /// Lets the wakers in the target's cgroup with this `index` have stacks. The kernel refuses a
    /// cgroup of version 1, whose tasks are then known by name like any others.
    pub(crate) fn add_cgroup(programs: &Programs, index: u32, folder: BorrowedFd<'_>) {
        drop(programs.map("cgroups").set_event(index, folder));
    }
}
