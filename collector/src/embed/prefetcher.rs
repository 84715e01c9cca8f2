//! Gets hold of what a mapping refers to the moment that it is seen, ahead of the sorter.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use perfpipe_binary::archive;
use perfpipe_binary::file_io::{self, Hung, Job};
use perfpipe_formats::raw::{JitFormat, Mapping, Record};
use rustc_hash::FxHashMap;

use super::arguments::ArgumentReader;
use super::file_time::{self, SECOND};
use super::files::{self, Miss, PinnedFile, Policy};
use super::jit::{self, PerfMapLocation, Tail};
use super::vdso;
use crate::Clock;
use crate::runtimes::{Loaded, Scripts};

/// What a mapping turned out to be.
pub(super) enum Prefetched {
    /// A program, a library or the vDSO.
    File(Arc<PinnedFile>),
    /// A library that lies this many bytes into the mapped file.
    Member(u64, Arc<PinnedFile>),
    /// A file that was gone or changed already.
    Missed,
    /// Code that no image holds.
    Generated(Arc<PerfMapLocation>),
    /// The marker by which a JIT compiler points at its jitdump.
    Jitdump(Box<Tail>, Arc<PerfMapLocation>),
    /// Nothing that the stream has to carry.
    Nothing,
}

enum Pending {
    Ready(Prefetched),
    Running(Job<Prefetched>),
}

/// Gets hold of mapped files while their processes live. Each thread that drains a ring has a
/// clone.
#[derive(Clone)]
pub(crate) struct Prefetcher {
    policy: Policy,
    clock: Clock,
    tables: Arc<Mutex<Tables>>,
    is_hurried: Arc<AtomicBool>,
    pub(crate) scripts: Scripts,
    /// Present with `--args`.
    pub(crate) arguments: Option<Arc<ArgumentReader>>,
}

#[derive(Default)]
struct Tables {
    /// What was prefetched for the mappings that are still in the sorter.
    in_flight: BTreeMap<MappingKey, Pending>,
    files: FxHashMap<FileKey, Weak<PinnedFile>>,
    /// The 64-bit and the 32-bit one.
    vdsos: [Option<Arc<PinnedFile>>; 2],
    /// A JIT compiler maps code all the time, so that a process's location is reused for a second.
    locations: FxHashMap<u32, (u64, Arc<PerfMapLocation>)>,
    last_number: u64,
    tidied_ns: u64,
}

/// A mapping's process, address, inode and time.
type MappingKey = (u32, u64, u64, u64);

fn mapping_key(mapping: &Mapping, time_ns: u64) -> MappingKey {
    (mapping.pid, mapping.start, mapping.inode, time_ns)
}

/// A file's device, inode, build id and path, as far as the kernel gave them.
type FileKey = (u64, u64, Vec<u8>, Vec<u8>);

impl Prefetcher {
    pub(super) fn new(policy: Policy, clock: Clock, arguments: bool, scripts: &Scripts) -> Self {
        let arguments = arguments.then(|| ArgumentReader::new(clock)).flatten().map(Arc::new);
        Self {
            policy,
            clock,
            tables: Arc::default(),
            is_hurried: Arc::default(),
            scripts: scripts.clone(),
            arguments,
        }
    }

    /// Asks for samples to reach the embedder soon from now on, since what they point to is read
    /// from their process afterwards.
    pub(super) fn hurry(&self) {
        self.is_hurried.store(true, Relaxed);
    }

    pub(crate) fn is_hurried(&self) -> bool {
        self.is_hurried.load(Relaxed)
    }

    /// Starts to open the file of `mapping`, which later goes through
    /// [`Embedder::pass`](super::Embedder::pass). It waits for no file.
    pub(crate) fn prefetch(&self, mapping: &Mapping) {
        if !mapping.data {
            if mapping.is_anonymous() && !mapping.path.starts_with(b"[stack") {
                self.hurry();
            }
            let pending = self.start(mapping);
            self.tables().in_flight.insert(mapping_key(mapping, mapping.time_ns), pending);
        }
    }

