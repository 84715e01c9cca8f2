//! Sends the pages of generated code that samples point into, so that `psym` can follow their
//! instructions, and sends them again when they have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::PathBuf;
use std::sync::Arc;

use perfpipe_binary::file_io;
use perfpipe_formats::raw::{Mapping, Mode, Record, Sample};

use super::pages::{Areas, Pages, Wanted};
use crate::Clock;
use crate::embed::emit::Emit;
use crate::embed::file_time::SECOND;
use crate::embed::words::for_each_word;

/// How often the pages that samples have pointed into are read again, with a few of the others.
const REFRESH_NS: u64 = SECOND / 20;
const REFRESHED_HOT: usize = 128;
const REFRESHED_COLD: usize = 16;
/// The most new pages that one sample asks for.
const MOST_WANTED: usize = 64;

/// The generated code of one process.
#[derive(Default)]
pub(super) struct Code {
    pub(super) areas: Arc<Areas>,
    /// `None` until the process is sampled in its generated code.
    pages: Option<Pages>,
    /// The memory cannot be read: the process has gone, or belongs to another user, or hangs.
    is_closed: bool,
    /// The pages that samples have pointed into since the last refresh.
    hot: BTreeSet<u64>,
    last_cold: u64,
    refreshed_ns: u64,
}

impl Code {
    /// The code with which a child starts.
    pub(super) fn inherited(&self) -> Self {
        Self { areas: Arc::clone(&self.areas), ..Self::default() }
    }

    pub(super) fn map(&mut self, mapping: &Mapping) {
        let range = mapping.start..mapping.start.saturating_add(mapping.length);
        // An executable stack is full of pointers into itself.
        if mapping.generated || mapping.is_anonymous() && !mapping.path.starts_with(b"[stack") {
            Arc::make_mut(&mut self.areas).add(range);
        } else {
            Arc::make_mut(&mut self.areas).remove(range);
        }
    }

    /// Sends what `sample` needs.
    pub(super) fn before(
        &mut self,
        sample: &Sample,
        clock: Clock,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let mut wanted = self.wanted_by(sample);
        if sample.time_ns > self.refreshed_ns + REFRESH_NS {
            self.refreshed_ns = clock.now_ns();
            wanted.extend(self.due_for_refresh().into_iter().map(Wanted::Again));
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let (pid, areas, pages) = (sample.pid, Arc::clone(&self.areas), self.pages.take());
        let read = file_io::run(&PathBuf::from(format!("/proc/{pid}/mem")), move || {
            let mut pages = pages.unwrap_or_else(|| Pages::new(pid));
            let changed = pages.read(wanted, &areas, clock)?;
            Some((pages, changed))
        });
        let Ok(Some((pages, changed))) = read else {
            self.is_closed = true;
            return Ok(());
        };
        self.pages = Some(pages);
        changed.into_iter().try_for_each(|page| emit(Record::CodePage(page)))
    }

    fn wanted_by(&mut self, sample: &Sample) -> Vec<Wanted> {
        let mut wanted = BTreeMap::new();
        let bounds = self.areas.bounds();
        let mut consider = |it: Wanted| {
            if !bounds.contains(&it.address()) || !self.areas.contains(it.address()) {
                return;
            }
            if self.pages.as_ref().is_some_and(|pages| pages.has(it, sample.time_ns)) {
                self.hot.insert(it.page());
            } else if wanted.len() < MOST_WANTED {
                wanted.entry(it.address()).or_insert(it);
            }
        };
        let own = (sample.mode() == Mode::User).then_some(&sample.ip);
        own.into_iter().chain(sample.user_chain.first()).for_each(|&pc| consider(Wanted::Leaf(pc)));
        // On aarch64, callers are found by their frame pointers.
        if cfg!(target_arch = "x86_64") {
            for_each_word(sample, |word| consider(Wanted::IfReturnedTo(word)));
        }
        wanted.into_values().collect()
    }

    /// The pages of code that recent samples have pointed into, and the next few of all in turn.
    fn due_for_refresh(&mut self) -> Vec<u64> {
        let Some(pages) = &self.pages else { return Vec::new() };
        let cold = pages.sent((Excluded(self.last_cold), Unbounded)).take(REFRESHED_COLD);
        let mut due: Vec<_> = cold.collect();
        self.last_cold = due.get(REFRESHED_COLD - 1).copied().unwrap_or(0);
        due.extend(std::mem::take(&mut self.hot).into_iter().take(REFRESHED_HOT));
        due
    }
}
