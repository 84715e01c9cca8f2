//! The programs that report the target's wake-ups, and what caused each.

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;

use super::records::WaitSite;
use super::{Builder, Programs, Unavailable, offsets};

/// How many threads' current waits the kernel keeps apart.
const SLEEPS: u32 = 1 << 14;
/// Linux has it from 6.16 on.
const RETURN_FROM_SCHEDULER: &CStr = c"sched_exit_tp";

/// Each program with its tracepoints. Those that undo something come first, so that it is never
/// left done, and those that report come last.
const PROGRAMS: &[(&str, &[&CStr])] = &[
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
    /// Returns whether the stacks of short waits will be sampled, which takes programs that copy
    /// them, and a kernel that tells when a thread is resumed.
    pub(crate) fn configure(builder: &mut Builder, cpus: u32, copies_stacks: bool) -> bool {
        builder.set_optional_offsets(offsets::OF_WAKEUPS);
        for map in ["wakeup_outputs", "waker_outputs", "cpu_states"] {
            builder.map(map).set_max_entries(cpus);
        }
        builder.map("sleeps").set_max_entries(SLEEPS);
        builder.set("sleep_entries", SLEEPS);
        let samples = copies_stacks
            && builder.kernel.as_ref().is_some_and(|it| it.has_tracepoint(RETURN_FROM_SCHEDULER));
        builder.set("samples_short_waits", samples.into());
        builder.map("waiters").set_max_entries(if samples { SLEEPS } else { 1 });
        samples
    }

    pub(crate) fn new(programs: &Programs, samples_short_waits: bool) -> Result<Self, Unavailable> {
        let mut links = Vec::new();
        if samples_short_waits {
            links.push(programs.load("late_stack")?.attach_to_tracepoint(RETURN_FROM_SCHEDULER)?);
        }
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

    /// Whether the thread is in a wait whose stack has been put off.
    pub(crate) fn has_put_off_stack(programs: &Programs, tid: u32) -> bool {
        let waiter = programs.map("waiters").get(tid % SLEEPS).unwrap_or_default();
        WaitSite::parse(&waiter).is_some_and(|it| it.tid == tid && it.site != 0)
    }
}