    /// The same for all the mappings among `records`.
    pub(crate) fn prefetch_all(&self, records: &[Record]) {
        for record in records {
            if let Record::Mapping(mapping) = record {
                self.prefetch(mapping);
            }
        }
    }

    /// Waits until what has been prefetched for `records` is at hand, or has hung.
    pub(crate) fn wait_for_all(&self, records: &[Record]) {
        for record in records {
            let Record::Mapping(mapping) = record else { continue };
            let key = mapping_key(mapping, mapping.time_ns);
            let Some(mut pending) = self.tables().in_flight.remove(&key) else { continue };
            if let Pending::Running(job) = &pending
                && let Ok(Some(prefetched)) = job.wait()
            {
                pending = Pending::Ready(prefetched);
            }
            self.tables().in_flight.insert(key, pending);
        }
    }

    /// What was prefetched for `mapping`, or else what can be had now.
    pub(super) fn claim(&self, mapping: &Mapping) -> Result<Prefetched, Hung> {
        // The sorter moves a record that comes late to a later time.
        let keys = mapping_key(mapping, 0)..=mapping_key(mapping, mapping.time_ns);
        let pending = self.tables().in_flight.extract_if(keys, |_, _| true).next();
        match pending.map_or_else(|| self.start(mapping), |(_, pending)| pending) {
            Pending::Ready(prefetched) => Ok(prefetched),
            Pending::Running(job) => job.wait()?.ok_or(Hung),
        }
    }

    fn start(&self, mapping: &Mapping) -> Pending {
        if let Some(prefetched) = self.without_io(mapping) {
            return Pending::Ready(prefetched);
        }
        // Without a file, what may hang is the process's `/tmp` or its memory.
        let path = match mapping.path.starts_with(b"/") && !mapping.is_anonymous() {
            true => files::path_of(mapping).to_owned(),
            false => format!("/proc/{}/root", mapping.pid).into(),
        };
        let (prefetcher, mapping) = (self.clone(), mapping.clone());
        Pending::Running(file_io::start(&path, move |send| {
            let _ = send(prefetcher.examine(&mapping));
        }))
    }

    /// Prepares for the samples of the runtime that `mapping` has loaded, if there is one.
    fn announce(&self, mapping: &Mapping, loaded: Option<Loaded>) {
        let Some(loaded) = loaded else { return };
        self.scripts.load(mapping.pid, mapping.time_ns, &loaded);
        if loaded.reads_after_samples() {
            self.hurry();
        }
    }

    /// The answer for the mappings that come most often, which needs no other thread.
    fn without_io(&self, mapping: &Mapping) -> Option<Prefetched> {
        match &mapping.path[..] {
            path if mapping.data => {
                (mapping.is_anonymous() || !path.starts_with(b"/")).then_some(Prefetched::Nothing)
            }
            vdso::NAME if !vdso::is_32_bit(mapping) => Some(self.examine(mapping)),
            _ if mapping.is_anonymous() => self.recent_location(mapping).map(Prefetched::Generated),
            _ => None,
        }
    }

