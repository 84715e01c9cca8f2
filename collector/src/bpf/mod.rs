//! Loads the programs of `collector/bpf`, whose compiled objects are part of this crate.

pub(crate) mod members;
pub(crate) mod missed;
mod offsets;
pub(crate) mod records;
pub(crate) mod wakeups;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya_obj::btf::BtfFeatures;
use aya_obj::generated::bpf_prog_type;
use aya_obj::{EbpfSectionKind, Object, ProgramSection};
use rustix::thread::CapabilitySet;

use crate::btf::Btf;
use crate::sys::bpf::{Map, Program, ProgramCode, load_btf};

#[cfg(target_arch = "x86_64")]
const OBJECT: &[u8] = include_bytes!("../../bpf/objects/x86_64.o");
#[cfg(target_arch = "aarch64")]
const OBJECT: &[u8] = include_bytes!("../../bpf/objects/aarch64.o");
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OBJECT: &[u8] = &[];

/// Why BPF cannot be used here. Each reads as the end of a sentence that starts "BPF".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("takes CAP_BPF and CAP_PERFMON: {}", crate::privilege::cure(CapabilitySet::BPF | CapabilitySet::PERFMON))]
    NotPermitted,
    #[error("is used only on x86-64 and aarch64")]
    Architecture,
    #[error("needs a kernel built with CONFIG_DEBUG_INFO_BTF ({0})")]
    NoBtf(io::Error),
    #[error("needs a member {1} in the kernel's {0}, which this kernel lacks")]
    NoMember(&'static str, &'static str),
    #[error("needs Linux 5.17 or later, and the kernel said: {0}")]
    Refused(String),
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EPERM) => Self::NotPermitted,
            _ => Self::Refused(error.to_string()),
        }
    }
}

/// The object, while its settings and the sizes of its maps can still change.
pub(crate) struct Builder {
    object: Object,
    btf: OwnedFd,
    kernel: Option<Btf>,
}

impl Builder {
    /// Fails at once for a user who may not use BPF.
    pub(crate) fn new() -> Result<Self, Unavailable> {
        if OBJECT.is_empty() {
            return Err(Unavailable::Architecture);
        }
        let mut object = Object::parse(OBJECT).expect("the object is valid");
        let features = BtfFeatures::new(true, true, true, true, true, true, true, true);
        let btf = object.fixup_and_sanitize_btf(&features).ok().flatten();
        let btf = load_btf(&btf.expect("the object has BTF").to_bytes())?;
        Ok(Self { object, btf, kernel: None })
    }

    /// Sets a constant that the C source declares as a `SETTING`.
    pub(crate) fn set(&mut self, name: &str, value: u32) {
        let must_exist = true;
        let value = value.to_ne_bytes();
        let settings = HashMap::from([(name, (&value[..], must_exist))]);
        self.object.patch_map_data(settings).expect("the object has the setting");
    }

    /// Tells the programs where the running kernel keeps the members that they read.
    pub(crate) fn set_kernel_offsets(&mut self) -> Result<(), Unavailable> {
        let btf = Btf::kernel().map_err(Unavailable::NoBtf)?;
        for &(setting, structure, member) in offsets::MEMBERS {
            let offset = btf.offset(structure, member);
            self.set(setting, offset.ok_or(Unavailable::NoMember(structure, member))?);
        }
        self.kernel = Some(btf);
        Ok(())
    }

    /// The same for members that the programs can do without. They get 0 if any is missing.
    fn set_optional_offsets(&mut self, members: &[(&str, &str, &str)]) {
        let find =
            |&(setting, of, member)| Some((setting, self.kernel.as_ref()?.offset(of, member)?));
        let offsets: Option<Vec<_>> = members.iter().map(find).collect();
        offsets.into_iter().flatten().for_each(|(setting, offset)| self.set(setting, offset));
    }

    /// The definition of a map.
    pub(crate) fn map(&mut self, name: &str) -> &mut aya_obj::Map {
        self.object.maps.get_mut(name).expect("the object has the map")
    }

