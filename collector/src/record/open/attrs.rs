//! Builds the `perf_event_attr` of each kind of descriptor that a recording opens.

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::CallGraph;

use crate::Clock;
use crate::events::{ResolvedEvent, Role, UserState};
use crate::privilege::dummy;
use crate::record::host::{ARCH, REGISTERS};

/// What all descriptors of a recording have in common.
#[derive(Clone, Copy)]
pub(super) struct Common {
    pub(super) clock: Clock,
    /// The kernel counts each event's lost records, as it does from Linux 6.0.
    pub(super) counts_lost: bool,
    /// It can tell each sample's cgroup, which takes CONFIG_CGROUP_PERF.
    pub(super) has_cgroups: bool,
}

fn bits(bits: &[u32]) -> u64 {
    bits.iter().fold(0, |all, &bit| all | u64::from(bit))
}

impl Common {
    fn apply(self, mut attr: perf_event_attr) -> perf_event_attr {
        use abi::*;
        attr.sample_type |= u64::from(
            PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        );
        attr.read_format =
            bits(&[PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, PERF_FORMAT_ID]);
        if self.counts_lost {
            attr.read_format |= u64::from(PERF_FORMAT_LOST);
        }
        attr.set_sample_id_all(1);
        attr.set_use_clockid(1);
        attr.clockid = self.clock.id() as i32;
        attr
    }

    /// For the event that owns a ring, which wakes its reader each `watermark` bytes.
    pub(super) fn ring_owner(self, watermark: usize) -> perf_event_attr {
        let mut attr = self.apply(dummy());
        attr.set_watermark(1);
        attr.wakeup_watermark = watermark as u32;
        attr
    }

    /// For the event that follows processes: their names, forks, exits and mappings.
    pub(super) fn side_band(self, events: &[ResolvedEvent]) -> perf_event_attr {
        let has_addresses = |event: &ResolvedEvent| {
            let asks = |attr: &perf_event_attr| attr.sample_type & bits(&[abi::PERF_SAMPLE_ADDR]);
            event.description.estimates_data_address
                || event.counters.iter().any(|counter| asks(&counter.attr) != 0)
        };
        let mut attr = self.apply(dummy());
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_mmap_data(events.iter().any(has_addresses).into());
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_task(1);
        attr.set_ksymbol(1);
        attr.set_cgroup(self.has_cgroups.into());
        attr
    }

    /// For the event that reports when threads get and leave a CPU.
    pub(super) fn switches(self) -> perf_event_attr {
        let mut attr = self.apply(dummy());
        attr.set_context_switch(1);
        attr
    }

    /// For an event through which BPF writes to a ring.
    pub(super) fn bpf_output(self) -> perf_event_attr {
        self.apply(perf_event_attr {
            type_: abi::PERF_TYPE_SOFTWARE,
            config: abi::PERF_COUNT_SW_BPF_OUTPUT.into(),
            sample_type: bits(&[abi::PERF_SAMPLE_RAW]),
            __bindgen_anon_1: abi::perf_event_attr__bindgen_ty_1 { sample_period: 1 },
            ..perf_event_attr::default()
        })
    }

    /// For one of the user's events, given its `attr` on some PMU.
    pub(super) fn sampling(self, event: &ResolvedEvent, attr: perf_event_attr) -> perf_event_attr {
        let mut attr = self.apply(attr);
        let description = &event.description;
        attr.sample_type |= bits(&[abi::PERF_SAMPLE_IP]);
        if self.has_cgroups {
            attr.sample_type |= bits(&[abi::PERF_SAMPLE_CGROUP]);
        }
        attr.set_freq((description.frequency > 0).into());
        attr.sample_period = description.frequency.max(description.period);
        // Asked for its period, a software event with a fixed one samples every hit.
        if description.period <= 1 {
            attr.sample_type |= bits(&[abi::PERF_SAMPLE_PERIOD]);
        }
        if event.role == Role::ReadsGroup {
            attr.sample_type |= bits(&[abi::PERF_SAMPLE_READ]);
            attr.read_format |= bits(&[abi::PERF_FORMAT_GROUP]);
        }
        ask_for_chains(&mut attr, description.call_graph());
        if ARCH.is_some() {
            ask_for_user_state(&mut attr, event);
        }
        attr
    }
}

fn ask_for_chains(attr: &mut perf_event_attr, call_graph: CallGraph) {
    use abi::*;
    if call_graph != CallGraph::None {
        attr.sample_type |= bits(&[PERF_SAMPLE_CALLCHAIN]);
        attr.set_exclude_callchain_kernel(attr.exclude_kernel());
    }
    if call_graph == CallGraph::Lbr {
        attr.set_exclude_callchain_user(1);
        attr.sample_type |= bits(&[PERF_SAMPLE_BRANCH_STACK]);
        attr.branch_sample_type = bits(&[
            PERF_SAMPLE_BRANCH_USER,
            PERF_SAMPLE_BRANCH_CALL_STACK,
            PERF_SAMPLE_BRANCH_NO_CYCLES,
            PERF_SAMPLE_BRANCH_NO_FLAGS,
        ]);
    }
}

fn ask_for_user_state(attr: &mut perf_event_attr, event: &ResolvedEvent) {
    let description = &event.description;
    if description.stack_bytes > 0 || event.user_state != UserState::None {
        attr.sample_regs_user = REGISTERS.all;
    } else if description.name.starts_with("raw_syscalls:") {
        // Any register comes with the word that tells 32-bit system call numbers from others.
        attr.sample_regs_user = 1 << REGISTERS.ip;
    }
    if attr.sample_regs_user != 0 {
        attr.sample_type |= bits(&[abi::PERF_SAMPLE_REGS_USER]);
    }
    if description.stack_bytes > 0 && description.call_graph() != CallGraph::BpfCopy {
        attr.sample_type |= bits(&[abi::PERF_SAMPLE_STACK_USER]);
        attr.sample_stack_user = description.stack_bytes;
    }
}
