//! The files that the stream has numbered: which are still to be sent, and when each is released.

use std::io;
use std::sync::Arc;

use perfpipe_binary::file_io;
use perfpipe_formats::raw::{Record, Release};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pinned::{Contents, OnDisk};
use super::{DebugFiles, PinnedFile, Policy, chunks};
use crate::embed::emit::Emit;
use crate::embed::file_time::SECOND;

/// For this long after a file is mapped, `psym` may not have opened it yet.
const UNOPENED_NS: u64 = 3 * SECOND;

/// Files that no process maps are kept for a while, so that a program that is run again and again
/// is sent once.
const IDLE_NS: u64 = 30 * SECOND;
const IDLE_FILES: usize = 128;

pub(in crate::embed) struct FileTable {
    policy: Policy,
    debug_files: Option<Arc<DebugFiles>>,
    entries: FxHashMap<u64, Entry>,
    /// The files to send as soon as a sample needs them.
    unsent: FxHashSet<u64>,
    /// The files that `psym` is trusted to open, and may not have yet.
    watched: FxHashSet<u64>,
    /// Counts the changes to `unsent` that concern files which were mapped already.
    generation: u64,
    started_ns: u64,
    swept_ns: u64,
    swept_entries: usize,
}

struct Entry {
    pinned: Arc<PinnedFile>,
    /// When it was last mapped anew.
    mapped_ns: u64,
    /// It is unsent or sent, and not left to `psym`.
    is_embedded: bool,
}

impl FileTable {
    pub(in crate::embed) fn new(
        policy: Policy,
        debug_files: Option<DebugFiles>,
        started_ns: u64,
    ) -> Self {
        Self {
            policy,
            debug_files: debug_files.map(Arc::new),
            entries: FxHashMap::default(),
            unsent: FxHashSet::default(),
            watched: FxHashSet::default(),
            generation: 0,
            started_ns,
            swept_ns: 0,
            swept_entries: 0,
        }
    }

    /// Notes that a process maps `pinned`.
    pub(in crate::embed) fn add(&mut self, pinned: &Arc<PinnedFile>, time_ns: u64) {
        let entry = self.entries.entry(pinned.number).or_insert_with(|| {
            let is_embedded = match &pinned.contents {
                Contents::Memory(_) => true,
                Contents::Disk(disk) => {
                    let policy = self.policy;
                    needs_embedding(disk, move |it| {
                        !it.is_at_path() || policy.embeds(&it.path, it.version.size)
                    })
                }
            };
            self.unsent.extend(is_embedded.then_some(pinned.number));
            Entry { pinned: pinned.clone(), mapped_ns: 0, is_embedded }
        });
        entry.mapped_ns = time_ns.max(self.started_ns);
        if self.policy.live && !entry.is_embedded && time_ns > self.started_ns {
            self.watched.insert(pinned.number);
        }
    }

    pub(in crate::embed) fn is_unsent(&self, pinned: &PinnedFile) -> bool {
        self.unsent.contains(&pinned.number)
    }

    /// Changes whenever [`FileTable::is_unsent`] changes for a file that was added earlier.
    pub(in crate::embed) fn generation(&self) -> u64 {
        self.generation
    }

    /// Puts `pinned` in the stream, unless it is there already.
    pub(in crate::embed) fn send(
        &mut self,
        pinned: &Arc<PinnedFile>,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        if !self.unsent.remove(&pinned.number) {
            return Ok(());
        }
        self.generation += 1;
        chunks::send(pinned, self.debug_files.as_ref(), emit)
    }

    pub(in crate::embed) fn tick(
        &mut self,
        stream_ns: u64,
        now_ns: u64,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        self.check_watched(now_ns);
        let is_crowded = self.entries.len() > self.swept_entries + IDLE_FILES;
        if is_crowded || stream_ns > self.swept_ns + SECOND {
            self.sweep(stream_ns, emit)?;
            (self.swept_ns, self.swept_entries) = (stream_ns, self.entries.len());
        }
        Ok(())
    }

    /// A file that leaves its path before `psym` can have opened it must be embedded after all.
    fn check_watched(&mut self, now_ns: u64) {
        self.watched.retain(|number| {
            let Some(entry) = self.entries.get_mut(number) else { return false };
            if matches!(&entry.pinned.contents, Contents::Disk(disk) if needs_embedding(disk, |it| !it.is_at_path())) {
                entry.is_embedded = true;
                self.unsent.insert(*number);
                self.generation += 1;
            }
            !entry.is_embedded && now_ns < entry.mapped_ns + UNOPENED_NS
        });
    }

    fn sweep(&mut self, stream_ns: u64, emit: Emit<'_>) -> io::Result<()> {
        let mut idle = Vec::new();
        for (&number, entry) in &self.entries {
            // A file that has lasted this long is not about to be rebuilt: leave room for others.
            if let Contents::Disk(disk) = &entry.pinned.contents
                && stream_ns > entry.mapped_ns + IDLE_NS
            {
                disk.take_snapshot();
            }
            if Arc::strong_count(&entry.pinned) == 1 {
                idle.push((entry.mapped_ns, number));
            }
        }
        idle.sort_unstable();
        let expired = idle.partition_point(|(mapped_ns, _)| mapped_ns + IDLE_NS < stream_ns);
        idle.truncate(expired.max(idle.len().saturating_sub(IDLE_FILES)));
        idle.into_iter().try_for_each(|(_, number)| self.release(number, emit))
    }

    fn release(&mut self, file: u64, emit: Emit<'_>) -> io::Result<()> {
        let Some(entry) = self.entries.remove(&file) else { return Ok(()) };
        // A prefetcher may have taken it up again since it was counted.
        if let Err(pinned) = Arc::try_unwrap(entry.pinned) {
            self.entries.insert(file, Entry { pinned, ..entry });
            return Ok(());
        }
        self.unsent.remove(&file);
        emit(Record::Release(Release { file }))
    }
}

/// Whether a file has to be embedded. One whose file system hangs has to, since `psym` would hang.
fn needs_embedding(
    disk: &Arc<OnDisk>,
    question: impl FnOnce(&OnDisk) -> bool + Send + 'static,
) -> bool {
    let shared = Arc::clone(disk);
    file_io::run(&disk.path, move || question(&shared)).unwrap_or(true)
}
