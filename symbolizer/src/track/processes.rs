//! The live processes and threads, with their names and address spaces.

use std::collections::VecDeque;
use std::sync::Arc;

use perfpipe_formats::raw::{
    Arguments, Cgroup, CodePage, Comm, Exit, Fork, Gap, JitData, Mapping, Runtime,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::areas::{self, Change};
use super::handover::Handover;
use crate::address::RunAddress;
use crate::code_pages::Page;
use crate::jit;
use crate::module::{Content, Module};
use crate::space::{AddressSpace, Backing, ProcessKey};
use crate::thread::ThreadInfo;
use crate::unwind::ProbedCall;

/// The kernel still samples a thread after its exit record, and Java's names come later still.
const LINGER_NS: u64 = 3_000_000_000;
/// The kernel itself probes no returns nested more deeply.
const PROBED_CALLS: usize = 64;
/// Past this many, the cgroups that no process is in are forgotten. `pcollect` does so sooner.
const MOST_CGROUPS: usize = 1 << 18;

pub(super) struct Thread {
    pub(super) identity: Arc<ThreadInfo>,
    /// Outermost first. Calls that have returned stay until a later one takes their place.
    pub(super) probed_calls: Vec<ProbedCall>,
    pub(super) handover: Handover,
    exit_ns: u64,
}

impl Thread {
    pub(super) fn enter(&mut self, call: ProbedCall, space: &AddressSpace) {
        // A probed function that ends by jumping to another has been diverted already.
        let module = space.module(RunAddress(call.return_address));
        if module.is_some_and(|module| matches!(module.content(), Content::KernelPage)) {
            return;
        }
        self.probed_calls.retain(|outer| outer.caller_sp > call.caller_sp);
        if self.probed_calls.len() < PROBED_CALLS {
            self.probed_calls.push(call);
        }
    }
}

struct Process {
    name: Arc<str>,
    arguments: Option<Arc<str>>,
    cgroup: Option<Arc<str>>,
    space: Arc<AddressSpace>,
    threads: FxHashMap<u32, Thread>,
    jit: jit::Decoder,
}

#[derive(Default)]
pub(super) struct Processes {
    by_pid: FxHashMap<u32, Process>,
    cgroups: FxHashMap<u64, Arc<str>>,
    exited: VecDeque<Exit>,
    retired: Vec<ProcessKey>,
    /// The last number given to a process or to a version of a space.
    counter: u64,
}

impl Processes {
    /// Forgets a recording. Numbers go on, since workers still have the old ones cached.
    pub(super) fn clear(&mut self) {
        *self = Self { counter: self.counter, ..Self::default() };
    }

    /// A thread, known before or not, and its process's memory.
    pub(super) fn thread(&mut self, pid: u32, tid: u32) -> (&mut Thread, &Arc<AddressSpace>) {
        let Process { name, arguments, cgroup, space, threads, .. } = self.process(pid);
        let thread = threads.entry(tid).or_insert_with(|| new_thread(pid, tid, name, name));
        let address = |text: &Option<Arc<str>>| text.as_deref().map(str::as_ptr);
        if !Arc::ptr_eq(&thread.identity.process_name, name)
            || address(&thread.identity.arguments) != address(arguments)
            || address(&thread.identity.cgroup) != address(cgroup)
        {
            thread.identity = Arc::new(ThreadInfo {
                arguments: arguments.clone(),
                cgroup: cgroup.clone(),
                process_name: Arc::clone(name),
                ..(*thread.identity).clone()
            });
        }
        (thread, space)
    }

    pub(super) fn key(&mut self, pid: u32) -> ProcessKey {
        self.process(pid).space.process
    }

    /// The thread whose time a gap is. A gap that states its names may outlive its process.
    pub(super) fn owner_of(&mut self, gap: &Gap) -> Arc<ThreadInfo> {
        if gap.name.is_empty() {
            return Arc::clone(&self.thread(gap.pid, gap.tid).0.identity);
        }
        let [name, process_name] =
            [&gap.name, &gap.process_name].map(|it| String::from_utf8_lossy(it).into());
        let cgroup = self.by_pid.get(&gap.pid).and_then(|process| process.cgroup.clone());
        let identity = new_thread(gap.pid, gap.tid, &name, &process_name).identity;
        Arc::new(ThreadInfo { cgroup, ..Arc::unwrap_or_clone(identity) })
    }

    pub(super) fn rename(&mut self, comm: &Comm) {
        let Comm { pid, tid, .. } = *comm;
        let name: Arc<str> = String::from_utf8_lossy(&comm.name).into();
        if comm.exec {
            let cgroup = self.by_pid.get(&pid).and_then(|process| process.cgroup.clone());
            self.start_process(pid, Arc::clone(&name), AddressSpace::default());
            self.process(pid).cgroup = cgroup;
        } else if pid == tid {
            self.process(pid).name = Arc::clone(&name);
        }
        let (thread, _) = self.thread(pid, tid);
        thread.identity = Arc::new(ThreadInfo { name, ..(*thread.identity).clone() });
    }

    pub(super) fn define_cgroup(&mut self, cgroup: Cgroup) {
        if self.cgroups.len() > MOST_CGROUPS {
            self.cgroups.retain(|_, path| Arc::strong_count(path) > 1);
        }
        self.cgroups.insert(cgroup.id, cgroup.path.into());
    }

    /// Says that a sample of `pid` was in the cgroup `id`.
    pub(super) fn set_cgroup(&mut self, pid: u32, id: u64) {
        if id != 0 {
            self.process(pid).cgroup = self.cgroups.get(&id).cloned();
        }
    }

    pub(super) fn set_arguments(&mut self, arguments: Arguments) {
        self.process(arguments.pid).arguments = Some(arguments.text.into());
    }

    /// Returns the parent and the child if a process is born.
    pub(super) fn fork(&mut self, fork: &Fork) -> Option<(ProcessKey, ProcessKey)> {
        let Fork { pid, tid, parent_pid, parent_tid, .. } = *fork;
        let parent = self.by_pid.get(&parent_pid);
        let creator = parent.and_then(|parent| parent.threads.get(&parent_tid));
        let name = creator.map(|it| &it.identity.name).or(parent.map(|it| &it.name)).cloned();
        let name = name.unwrap_or_else(|| placeholder(pid));
        let mut probed_calls = Vec::new();
        let is_process = pid != parent_pid && pid == tid;
        let parent_key = parent.map(|parent| parent.space.process).filter(|_| is_process);
        if is_process {
            probed_calls.extend(creator.into_iter().flat_map(|it| &it.probed_calls));
            let space = parent.map(|parent| AddressSpace::clone(&parent.space)).unwrap_or_default();
            let arguments = parent.and_then(|parent| parent.arguments.clone());
            let cgroup = parent.and_then(|parent| parent.cgroup.clone());
            self.start_process(pid, Arc::clone(&name), space);
            self.process(pid).arguments = arguments;
            self.process(pid).cgroup = cgroup;
        }
        let process = self.process(pid);
        let thread = Thread { probed_calls, ..new_thread(pid, tid, &name, &process.name) };
        process.threads.insert(tid, thread);
        Some((parent_key?, process.space.process))
    }

    pub(super) fn exit(&mut self, exit: &Exit) {
        let (thread, _) = self.thread(exit.pid, exit.tid);
        thread.identity = Arc::new(ThreadInfo { has_exited: true, ..(*thread.identity).clone() });
        thread.exit_ns = exit.time_ns;
        self.exited.push_back(*exit);
    }

    /// Applies a mapping, whose `backing` is `None` if it holds no code.
    pub(super) fn map(&mut self, mapping: &Mapping, backing: Option<Backing>) {
        let area = match areas::change(&self.process(mapping.pid).space, mapping, backing) {
            Change::None => return,
            Change::Unmap => None,
            Change::Map(area) => Some(area),
        };
        let space = self.change(mapping.pid);
        space.remove(mapping.start, mapping.start.saturating_add(mapping.length));
        if let Some(area) = area {
            space.program = space.program.take().or_else(|| Some(area.module()?.path[..].into()));
            space.insert(area);
        }
    }

    /// Takes in a page of generated code, and tells how it differs from the one that it replaces.
    pub(super) fn code_page(&mut self, page: &CodePage) -> Option<(ProcessKey, jit::Rewrite)> {
        if page.bytes.len() != CodePage::BYTES || CodePage::start_of(page.address) != page.address {
            return None;
        }
        if let Some(area) = areas::moved_library(&self.process(page.pid).space, page) {
            let space = self.change(page.pid);
            space.remove(area.start, area.end);
            space.insert(area);
        }
        self.counter += 1;
        let new = Page { serial: self.counter, bytes: page.bytes.clone() };
        let space = Arc::make_mut(&mut self.process(page.pid).space);
        space.area(RunAddress(page.address)).filter(|area| area.module().is_none())?;
        let old = space.code.insert(page.address, new)?;
        Some((space.process, jit::Rewrite::between(&old.bytes, page)?))
    }

    pub(super) fn jit_data(&mut self, data: &JitData) -> (ProcessKey, jit::Update) {
        let process = self.process(data.pid);
        let (key, update) = (process.space.process, process.jit.decode(data));
        if !process.space.has_stubs && update.functions.iter().any(jit::Function::is_stub) {
            self.change(data.pid).has_stubs = true;
        }
        (key, update)
    }

    pub(super) fn load_runtime(&mut self, runtime: Runtime) {
        if runtime.has_script_frames || !runtime.eval_loop.is_empty() {
            let pid = runtime.pid;
            self.change(pid).interpreter = Some(Arc::new(runtime));
        }
    }

    pub(super) fn replace(&mut self, old: u32, new: &Arc<Module>) {
        let maps_it = |process: &Process| process.space.modules().any(|it| it.serial == old);
        let affected = self.by_pid.iter().filter(|(_, process)| maps_it(process));
        for pid in affected.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.change(pid).replace(old, new);
        }
    }

    /// The serial numbers of the modules that are mapped.
    pub(super) fn modules(&self) -> FxHashSet<u32> {
        let modules = self.by_pid.values().flat_map(|process| process.space.modules());
        modules.map(|module| module.serial).collect()
    }

    /// Drops the threads that exited long before `now_ns`, and gives the processes that are over.
    pub(super) fn retire(&mut self, now_ns: u64) -> impl Iterator<Item = ProcessKey> {
        while let Some(exit) =
            self.exited.pop_front_if(|exit| now_ns.saturating_sub(exit.time_ns) > LINGER_NS)
        {
            let Some(process) = self.by_pid.get_mut(&exit.pid) else { continue };
            // The thread's number may have gone to a new one since.
            let is_same =
                |thread: &Thread| thread.identity.has_exited && thread.exit_ns == exit.time_ns;
            if process.threads.get(&exit.tid).is_some_and(is_same) {
                process.threads.remove(&exit.tid);
                // The switch away from a thread that has been reaped carries this as its number.
                process.threads.remove(&u32::MAX);
            }
            if process.threads.is_empty() {
                self.retired.push(process.space.process);
                self.by_pid.remove(&exit.pid);
            }
        }
        self.retired.drain(..)
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.by_pid.entry(pid).or_insert_with(|| {
            self.counter += 1;
            new_process(self.counter, placeholder(pid), AddressSpace::default())
        })
    }

    fn start_process(&mut self, pid: u32, name: Arc<str>, space: AddressSpace) {
        self.counter += 1;
        let former = self.by_pid.insert(pid, new_process(self.counter, name, space));
        self.retired.extend(former.map(|process| process.space.process));
    }

    fn change(&mut self, pid: u32) -> &mut AddressSpace {
        self.counter += 1;
        let version = self.counter;
        let space = Arc::make_mut(&mut self.process(pid).space);
        space.version = version;
        space
    }
}

fn new_process(key: u64, name: Arc<str>, mut space: AddressSpace) -> Process {
    space.process = ProcessKey(key);
    let (threads, jit) = Default::default();
    Process { name, arguments: None, cgroup: None, space: Arc::new(space), threads, jit }
}

fn new_thread(pid: u32, tid: u32, name: &Arc<str>, process_name: &Arc<str>) -> Thread {
    let (name, process_name) = (Arc::clone(name), Arc::clone(process_name));
    let identity = Arc::new(ThreadInfo {
        pid,
        tid,
        name,
        process_name,
        arguments: None,
        cgroup: None,
        has_exited: false,
    });
    Thread { identity, probed_calls: Vec::new(), handover: Handover::default(), exit_ns: 0 }
}

/// The name of a process that the stream has not named, as perf has it.
fn placeholder(pid: u32) -> Arc<str> {
    if pid == 0 { "swapper".into() } else { format!(":{}", pid as i32).into() }
}
