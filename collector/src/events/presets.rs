//! The sets of events that the views of `preport` read, and the default event.

use std::os::unix::fs::MetadataExt;

use perf_event_open_sys::bindings as abi;

use super::error::{Result, refuse};
use super::pmu::Pmu;
use super::resolver::Resolver;
use super::{ResolvedEvent, Role, Scope, UserState, trial};
use crate::privilege::is_denial;

const SYSCALLS: [&str; 2] = ["raw_syscalls:sys_enter", "raw_syscalls:sys_exit"];
const SCHED: [&str; 4] = [
    "sched:sched_switch",
    "sched:sched_waking",
    "sched:sched_wakeup_new",
    "sched:sched_migrate_task",
];

/// The inode that the kernel gives it.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Loads that take fewer cycles than this hit the first-level cache, and say nothing of sharing.
const LEAST_LOAD_LATENCY: u32 = 30;

impl Resolver {
    /// Adds every system call's entry and exit.
    pub fn add_syscalls(&mut self) -> Result<()> {
        self.add_paired(&SYSCALLS, Scope::Target)
    }

    /// Adds the scheduler's switches, wake-ups and migrations.
    pub fn add_sched(&mut self) -> Result<()> {
        if std::fs::metadata("/proc/self/ns/pid").is_ok_and(|it| it.ino() != FIRST_PID_NAMESPACE) {
            refuse!(
                "--sched cannot work in a pid namespace, since the scheduler knows tasks by the \
                 host's ids: record from the host, start the container with --pid=host, or use --off-cpu"
            );
        }
        self.add_paired(&SCHED, Scope::SystemWide)?;
        // This tells a wake-up over loopback from an interrupt's. A kernel may have no network.
        drop(self.add_paired(&["net:netif_rx"], Scope::Target));
        Ok(())
    }

    /// Adds samples of memory accesses: the hardware's, or else a clock's with all registers.
    pub fn add_mem(&mut self) -> Result<()> {
        let hardware = self.memory_events();
        for text in &hardware {
            self.add_expanded(text)?.iter_mut().for_each(take_memory_details);
        }
        if hardware.is_empty() {
            let has_spe = self.catalog.pmus.iter().any(|pmu| pmu.matches("arm_spe"));
            let cause = match has_spe {
                true => "perfpipe cannot decode the trace of Arm's SPE",
                false => "this machine has no PEBS or IBS",
            };
            self.notice(format!(
                "{cause}, so --mem samples by clock and data addresses are estimates"
            ));
            let clock = &mut self.add_expanded("cpu-clock")?[0];
            clock.description.estimates_data_address = true;
            clock.user_state = UserState::AllRegisters;
        }
        Ok(())
    }

    /// Adds `cycles`, or `cpu-clock` where cycles cannot be sampled.
    pub fn add_default(&mut self) -> Result<()> {
        let cycles = self.catalog.resolve("cycles", &[])?;
        let has_cycles = cycles.is_some_and(|cycles| match trial::sample(&cycles) {
            // The recording itself explains a lack of permission.
            Err(error) if is_denial(&error) => self.catalog.cores().next().is_some(),
            outcome => outcome.is_ok(),
        });
        if !has_cycles {
            self.notice("this machine cannot sample cycles, so the event is cpu-clock".to_owned());
        }
        self.add_expanded(if has_cycles { "cycles" } else { "cpu-clock" }).map(drop)
    }

    /// A view pairs these up, so it needs every hit of each, and each only once.
    fn add_paired(&mut self, tracepoints: &[&str], scope: Scope) -> Result<()> {
        for &name in tracepoints {
            let events = &mut self.selection.events;
            let event = match events.iter().position(|event| event.description.name == name) {
                Some(asked_for) => &mut events[asked_for],
                None => &mut self.add_expanded(name)?[0],
            };
            event.always_every_hit = true;
            event.scope = scope;
        }
        Ok(())
    }

    fn memory_events(&self) -> Vec<String> {
        let is_precise = |pmu: &&Pmu| pmu.read("caps/max_precise").is_some_and(|most| most != "0");
        let mut events = Vec::new();
        for pmu in self.catalog.cores().filter(is_precise) {
            let (name, has) = (&pmu.name, |alias| self.catalog.alias(pmu, alias).is_some());
            let loads = format!("{name}/mem-loads,ldlat={LEAST_LOAD_LATENCY}/P");
            if has("mem-loads-aux") {
                // From Golden Cove on, loads have a data source only behind this leader.
                events.push(format!("{{{name}/mem-loads-aux/,{loads}}}"));
            } else if has("mem-loads") {
                events.push(loads);
            }
            events.extend(has("mem-stores").then(|| format!("{name}/mem-stores/P")));
        }
        let ibs = self.catalog.pmus.iter().find(|pmu| pmu.name == "ibs_op");
        // Without its software filter, IBS refuses to leave out kernel mode.
        events.extend(ibs.map(|ibs| match ibs.read("format/swfilt") {
            Some(_) => "ibs_op/swfilt=1/".to_owned(),
            None => "ibs_op//".to_owned(),
        }));
        events
    }
}

fn take_memory_details(event: &mut ResolvedEvent) {
    if event.description.name.ends_with("/mem-loads-aux/") {
        event.role = Role::ReadOnly;
        event.description.internal = true;
        return;
    }
    let details = abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_DATA_SRC | abi::PERF_SAMPLE_WEIGHT;
    event.attrs_mut().for_each(|attr| attr.sample_type |= u64::from(details));
}
