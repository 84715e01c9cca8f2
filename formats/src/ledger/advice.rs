//! Puts a ledger into words: the totals, and what to do about a poor profile.

use std::fmt;

use super::Ledger;
use crate::named::StackEnd;
use crate::text::{counted, printable};

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, kernel, guest, idle, lost, throttled, truncated, unnamed, .. } = self;
        write!(
            f,
            "{} ({user} user, {kernel} kernel, {guest} guest, {idle} idle), {lost} lost, \
             {throttled} throttled, {truncated} truncated, {unnamed} unnamed",
            counted(self.samples, "sample")
        )?;
        if self.skipped > 0 {
            write!(f, ", {} skipped by the kernel", counted(self.skipped, "tick"))?;
        }
        if self.unseen_kernel_ns >= 1_000_000 {
            write!(f, ", {} ms in the kernel unseen", self.unseen_kernel_ns / 1_000_000)?;
        }
        Ok(())
    }
}

impl Ledger {
    /// If the profile is poor, one line with the gravest cause and its cure.
    pub fn advice(&self) -> Option<String> {
        self.on_loss()
            .or_else(|| self.on_emptiness())
            .or_else(|| self.on_truncation())
            .or_else(|| self.on_unseen_time())
            .or_else(|| self.on_names())
    }

    fn on_loss(&self) -> Option<String> {
        let share = percent(self.lost, self.samples.saturating_add(self.lost));
        if share >= 1.0 && self.lost_in_queue > self.lost / 2 {
            Some(format!(
                "{share:.1}% of the samples were lost because the pipe was read too slowly: \
                 record to a file with `pcollect -o FILE`, or lower -F"
            ))
        } else if share >= 1.0 {
            Some(format!(
                "{share:.1}% of the samples were lost because the kernel's rings were full: \
                 lower -F or --stack-size, or enlarge the rings with -m"
            ))
        } else if percent(self.throttled, self.samples) >= 0.1 {
            Some(format!(
                "the kernel throttled sampling {}, so busy stretches are under-counted: lower -F",
                counted(self.throttled, "time")
            ))
        } else if percent(self.skipped, self.samples) >= 5.0 {
            Some(format!(
                "the kernel's timer ran late, and {} gave no sample: lower -F, or record on a \
                 machine that is less busy",
                counted(self.skipped, "tick")
            ))
        } else {
            None
        }
    }

    fn on_emptiness(&self) -> Option<String> {
        (self.samples == self.idle && self.cut.is_none()).then(|| {
            "the target was never sampled at work: record for longer or raise -F, or use \
             --off-cpu to see what it waits for"
                .to_owned()
        })
    }

    fn on_truncation(&self) -> Option<String> {
        let share = percent(self.truncated, self.samples - self.idle);
        let (reason, _) = self.truncated_by_reason.iter().max_by_key(|(_, count)| **count)?;
        let cure = match StackEnd::from_name(reason)? {
            StackEnd::CopyFull => {
                "they are deeper than the copy; raise --stack-size, which as root goes past 64K"
            }
            StackEnd::CopyShort => {
                "the kernel's copy stops at an untouched page; as root, pcollect steps over them"
            }
            StackEnd::NoUnwindInfo => {
                "some code has no unwind tables; build it with -fasynchronous-unwind-tables or \
                 frame pointers"
            }
            StackEnd::MissingFile => {
                "a binary is gone or changed; pipe pcollect straight into psym, or record with \
                 --self-contained"
            }
            StackEnd::BrokenChain => {
                "some code keeps no frame pointer; record with --call-graph auto, and give a JIT \
                 runtime its flag"
            }
            StackEnd::DepthLimit => "they are too deep for a chain; record with --call-graph auto",
            _ => "docs/languages.md explains that reason",
        };
        (share >= 5.0)
            .then(|| format!("{share:.1}% of the stacks are truncated ({reason}): {cure}"))
    }

    fn on_unseen_time(&self) -> Option<String> {
        // Where the event is not a clock, the counter's enabled time is the target's CPU time.
        let cpu_ns = self.events.iter().map(|event| event.enabled_ns).max()?;
        let share = percent(self.unseen_kernel_ns, cpu_ns.max(self.unseen_kernel_ns));
        (share >= 20.0).then(|| {
            format!(
                "{share:.0}% of the CPU time was in the kernel, which this user may not sample: \
                 record as root, or after `sudo sysctl kernel.perf_event_paranoid=1`"
            )
        })
    }

    fn on_names(&self) -> Option<String> {
        let share = percent(self.unnamed, self.samples - self.idle);
        let (module, _) = self.unnamed_by_module.iter().max_by_key(|(_, count)| **count)?;
        let cure = match module.as_str() {
            "[jit]" => "start the runtime with its flag for perf maps (docs/languages.md)",
            "[kernel]" => "record as root, or give psym --vmlinux",
            "[unknown]" => "their mappings were not recorded; record as the process's owner",
            _ => "install its debug info, or give psym --debug-dir or DEBUGINFOD_URLS",
        };
        let module = printable(module);
        (share >= 10.0)
            .then(|| format!("{share:.1}% of the samples have no name, most in {module}: {cure}"))
    }
}