    /// Makes the maps, and links the programs to them and to the functions that they call.
    pub(crate) fn finish(self) -> Result<Programs, Unavailable> {
        let Self { mut object, btf, kernel } = self;
        let task_iterator = kernel.and_then(|it| it.function_id("bpf_iter_task")).unwrap_or(0);
        let definitions = std::mem::take(&mut object.maps);
        let mut maps = HashMap::new();
        for (name, definition) in &definitions {
            let map = Map::new(definition)?;
            if definition.section_kind() == EbpfSectionKind::Rodata {
                map.set(0, definition.data())?;
                map.freeze()?;
            }
            maps.insert(name.clone(), map);
        }
        let code: HashSet<usize> = object.functions.keys().map(|&(section, _)| section).collect();
        let created = definitions
            .iter()
            .map(|(name, definition)| (name.as_str(), maps[name].as_fd().as_raw_fd(), definition));
        object.relocate_maps(created, &code).expect("the object defines its maps");
        object.relocate_calls(&code).expect("the object defines its functions");
        Ok(Programs { object, btf, task_iterator, maps })
    }
}

/// One set of maps, and the programs that can be loaded to use them.
pub(crate) struct Programs {
    object: Object,
    btf: OwnedFd,
    /// The id, in the kernel's BTF, of what an iterator over tasks attaches to.
    task_iterator: u32,
    maps: HashMap<String, Map>,
}

impl Programs {
    pub(crate) fn map(&self, name: &str) -> &Map {
        &self.maps[name]
    }

    /// Lets the programs know the target's cgroup with this `index`. The kernel refuses a cgroup of
    /// version 1, whose tasks are then known only by name as wakers.
    pub(crate) fn add_cgroup(&self, index: u32, folder: BorrowedFd<'_>) {
        drop(self.map("cgroups").set_event(index, folder));
    }

    /// Has the kernel verify the program that the C source calls `name`.
    pub(crate) fn load(&self, name: &str) -> Result<Program, Unavailable> {
        let program = &self.object.programs[name];
        let code = ProgramCode {
            program_type: match program.section {
                ProgramSection::PerfEvent => bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT,
                ProgramSection::UProbe { .. } => bpf_prog_type::BPF_PROG_TYPE_KPROBE,
                ProgramSection::TracePoint => bpf_prog_type::BPF_PROG_TYPE_TRACEPOINT,
                ProgramSection::RawTracePoint => bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
                ProgramSection::Iter { .. } => bpf_prog_type::BPF_PROG_TYPE_TRACING,
                ref other => unreachable!("no program is of the kind {other:?}"),
            },
            iterator: matches!(program.section, ProgramSection::Iter { .. })
                .then_some(self.task_iterator),
            function: &self.object.functions[&program.function_key()],
            licence: &program.license,
            btf: self.btf.as_fd(),
        };
        code.load(&mut []).map_err(|error| explain(&code, error))
    }
}

/// Loads a refused program again, for the last line of the verifier's log.
fn explain(code: &ProgramCode<'_>, error: io::Error) -> Unavailable {
    let mut log = vec![0; 8 << 20];
    drop(code.load(&mut log));
    let log = String::from_utf8_lossy(&log[..memchr::memchr(0, &log).unwrap_or(0)]);
    match log.lines().rev().find(|line| !line.starts_with("processed ")) {
        Some(line) => Unavailable::Refused(line.to_owned()),
        None => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::records::{Fragment, MissedThread, StackOwner, ThreadRegisters, WaitSite, Wakeup};
    use super::*;

    #[test]
    fn records_are_laid_out_as_in_the_c_header() {
        let btf = Btf::parse(Object::parse(OBJECT).unwrap().btf.unwrap().to_bytes()).unwrap();
        macro_rules! compare {
            ($rust:ty, $c:literal: $($member:ident),*) => {$(
                let in_c = btf.offset($c, stringify!($member));
                assert_eq!(in_c, Some(offset_of!($rust, $member) as u32), stringify!($member));
            )*};
        }
        compare!(Fragment, "fragment": stack_pointer, low, high, address, bias, same, fresh, flags);
        compare!(Fragment, "fragment": workspace, is_probe);
        compare!(ThreadRegisters, "thread_registers": tid, is_32_bit, values);
        compare!(MissedThread, "missed_thread": pid, tid, cpu_ns, name, process_name);
        compare!(Wakeup, "wakeup": tid, is_new, waker_kind, waker_pid, waker_tid, waker_name, file);
        compare!(WaitSite, "waiter": tid, site);
        compare!(StackOwner, "stack_owner": wakes, lends_to);
        let in_workspace = |member| btf.offset("workspace", member).unwrap() as usize;
        assert_eq!(in_workspace("page") - in_workspace("fragment"), size_of::<Fragment>());
    }
}
