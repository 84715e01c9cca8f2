//! Says what to do about a poor profile. No cure proposes what the recording already used.

use super::totals::Ledger;
use super::weights::Flaw;
use crate::named::sample::StackEnd;
use crate::text::{counted, printable};
use crate::{CallGraph, Event, EventKind};

/// The shares, in percent of the profile's weight, from which a flaw is worth a word.
const POOR_LOST: f64 = 1.0;
const POOR_TRUNCATED: f64 = 5.0;
const POOR_UNSAMPLED: f64 = 20.0;
const POOR_UNNAMED: f64 = 10.0;

/// The largest copy of a stack that the kernel makes, and the largest that a stream holds.
const KERNEL_COPY_BYTES: u32 = 65_528;
const LARGEST_COPY_BYTES: u32 = 8 << 20;

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// `problem`, followed by those of the cures that apply.
fn with_cures<const N: usize>(problem: String, cures: [(bool, &str); N]) -> String {
    let cures: Vec<_> = cures.into_iter().filter(|cure| cure.0).map(|cure| cure.1).collect();
    if cures.is_empty() { problem } else { format!("{problem}: {}", cures.join(", or ")) }
}

fn copies_stacks(event: &Event) -> bool {
    matches!(event.call_graph(), CallGraph::KernelCopy | CallGraph::BpfCopy)
}

/// The way to take fewer samples of `event`.
fn sample_less(event: &Event) -> &'static str {
    match event.kind() {
        EventKind::OffCpu => "record without --off-cpu",
        _ if event.frequency > 0 => "lower -F",
        _ if event.records_every_hit() => "sample one hit in N with -c N",
        _ => "raise -c",
    }
}

/// The way to take more samples of `event`.
fn sample_more(event: &Event) -> &'static str {
    if event.frequency > 0 { "raise -F" } else { "lower -c" }
}

impl Ledger {
    /// If the profile is poor, one line with the gravest cause and its cure.
    pub fn advice(&self) -> Option<String> {
        self.on_loss()
            .or_else(|| self.on_throttling())
            .or_else(|| self.on_unsampled_time())
            .or_else(|| self.on_emptiness())
            .or_else(|| self.on_truncation())
            .or_else(|| self.on_names())
    }

    /// Whether so much of the profile has `flaw` that it is worth advice.
    pub fn is_poor(&self, flaw: Flaw<'_>) -> bool {
        let least = match flaw {
            Flaw::Lost => POOR_LOST,
            Flaw::Unsampled | Flaw::KernelNotSampled => POOR_UNSAMPLED,
            Flaw::Truncated | Flaw::TruncatedBy(_) => POOR_TRUNCATED,
            Flaw::Unnamed | Flaw::UnnamedIn(_) => POOR_UNNAMED,
        };
        self.share(flaw).percent >= least
    }

