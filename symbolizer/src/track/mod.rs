//! The first stage: follows processes through time, and gives each sample its process's state.

mod areas;
mod catalog;
mod embedded;
mod handover;
mod machines;
mod processes;

use std::sync::Arc;

use crossbeam_channel::Receiver;
use perfpipe_binary::DebugSearch;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{
    self, DeferredStack, Record, Source, Step, VmBytecodes, VmCode, VmSite, VmStart,
};
use perfpipe_formats::{EventKind, Header};

use crate::chunk::{Chunk, Entry};
use crate::unwind::{Abi, ProbedCall, TrackedSample, Unwinder};
use catalog::ModuleCatalog;
use embedded::Assembly;
use machines::Machines;
use processes::Processes;

const CHUNK_STACK_BYTES: usize = 2 << 20;
const CHUNK_ENTRIES: usize = 256;
const CHUNK_FRAMES: usize = 1 << 14;

pub(crate) struct Tracker {
    catalog: ModuleCatalog,
    processes: Processes,
    assembly: Assembly,
    machines: Machines,
    header: Arc<Header>,
    /// For each event, whether it marks the entry of a function that has a return probe.
    guards_return: Vec<bool>,
    unwinder: Unwinder,
    chunk: Chunk,
    /// Chunks that have been written. Their memory is reused, and freed by the thread that took it.
    spent: Receiver<Chunk>,
    stack_bytes: usize,
}

impl Tracker {
    pub(crate) fn new(search: Arc<DebugSearch>, spent: Receiver<Chunk>) -> Self {
        let (processes, assembly, header, guards_return, chunk, stack_bytes) = Default::default();
        let (catalog, unwinder) = (ModuleCatalog::new(search), Unwinder::new());
        Self {
            catalog,
            processes,
            assembly,
            machines: Machines::default(),
            header,
            guards_return,
            unwinder,
            chunk,
            spent,
            stack_bytes,
        }
    }

    /// The chunks of the recording that `source` has just opened.
    pub(crate) fn follow(
        &mut self,
        header: Header,
        source: &mut dyn Source,
    ) -> impl Iterator<Item = Chunk> {
        let returns = header.events.iter().filter(|event| event.kind() == EventKind::Uretprobe);
        let returns: rustc_hash::FxHashSet<_> = returns.map(|event| &event.probe).collect();
        self.guards_return = (header.events.iter())
            .map(|event| event.kind() == EventKind::Uprobe && returns.contains(&event.probe))
            .collect();
        self.catalog.begin(&header);
        self.processes.clear();
        self.assembly = Assembly::default();
        self.machines = Machines::default();
        self.header = Arc::new(header);
        let mut is_over = false;
        std::iter::from_fn(move || {
            while !is_over {
                match source.step() {
                    Step::Record(record) => {
                        let is_sample = matches!(record, Record::Sample(_));
                        self.apply(record, is_sample.then(|| source.take_deferred()).flatten());
                    }
                    Step::End(end) => {
                        self.chunk.entries.push(Entry::End(end));
                        is_over = true;
                    }
                }
                let is_last_for_now = source.is_drained();
                let is_full = self.chunk.entries.len() >= CHUNK_ENTRIES
                    || self.stack_bytes >= CHUNK_STACK_BYTES
                    || self.chunk.frames.len() >= CHUNK_FRAMES;
                if is_over || is_full || is_last_for_now {
                    return Some(self.take_chunk(is_last_for_now));
                }
            }
            None
        })
    }

    fn take_chunk(&mut self, is_last_for_now: bool) -> Chunk {
        self.stack_bytes = 0;
        let mut next = self.spent.try_recv().unwrap_or_default();
        next.clear();
        let mut chunk = std::mem::replace(&mut self.chunk, next);
        chunk.unnamed.extend(self.unwinder.new_addresses());
        Chunk { header: Arc::clone(&self.header), is_last_for_now, ..chunk }
    }

