//! Defines probes in tracefs, and sees to it that they go away.
//!
//! A probe from the `uprobe` or `kprobe` PMU would vanish with its descriptor, but it cannot be
//! inherited: the kernel sets it up anew inside the target's `fork`, and fails the `fork`. One from
//! tracefs inherits like any tracepoint. It touches no code unless an event is open on it, so all
//! that can outlive this process is its entry. A cleanup process removes that, and if the cleanup
//! process is killed too, the next run does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::SystemTime;

use rustix::thread::CapabilitySet;

use crate::directory::names_in;
use crate::events::error::{Error, Result, refuse};
use crate::events::tracefs::{PROBE_GROUP_PREFIX, Tracefs};
use crate::privilege::cure;
use crate::sys::probe_cleanup::ProbeCleanup;

/// The probes of this run.
pub(super) struct Definitions {
    group: String,
    count: usize,
    removals: File,
    cleanup: ProbeCleanup,
    /// Every run that has probes holds a shared lock on tracefs.
    _lock: File,
}

/// `space` is `u` or `k`.
pub(in crate::events) fn may_define(tracefs: &Tracefs, space: &str) -> bool {
    appending(tracefs, &format!("{space}probe_events")).is_ok()
}

/// Truncating one of these files would remove everyone's probes.
fn appending(tracefs: &Tracefs, name: &str) -> Result<File> {
    File::options().append(true).open(tracefs.path(name)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(format!(
            "this kernel was built without such probes (CONFIG_{})",
            name.to_uppercase()
        )),
        _ => Error::new(format!(
            "cannot write to {name} in tracefs ({error}), as probes need to; {}",
            cure(CapabilitySet::DAC_OVERRIDE)
        )),
    })
}

fn removal(group: &str, name: &str) -> String {
    format!("-:{group}/{name}\n")
}

impl Definitions {
    pub(super) fn new(tracefs: &Tracefs) -> Result<Self> {
        let failed = |error: io::Error| Error::new(format!("cannot prepare for probes: {error}"));
        let removals = appending(tracefs, "dynamic_events")?;
        let lock = File::open(tracefs.path("")).map_err(failed)?;
        if lock.try_lock().is_ok() {
            remove_leftovers(tracefs, &removals);
        }
        lock.lock_shared().map_err(failed)?;
        // Containers share tracefs, but not their pids.
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        Ok(Self {
            group: format!("{PROBE_GROUP_PREFIX}{}_{nanoseconds:x}", std::process::id()),
            count: 0,
            cleanup: ProbeCleanup::start(&removals).map_err(failed)?,
            removals,
            _lock: lock,
        })
    }

    /// Defines one probe that fires at all of `sites`, each with its arguments, and gives its name
    /// as a tracepoint. `form` is `p` for an entry probe, and `r…` for a return probe.
    pub(super) fn add(
        &mut self,
        tracefs: &Tracefs,
        space: &str,
        form: &str,
        sites: &[String],
    ) -> Result<String> {
        let mut file = appending(tracefs, &format!("{space}probe_events"))?;
        if self.count == ProbeCleanup::MOST_LINES {
            refuse!("one run takes at most {} probes", ProbeCleanup::MOST_LINES);
        }
        let (group, name) = (&self.group, format!("p{}", self.count));
        self.count += 1;
        self.cleanup.leave(&removal(group, &name)).map_err(Error::new)?;
        for site in sites {
            let head = format!("{form}:{group}/{name} ");
            if let Err(error) = file.write_all(format!("{head}{site}\n").as_bytes()) {
                let cause = logged_cause(tracefs, &head).unwrap_or_else(|| error.to_string());
                refuse!("the kernel refuses the probe: {cause}");
            }
        }
        Ok(format!("{group}:{name}"))
    }
}

/// The kernel's log has a line with the cause, then one with the command.
fn logged_cause(tracefs: &Tracefs, command: &str) -> Option<String> {
    let log = fs::read_to_string(tracefs.path("error_log")).ok()?;
    let (line, _) =
        log.lines().zip(log.lines().skip(1)).find(|(_, next)| next.contains(command))?;
    Some(line.split_once("error: ")?.1.to_owned())
}

fn remove_leftovers(tracefs: &Tracefs, mut removals: &File) {
    let events = tracefs.path("events");
    for group in names_in(&events).iter().filter(|group| group.starts_with(PROBE_GROUP_PREFIX)) {
        for name in names_in(&events.join(group)).iter().filter(|name| name.starts_with('p')) {
            // One that another tool has opened stays for a later run.
            let _ = removals.write_all(removal(group, name).as_bytes());
        }
    }
}

impl Drop for Definitions {
    fn drop(&mut self) {
        for index in 0..self.count {
            // One that is still open is left to the cleanup process.
            let _ = self.removals.write_all(removal(&self.group, &format!("p{index}")).as_bytes());
        }
    }
}