    fn stack_size_flag(&self) -> &'static str {
        if self.is_from_perf { "SIZE in --call-graph dwarf,SIZE" } else { "--stack-size" }
    }

    fn descriptions(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().map(|row| &row.description)
    }

    /// The event with the most weight that has `flaw`, in the flame graph where that is gravest.
    fn culprit(&self, flaw: Flaw<'_>) -> Option<&Event> {
        let name = self.share(flaw).event;
        let rows = self.events.iter().filter(|row| name.map_or(row.is_time, |n| n == row.event));
        let row = rows.max_by(|a, b| a.weights.of(flaw).total_cmp(&b.weights.of(flaw)))?;
        Some(&row.description)
    }

    fn on_loss(&self) -> Option<String> {
        let event = self.culprit(Flaw::Lost).filter(|_| self.is_poor(Flaw::Lost))?;
        let share = self.share(Flaw::Lost);
        if self.lost == 0 || event.frequency.max(event.period) == 0 {
            return Some(format!("{share} was lost"));
        }
        let (is_in_queue, to_file) = (self.lost_in_queue > self.lost / 2, self.setup.to_file);
        let cause = match (is_in_queue, to_file) {
            (true, true) => "the file was written too slowly",
            (true, false) => "the pipe was read too slowly",
            (false, _) => "the kernel's rings were full",
        };
        let cures = [
            (is_in_queue && !to_file, "record to a file with `pcollect -o FILE`"),
            (is_in_queue && to_file, "write to a faster disk"),
            (!is_in_queue, "enlarge the rings with -m"),
            (copies_stacks(event), &format!("lower {}", self.stack_size_flag())),
            (true, sample_less(event)),
        ];
        Some(with_cures(format!("{share} was lost because {cause}"), cures))
    }

    /// The kernel counts pauses and skipped ticks, and does not say how long they were.
    fn on_throttling(&self) -> Option<String> {
        let event = self.descriptions().find(|event| event.kind() == EventKind::Counter);
        let event = event.or(self.descriptions().next())?;
        let cure = sample_less(event);
        if percent(self.throttled, self.samples) >= 0.1 {
            let times = counted(self.throttled, "time");
            return Some(format!(
                "the kernel throttled sampling {times}, so busy stretches lack samples: {cure}"
            ));
        }
        (percent(self.skipped, self.samples) >= 5.0).then(|| {
            format!(
                "the kernel's timer ran late, and {} gave no sample: {cure}, or record on a \
                 machine that is less busy",
                counted(self.skipped, "tick")
            )
        })
    }

    fn on_unsampled_time(&self) -> Option<String> {
        let event = self.culprit(Flaw::Unsampled).filter(|_| self.is_poor(Flaw::Unsampled))?;
        let (all, kernel) = (self.share(Flaw::Unsampled), self.share(Flaw::KernelNotSampled));
        let is_recorded = event.frequency.max(event.period) > 0;
        let is_unprivileged = is_recorded && !self.setup.privileged;
        if kernel.percent > all.percent / 2.0 {
            let problem = format!("{kernel} was in the kernel, which was not sampled");
            let cures = [
                (is_unprivileged, "record as root"),
                (is_unprivileged, "after `sudo sysctl kernel.perf_event_paranoid=1`"),
                (is_recorded && self.setup.privileged, "leave `:u` off the event"),
            ];
            return Some(with_cures(problem, cures));
        }
        // A few periods of CPU time are too little to sample, whoever records them.
        let is_brief = self.cpu_ns / 10 < event.nominal_time_ns().unwrap_or(0);
        (!is_brief).then(|| {
            let problem =
                format!("{all} has no samples, as when threads run for less than a period");
            with_cures(
                problem,
                [(is_unprivileged, "record as root"), (is_recorded, sample_more(event))],
            )
        })
    }

    fn on_emptiness(&self) -> Option<String> {
        if self.samples > self.idle || self.cut.is_some() {
            return None;
        }
        let is_wait = |event: &&Event| event.kind() == EventKind::OffCpu;
        let has_waits = self.descriptions().any(|event| is_wait(&event));
        let event = self.descriptions().find(|event| event.is_cpu_clock());
        let event = event.or(self.descriptions().find(|event| !is_wait(event)))?;
        let name = printable(&event.name);
        Some(if self.setup.unwatched_children {
            "the target gave no sample, but its children were not watched: add --children"
                .to_owned()
        } else if event.is_cpu_clock() {
            let cures = [
                (true, "record for longer"),
                (true, sample_more(event)),
                (!has_waits, "use --off-cpu to see what it waits for"),
            ];
            with_cures("the target was never sampled at work".to_owned(), cures)
        } else if event.records_every_hit() {
            format!("{name} never fired: check that the target reaches it while it is recorded")
        } else {
            format!("{name} gave no sample: record for longer, or record every hit with -c 1")
        })
    }

    /// The one of `names` whose flaw has the most weight.
    fn heaviest<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        flaw: fn(&'a str) -> Flaw<'a>,
    ) -> Option<&'a str> {
        let shares = names.map(|name| (self.share(flaw(name)).percent, name));
        shares.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
    }

    fn on_truncation(&self) -> Option<String> {
        let reasons = self.truncated_by_reason.keys().copied();
        let reason = self.heaviest(reasons, Flaw::TruncatedBy);
        let reason = reason.filter(|_| self.is_poor(Flaw::Truncated))?;
        let event = self.culprit(Flaw::TruncatedBy(reason))?;
        let share = self.share(Flaw::Truncated);
        let problem = |cause| format!("{share} has truncated stacks ({reason}), since {cause}");
        let (is_root, to_file) = (self.setup.privileged, self.setup.to_file);
        let (is_kernel_copy, is_chain) =
            (event.call_graph() == CallGraph::KernelCopy, !copies_stacks(event));
        let largest = if is_kernel_copy { KERNEL_COPY_BYTES } else { LARGEST_COPY_BYTES };
        let with_copies = match self.is_from_perf {
            true => "record with --call-graph dwarf",
            false => "record with --call-graph auto",
        };
        let with_bpf = "let pcollect copy stacks with BPF (docs/deep-stacks.md)";
        Some(match StackEnd::from_name(reason)? {
            StackEnd::CopyFull => with_cures(
                problem("they are deeper than the copy"),
                [
                    (event.stack_bytes < largest, &format!("raise {}", self.stack_size_flag())),
                    (is_kernel_copy && !is_root, "run pcollect as root, whose copies go past 64K"),
                    (is_kernel_copy && is_root && event.stack_bytes >= largest, with_bpf),
                ],
            ),
            StackEnd::CopyShort => with_cures(
                problem("the copy stops at a page that is not in memory"),
                [
                    (is_kernel_copy && !is_root, "run pcollect as root"),
                    (is_kernel_copy && is_root, with_bpf),
                ],
            ),
            StackEnd::NoUnwindInfo => with_cures(
                problem("some code has no unwind tables"),
                [(true, "build it with -fasynchronous-unwind-tables or frame pointers")],
            ),
            StackEnd::MissingFile => with_cures(
                problem("a binary is gone or changed"),
                [
                    (to_file && !self.setup.self_contained, "pipe pcollect straight into psym"),
                    (!self.setup.self_contained, "record with `pcollect --self-contained`"),
                    (!self.setup.debug_dirs, "give psym a copy with --sysroot or --debug-dir"),
                ],
            ),
            StackEnd::BrokenChain => with_cures(
                problem("some code keeps no frame pointer"),
                [
                    (is_chain, with_copies),
                    (!is_chain, "make a JIT runtime keep it (docs/languages.md)"),
                ],
            ),
            StackEnd::DepthLimit => {
                with_cures(problem("they are over the limit of depth"), [(is_chain, with_copies)])
            }
            StackEnd::Root
            | StackEnd::NotRecorded
            | StackEnd::UnmappedAddress
            | StackEnd::BadUnwindInfo
            | StackEnd::NoRegisters
            | StackEnd::ProbeTrampoline
            | StackEnd::ScriptUnread
            | StackEnd::ScriptBroken
            | StackEnd::UnknownCode
            | StackEnd::VirtualThread
            | StackEnd::Unknown => {
                format!("{share} has truncated stacks ({reason}): docs/languages.md explains why")
            }
        })
    }

    fn on_names(&self) -> Option<String> {
        let modules = self.unnamed_by_module.keys().map(String::as_str);
        let module = self.heaviest(modules, Flaw::UnnamedIn);
        let module = module.filter(|_| self.is_poor(Flaw::Unnamed))?;
        let (share, setup) = (self.share(Flaw::Unnamed), self.setup);
        let problem = format!("{share} is in code without names, most in {}", printable(module));
        Some(match module {
            // psym's notice about the runtime names the flag, if one is missing.
            "[jit]" => format!("{problem}: no perf map or jitdump names it (docs/languages.md)"),
            "[kernel]" => with_cures(
                problem,
                [(!setup.privileged, "record as root"), (!setup.vmlinux, "give psym --vmlinux")],
            ),
            "[unknown]" => with_cures(
                format!("{problem}, whose mappings were not recorded"),
                [(!setup.privileged, "record as the process's owner")],
            ),
            _ => with_cures(
                problem,
                [
                    (true, "install its debug info"),
                    (!setup.debug_dirs, "give psym --debug-dir"),
                    (!setup.debuginfod, "set DEBUGINFOD_URLS"),
                ],
            ),
        })
    }
}
