//! The kernel's tracing file system, which lists tracepoints and takes the definitions of probes.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use perf_event_open_sys::bindings as abi;
use perfpipe_formats::tracepoint::Format;
use perfpipe_formats::{Event, EventKind};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};
use rustix::thread::CapabilitySet;

use super::error::{Error, Result, refuse};
use super::{Counter, ResolvedEvent};
use crate::directory::names_in;
use crate::privilege::cure;

const MOUNT_POINTS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

/// The function tracer's own record types, which `perf_event_open` does not deliver.
const TRACER_SUBSYSTEM: &str = "ftrace";

/// Each run defines its probes in a subsystem of its own, whose name starts like this.
pub(super) const PROBE_GROUP_PREFIX: &str = "perfpipe_";

pub(super) struct Tracefs {
    root: PathBuf,
    /// A mount that is attached nowhere: only this descriptor reaches it, and it ends with it.
    _private_mount: Option<OwnedFd>,
}

impl Tracefs {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let mut folders = MOUNT_POINTS.iter().map(|folder| root.join(folder));
        if let Some(root) = folders.find(|folder| fs::read_dir(folder.join("events")).is_ok()) {
            return Ok(Self { root, _private_mount: None });
        }
        match private_mount() {
            Ok(mount) => {
                let root = format!("/proc/self/fd/{}", mount.as_raw_fd()).into();
                Ok(Self { root, _private_mount: Some(mount) })
            }
            Err(rustix::io::Errno::NODEV) => {
                refuse!("this kernel was built without tracing (CONFIG_EVENT_TRACING)")
            }
            Err(error) => refuse!(
                "tracefs, which describes tracepoints and probes, can be neither read at \
                 /sys/kernel/tracing nor mounted ({error}); {}",
                cure(CapabilitySet::SYS_ADMIN)
            ),
        }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Each `SUBSYSTEM:NAME` that `pattern` matches, sorted.
    pub(super) fn matching(&self, pattern: &str) -> Result<Vec<String>> {
        let (subsystems, names) = pattern.split_once(':').unwrap_or((pattern, "*"));
        let compile = |text| glob::Pattern::new(text).map_err(|error| Error::new(error.msg));
        let (subsystems, names) = (compile(subsystems)?, compile(names)?);
        let events = self.path("events");
        let mut found = Vec::new();
        for subsystem in names_in(&events) {
            let is_hidden =
                subsystem == TRACER_SUBSYSTEM || subsystem.starts_with(PROBE_GROUP_PREFIX);
            if subsystems.matches(&subsystem) && !is_hidden {
                let inside = names_in(&events.join(&subsystem)).into_iter();
                let inside = inside.filter(|name| name != "enable" && name != "filter");
                found.extend(
                    inside.filter(|n| names.matches(n)).map(|n| format!("{subsystem}:{n}")),
                );
            }
        }
        Ok(found)
    }

    pub(super) fn format(&self, tracepoint: &str) -> Result<Format> {
        let file = self.path(&format!("events/{}/format", tracepoint.replacen(':', "/", 1)));
        match fs::read_to_string(file) {
            Ok(text) => Format::parse(&text).map_err(Error::new),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                refuse!(
                    "tracefs does not let you read about {tracepoint}; {}",
                    cure(CapabilitySet::DAC_READ_SEARCH)
                )
            }
            Err(error) => refuse!("cannot read the format of {tracepoint}: {error}"),
        }
    }

    /// The event `tracepoint`, which is a probe's if `kind` says so.
    pub(super) fn event(&self, tracepoint: &str, kind: EventKind) -> Result<ResolvedEvent> {
        let format = self.format(tracepoint)?;
        let mut counter = Counter::new(abi::PERF_TYPE_TRACEPOINT, format.id);
        counter.attr.sample_type = abi::PERF_SAMPLE_RAW.into();
        let mut event = ResolvedEvent::new(tracepoint, kind, Event::EVENTS, vec![counter]);
        event.description.fields = format.fields;
        Ok(event)
    }
}

fn private_mount() -> rustix::io::Result<OwnedFd> {
    let context = mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
}
