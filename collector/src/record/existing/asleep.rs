//! Finds the threads that sleep when an off-CPU recording starts. The kernel says nothing of them
//! until they wake, which may be never.
//!
//! Their stacks are read before sampling starts, and kept only for threads that have not run by
//! the time it has: so the memory is that of the wait, and no switch can have been missed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use perfpipe_formats::raw::{Mode, Record, Region, Sample, Switch};
use perfpipe_formats::{CallGraph, Event};
use rustc_hash::FxHashMap;

use crate::bpf::records::ThreadRegisters;
use crate::record::host::REGISTERS;
use crate::target::Target;
use crate::target::tasks::{self, Stat};

/// The stacks of all sleepers together; past it, waits have only their innermost frame.
const MOST_STACK_BYTES: usize = 64 << 20;

pub(crate) struct Sleepers(Vec<Sleeper>);

struct Sleeper {
    switch: Switch,
    switches_so_far: u64,
    sample: Option<Sample>,
}

impl Sleepers {
    /// Looks through the threads of `pids` that belong to `target` and are `wanted`. `event` is the
    /// off-CPU event.
    pub(crate) fn find(
        pids: &[u32],
        wanted: impl Fn(u32) -> bool,
        target: &Target,
        event: (u32, &Event),
    ) -> Self {
        let members = target.members();
        let mut room = MOST_STACK_BYTES;
        let mut sleepers = Vec::new();
        for &pid in pids.iter().filter(|&&pid| pid != std::process::id()) {
            for tid in tasks::threads_of(pid).into_iter().filter(|&tid| wanted(tid)) {
                let is_member = members.as_ref().is_none_or(|all| all.binary_search(&tid).is_ok());
                let sleeper = is_member.then(|| Sleeper::new(pid, tid, event, &mut room)).flatten();
                let is_watched = |sleeper: &Sleeper| target.watches_cpu(sleeper.switch.cpu);
                sleepers.extend(sleeper.filter(is_watched));
            }
        }
        Self(sleepers)
    }

    /// Looks at the threads `tids` of `pid`, which have just joined `target`.
    pub(crate) fn among(pid: u32, tids: &[u32], target: &Target, event: (u32, &Event)) -> Self {
        let mut room = MOST_STACK_BYTES;
        let sleepers = tids.iter().filter_map(|&tid| Sleeper::new(pid, tid, event, &mut room));
        Self(sleepers.filter(|sleeper| target.watches_cpu(sleeper.switch.cpu)).collect())
    }

    /// Completes their samples with registers that were read after [`Self::find`].
    pub(crate) fn add_registers(&mut self, list: impl FnOnce() -> Vec<ThreadRegisters>) {
        let samples = self.0.iter_mut().filter_map(|sleeper| sleeper.sample.as_mut());
        let mut samples: FxHashMap<u32, _> =
            samples.filter(|it| it.register_mask != 0).map(|it| (it.tid, it)).collect();
        for thread in if samples.is_empty() { Vec::new() } else { list() } {
            let Some(sample) = samples.get_mut(&thread.tid) else { continue };
            sample.register_mask = REGISTERS.all;
            sample.registers = thread.values[..REGISTERS.all.count_ones() as usize].to_vec();
            sample.is_32_bit = thread.is_32_bit != 0;
            sample.kernel_chain =
                thread.kernel_chain.into_iter().take_while(|&it| it != 0).collect();
            if let Some(&innermost) = sample.kernel_chain.first() {
                (sample.ip, sample.mode) = (innermost, Mode::Kernel.into());
            }
        }
    }

    /// The records of those that still sleep. Sampling must have started.
    /// `complete` may read more of each.
    pub(crate) fn confirm(self, complete: impl Fn(&mut Sample)) -> Vec<Record> {
        let mut records = Vec::new();
        for Sleeper { switch, switches_so_far, mut sample } in self.0 {
            sample.iter_mut().for_each(&complete);
            if switches_of_sleeper(switch.tid) == Some(switches_so_far) {
                records.extend(sample.map(|sample| Record::Sample(Box::new(sample))));
                records.push(Record::Switch(switch));
            }
        }
        records
    }

    /// The same at the end of a recording, for waits whose stacks were put off. Sampling must have
    /// stopped since they were found.
    pub(crate) fn late_stacks(self, complete: impl Fn(&mut Sample)) -> Vec<Record> {
        let mut records = self.confirm(|sample| {
            sample.wakes = sample.tid;
            complete(sample);
        });
        records.retain(|record| matches!(record, Record::Sample(_)));
        records
    }
}

impl Sleeper {
    fn new(pid: u32, tid: u32, (index, event): (u32, &Event), room: &mut usize) -> Option<Self> {
        let switches_so_far = switches_of_sleeper(tid)?;
        let cpu = Stat::of(tid)?.cpu;
        let sample = sample(pid, tid, event, room);
        let sample = sample.map(|sample| Sample { event: index, cpu: Some(cpu), ..sample });
        let switch = Switch { pid, tid, cpu, out: true, ..Switch::default() };
        Some(Self { switch, switches_so_far, sample })
    }
}

/// How often a sleeping thread of a program has left a CPU; `None` for any other.
fn switches_of_sleeper(tid: u32) -> Option<u64> {
    let status = tasks::Status::of(tid)?;
    let count = |key| status.value(key)?.parse::<u64>().ok();
    status.value("VmSize:")?;
    status.value("State:").filter(|state| state.starts_with(['S', 'D', 'T', 't']))?;
    Some(count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?)
}

/// `/proc` shows a sleeper's stack and instruction pointers, but no other register.
fn sample(pid: u32, tid: u32, event: &Event, room: &mut usize) -> Option<Sample> {
    let call = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let mut words = call.split_whitespace().rev();
    let mut word = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (ip, sp) = (word()?, word()?);
    let mut sample = Sample { pid, tid, period: 1, ip, ..Sample::default() };
    if matches!(event.call_graph(), CallGraph::KernelCopy | CallGraph::BpfCopy) {
        let mut bytes = vec![0; (event.stack_bytes as usize).min(*room).min(64 << 10)];
        let memory = File::open(format!("/proc/{pid}/task/{tid}/mem")).ok()?;
        let length = memory.read_at(&mut bytes, sp).ok()?;
        *room -= length;
        sample.stack_full = length == bytes.len();
        sample.stack = vec![Region { address: sp, bytes: bytes[..length].to_vec().into() }];
        sample.register_mask = 1 << REGISTERS.sp | 1 << REGISTERS.ip;
        sample.registers = vec![sp, ip];
    }
    Some(sample)
}