    /// Drops what belongs to records that were lost on the way, and to files that were released.
    pub(super) fn tidy(&self, stream_ns: u64) {
        let mut tables = self.tables();
        let past_ns = stream_ns.saturating_sub(SECOND);
        if tables.tidied_ns < past_ns {
            tables.tidied_ns = stream_ns;
            tables.in_flight.retain(|&(.., time_ns), _| time_ns >= past_ns);
            tables.locations.retain(|_, (time_ns, _)| *time_ns >= past_ns);
            tables.files.retain(|_, pinned| pinned.strong_count() > 0);
        }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn examine(&self, mapping: &Mapping) -> Prefetched {
        match &mapping.path[..] {
            // Data files are never opened, but the data of a known program belongs to it.
            _ if mapping.data => {
                self.known(&identity(mapping)).map_or(Prefetched::Nothing, Prefetched::File)
            }
            vdso::NAME => self.vdso(mapping).map_or(Prefetched::Missed, Prefetched::File),
            _ if mapping.is_anonymous() => Prefetched::Generated(self.location(mapping)),
            path if jit::is_dump(path) => match files::find_growing(mapping)
                .and_then(|file| Tail::new(&file, JitFormat::Jitdump).ok())
            {
                Some(dump) => Prefetched::Jitdump(Box::new(dump), self.location(mapping)),
                None => Prefetched::Nothing,
            },
            [b'/', ..] => self.file(mapping),
            _ => Prefetched::Nothing,
        }
    }

    fn known(&self, identity: &FileKey) -> Option<Arc<PinnedFile>> {
        let pinned = self.tables().files.get(identity)?.upgrade()?;
        pinned.is_untouched().then_some(pinned)
    }

    fn file(&self, mapping: &Mapping) -> Prefetched {
        let identity = identity(mapping);
        if let Some(pinned) = self.known(&identity) {
            self.announce(mapping, pinned.runtime(mapping));
            return Prefetched::File(pinned);
        }
        let mapped_ns = file_time::wall_ns(self.clock, mapping.time_ns);
        let announce = |loaded| self.announce(mapping, loaded);
        match PinnedFile::prefetch(mapping, mapped_ns, self.next_number(), self.policy, announce) {
            Ok(pinned) => Prefetched::File(self.share(identity, pinned)),
            Err(Miss::Gone) => Prefetched::Missed,
            Err(Miss::NotElf(file)) => self.member(mapping, &file).unwrap_or_else(|| {
                self.hurry();
                Prefetched::Generated(self.location(mapping))
            }),
            Err(Miss::OutOfDescriptors) => Prefetched::Nothing,
        }
    }

    fn member(&self, mapping: &Mapping, file: &File) -> Option<Prefetched> {
        let is_memory = mapping.path.starts_with(b"/memfd:");
        let (start, image) = (!is_memory).then(|| archive::member_at(file, mapping.offset))??;
        let mut member = mapping.clone();
        files::move_to_member(&mut member, start);
        let pinned = PinnedFile::in_memory(image, self.next_number());
        Some(Prefetched::Member(start, self.share(identity(&member), pinned)))
    }

    /// Another thread may have pinned the file meanwhile, and a file is sent only once.
    fn share(&self, identity: FileKey, pinned: PinnedFile) -> Arc<PinnedFile> {
        let mut tables = self.tables();
        let twin = tables.files.get(&identity).and_then(Weak::upgrade);
        let twin = twin.filter(|twin| twin.is_same_as(&pinned));
        let pinned = twin.unwrap_or_else(|| Arc::new(pinned));
        tables.files.insert(identity, Arc::downgrade(&pinned));
        pinned
    }

    fn vdso(&self, mapping: &Mapping) -> Option<Arc<PinnedFile>> {
        let kind = usize::from(vdso::is_32_bit(mapping));
        if let Some(pinned) = &self.tables().vdsos[kind] {
            return Some(pinned.clone());
        }
        let pinned = PinnedFile::in_memory(vdso::read(mapping)?, self.next_number());
        Some(self.tables().vdsos[kind].get_or_insert(Arc::new(pinned)).clone())
    }

    fn recent_location(&self, mapping: &Mapping) -> Option<Arc<PerfMapLocation>> {
        let (time_ns, location) = self.tables().locations.get(&mapping.pid)?.clone();
        (time_ns.abs_diff(mapping.time_ns) < SECOND).then_some(location)
    }

    fn location(&self, mapping: &Mapping) -> Arc<PerfMapLocation> {
        if let Some(location) = self.recent_location(mapping) {
            return location;
        }
        let location = Arc::new(PerfMapLocation::of(
            mapping.pid,
            file_time::wall_ns(self.clock, mapping.time_ns),
        ));
        self.tables().locations.insert(mapping.pid, (mapping.time_ns, location.clone()));
        location
    }

    fn next_number(&self) -> u64 {
        let mut tables = self.tables();
        tables.last_number += 1;
        tables.last_number
    }
}

fn identity(mapping: &Mapping) -> FileKey {
    (
        files::own_device(mapping).unwrap_or(mapping.device),
        mapping.inode,
        mapping.build_id.clone(),
        mapping.path.clone(),
    )
}