    fn apply(&mut self, record: Record, deferred: Option<DeferredStack>) {
        let time_ns = record.time_ns();
        match record {
            Record::Sample(sample) => self.sample(*sample, deferred),
            Record::Switch(switch) => {
                let thread = Arc::clone(&self.processes.thread(switch.pid, switch.tid).0.identity);
                self.chunk.entries.push(Entry::Switch(switch, thread));
            }
            Record::Wakeup(wakeup) => {
                let (pid, tid) = (wakeup.waker_pid, wakeup.waker_tid);
                let waker =
                    (tid != 0).then(|| Arc::clone(&self.processes.thread(pid, tid).0.identity));
                self.chunk.entries.push(Entry::Wakeup(Box::new(wakeup), waker));
            }
            Record::Gap(gap) => {
                let thread = (gap.tid != 0).then(|| self.processes.owner_of(&gap));
                self.chunk.entries.push(Entry::Gap(gap, thread));
            }
            Record::Comm(comm) => self.processes.rename(&comm),
            Record::Arguments(arguments) => self.processes.set_arguments(arguments),
            Record::Cgroup(cgroup) => self.processes.define_cgroup(cgroup),
            Record::Fork(fork) => {
                let keys = self.processes.fork(&fork);
                self.chunk
                    .entries
                    .extend(keys.map(|(parent, child)| Entry::Inherit { parent, child }));
            }
            Record::Exit(exit) => {
                self.processes.exit(&exit);
                self.chunk.entries.push(Entry::Exit(exit));
            }
            Record::Mapping(mapping) => {
                let backing = self.catalog.backing(&mapping);
                self.processes.map(&mapping, backing);
                self.catalog.drop_unused(|| self.processes.modules());
            }
            Record::FileChunk(chunk) => self.file_chunk(&chunk),
            Record::Runtime(runtime) => self.processes.load_runtime(runtime),
            Record::Release(release) => self.catalog.release(release.file),
            Record::JitData(data) => {
                let (process, update) = self.processes.jit_data(&data);
                self.chunk.entries.push(Entry::Jit(process, update));
            }
            Record::CodePage(page) => {
                let rewrite = self.processes.code_page(&page);
                let entry = |(process, rewrite)| Entry::Rewrite(process, Box::new(rewrite));
                self.chunk.entries.extend(rewrite.map(entry));
            }
            Record::VmStart(VmStart { pid, .. })
            | Record::VmCode(VmCode { pid, .. })
            | Record::VmSite(VmSite { pid, .. })
            | Record::VmBytecodes(VmBytecodes { pid, .. }) => {
                let process = self.processes.key(pid);
                self.machines.apply(process, record, &mut self.chunk.entries);
            }
            other => self.chunk.entries.push(Entry::Other(Box::new(other))),
        }
        let retired = self.processes.retire(time_ns.unwrap_or(0));
        self.chunk
            .entries
            .extend(retired.inspect(|it| self.machines.retire(it)).map(Entry::Retire));
    }

    fn sample(&mut self, sample: raw::Sample, deferred: Option<DeferredStack>) {
        self.catalog.attach_debug_files();
        self.processes.set_cgroup(sample.pid, sample.cgroup);
        let (thread, space) = self.processes.thread(sample.pid, sample.tid);
        let probed_calls = thread.probed_calls.clone();
        if self.guards_return[sample.event as usize]
            && let Some(abi) = Abi::of_sample(self.header.architecture(), &sample)
            && let Some(call) = ProbedCall::entered(abi, &sample)
        {
            thread.enter(call, space);
        }
        if self.header.events[sample.event as usize].internal {
            return;
        }
        let stack_bytes: usize = sample.stack.iter().map(|region| region.bytes.len()).sum();
        let (identity, space) = (Arc::clone(&thread.identity), Arc::clone(space));
        let (frames, end, possible_caller, estimate) = (0..0, StackEnd::NotRecorded, None, None);
        let mut tracked = TrackedSample {
            sample,
            vm: self.machines.lend(space.process()),
            thread: identity,
            space,
            probed_calls,
            frames,
            end,
            possible_caller,
            estimate,
        };
        if tracked.vm.is_none() && (deferred.is_some() || thread.handover.pays(stack_bytes)) {
            self.stack_bytes += stack_bytes;
            self.chunk.unwalked.push((self.chunk.entries.len(), deferred));
        } else {
            self.unwinder.unwind(&mut tracked, &self.header, &mut self.chunk.frames);
            thread.handover.note_walk(stack_bytes, tracked.frames.len());
        }
        self.machines.take_back(tracked.space.process(), tracked.vm.take());
        self.chunk.entries.push(Entry::Sample(tracked));
    }

    fn file_chunk(&mut self, chunk: &raw::FileChunk) {
        let replaced = self.assembly.add(chunk).and_then(|image| match image {
            Some(image) => self.catalog.embed(chunk, image),
            None => Ok(None),
        });
        match replaced {
            Ok(Some((old, new))) => self.processes.replace(old, &new),
            Ok(None) => {}
            Err(cause) => {
                let path = self.catalog.path_of(chunk);
                let text = format!("the stream's copy of {path} is of no use: {cause}");
                self.chunk.entries.push(Entry::Warning(text));
            }
        }
    }
}
