//! Follows which process maps which file, to tell which files a sample needs and which are idle.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfpipe_formats::raw::{Exit, Fork, Mapping, Sample};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::file_time::SECOND;
use super::files::{FileTable, PinnedFile};
use super::words::for_each_word;
use crate::Clock;

/// How often all processes are checked, in case the record of an exit was lost.
const CENSUS_NS: u64 = 10 * SECOND;

/// On Arm, a return address carries an authentication code above these bits.
const ADDRESS_BITS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

#[derive(Default)]
pub(super) struct Processes {
    by_pid: FxHashMap<u32, Process>,
    /// Those whose main thread has exited, or that were found to be gone.
    leaving: Vec<u32>,
    census_ns: u64,
}

#[derive(Clone, Default)]
struct Process {
    /// The end and the file of each mapping, by its start. A child shares them until it changes
    /// one.
    spans: Arc<BTreeMap<u64, (u64, Arc<PinnedFile>)>>,
    /// Covers the spans whose files were unsent at `generation`, if there were any.
    unsent: Option<Box<AddressBitmap>>,
    generation: u64,
    /// When it was found not to exist. Records from before then may still be on their way.
    gone_ns: Option<u64>,
}

impl Processes {
    pub(super) fn fork(&mut self, fork: &Fork) {
        if fork.pid != fork.parent_pid {
            let parent = self.by_pid.get(&fork.parent_pid).cloned().unwrap_or_default();
            self.by_pid.insert(fork.pid, Process { gone_ns: None, ..parent });
        }
    }

    /// The processes that have not been reaped.
    pub(super) fn pids(&self) -> impl Iterator<Item = u32> {
        self.by_pid.keys().copied()
    }

    pub(super) fn exec(&mut self, pid: u32) {
        self.by_pid.insert(pid, Process::default());
    }

    pub(super) fn exit(&mut self, exit: &Exit) {
        if exit.pid == exit.tid {
            self.leaving.push(exit.pid);
        }
    }

    /// Replaces what was at the addresses of `mapping` with `file`.
    pub(super) fn map(
        &mut self,
        mapping: &Mapping,
        file: Option<Arc<PinnedFile>>,
        table: &FileTable,
    ) {
        let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.length));
        let process = self.by_pid.entry(mapping.pid).or_default();
        // The file's code may have been moved to that memory, and then `psym` still needs the file.
        if file.is_some() || !(mapping.is_anonymous() || mapping.generated) {
            process.unmap(start, end);
        }
        if let Some(pinned) = file.filter(|_| start < end) {
            if table.is_unsent(&pinned) {
                process.unsent.get_or_insert_default().add(start, end);
            }
            Arc::make_mut(&mut process.spans).insert(start, (end, pinned));
        }
    }

    /// The unsent files that any word of `sample` points into.
    pub(super) fn unsent_files_in(
        &mut self,
        sample: &Sample,
        table: &FileTable,
    ) -> Vec<Arc<PinnedFile>> {
        let mut files: Vec<Arc<PinnedFile>> = Vec::new();
        let Some(process) = self.by_pid.get_mut(&sample.pid) else { return files };
        process.refresh(table);
        let Some(bitmap) = &process.unsent else { return files };
        for_each_word(sample, |word| {
            if bitmap.may_hold(word)
                && let Some(pinned) = process.file_at(word & ADDRESS_BITS)
                && table.is_unsent(pinned)
                && !files.iter().any(|known| Arc::ptr_eq(known, pinned))
            {
                files.push(pinned.clone());
            }
        });
        files
    }

    /// Forgets the processes of which no record can follow, and returns their pids.
    pub(super) fn reap(&mut self, stream_ns: u64, clock: Clock) -> Vec<u32> {
        let now_ns = clock.now_ns();
        if now_ns > self.census_ns + CENSUS_NS {
            self.census_ns = now_ns;
            self.leaving = self.by_pid.keys().copied().collect();
        }
        let mut reaped = Vec::new();
        self.leaving.retain(|&pid| {
            let Some(process) = self.by_pid.get_mut(&pid) else { return false };
            // Other threads can outlive the main one. If so, the next census asks again.
            process.gone_ns = process.gone_ns.or_else(|| is_gone(pid).then(|| clock.now_ns()));
            if process.gone_ns.is_some_and(|gone_ns| gone_ns < stream_ns) {
                self.by_pid.remove(&pid);
                reaped.push(pid);
                return false;
            }
            process.gone_ns.is_some()
        });
        reaped
    }
}

impl Process {
    fn file_at(&self, address: u64) -> Option<&Arc<PinnedFile>> {
        let (_, (end, pinned)) = self.spans.range(..=address).next_back()?;
        (address < *end).then_some(pinned)
    }

    fn unmap(&mut self, start: u64, end: u64) {
        while let Some((&old_start, (old_end, pinned))) = self.spans.range(..end).next_back()
            && *old_end > start
        {
            let (old_end, pinned) = (*old_end, pinned.clone());
            let spans = Arc::make_mut(&mut self.spans);
            spans.remove(&old_start);
            spans.extend((old_start < start).then(|| (old_start, (start, pinned.clone()))));
            spans.extend((old_end > end).then_some((end, (old_end, pinned))));
        }
    }

    fn refresh(&mut self, table: &FileTable) {
        if self.generation != table.generation() {
            self.generation = table.generation();
            self.unsent = None;
            for (&start, (end, _)) in self.spans.iter().filter(|(_, span)| table.is_unsent(&span.1))
            {
                self.unsent.get_or_insert_default().add(start, *end);
            }
        }
    }
}

/// Rules out most words with one lookup: it has a bit for each 64 KiB of addresses, modulo 512 MiB.
#[derive(Clone)]
struct AddressBitmap([u64; 128]);

impl Default for AddressBitmap {
    fn default() -> Self {
        Self([0; _])
    }
}

impl AddressBitmap {
    const SHIFT: u32 = 16;
    const BITS: usize = 128 * 64;

    fn add(&mut self, start: u64, end: u64) {
        for piece in (start >> Self::SHIFT..=(end - 1) >> Self::SHIFT).take(Self::BITS) {
            let bit = piece as usize % Self::BITS;
            self.0[bit / 64] |= 1 << (bit % 64);
        }
    }

    fn may_hold(&self, address: u64) -> bool {
        let bit = (address >> Self::SHIFT) as usize % Self::BITS;
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }
}

fn is_gone(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}
