//! A profile as one HTML file that opens offline.
//!
//! `cells` adds samples up within bounds, `data` packs the sums, and `document` puts them in a
//! page with the styles and scripts of `page/`, which do all the drawing. `source` adds lines of
//! source, and `comparison` makes the same page of two profiles.

mod cells;
mod comparison;
mod data;
mod document;
mod source;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;

use perfpipe_formats::Header;
use perfpipe_formats::named::{Item, State, Tables, ThreadId};
use perfpipe_formats::text::printable;
use perfpipe_profile::{CallTree, Detail, Hit, Marker, Memo, Summary, Visitor};
use rustc_hash::FxHashMap;

use self::cells::{Profile, Thread};
pub(crate) use self::comparison::ComparisonPage;
use self::data::Outline;

/// Takes the samples of a [`perfpipe_profile::Scan`], and writes the page.
#[derive(Default)]
pub struct Report {
    profile: Profile,
    /// The first recording, whose start is time 0.
    first: Option<Header>,
    /// What to add to the current recording's clock.
    offset_ns: i128,
    lanes: Memo<FxHashMap<(usize, ThreadId), u32>>,
    /// Where else to look for source files, if their lines are wanted.
    source_folders: Option<Vec<PathBuf>>,
}

impl Report {
    /// A report that also holds the hot lines of source, which it looks for in `folders` too.
    pub fn with_source(folders: Vec<PathBuf>) -> Self {
        let mut report = Self { source_folders: Some(folders), ..Self::default() };
        report.profile.tree = CallTree::new(Detail { file: true, line: true, ..Detail::FUNCTION });
        report
    }

    /// Writes the page, and returns notes on its source files. `output` need not be buffered.
    pub fn write(
        mut self,
        title: &str,
        summary: &Summary,
        output: impl Write,
    ) -> io::Result<Vec<String>> {
        self.profile.tree.drop_caches();
        // The page needs this marker for stacks whose frames it hides.
        self.profile.tree.child_marked(CallTree::ROOT, Marker::NoStack);
        let (outline, first) = (Outline::of(&self.profile.tree), self.first.unwrap_or_default());
        let mut data = data::stacks(&self.profile, &outline, summary.hosts.len() > 1);
        data::add_summary(&mut data, &first, summary);
        let mut notes = Vec::new();
        if let Some(folders) = &self.source_folders {
            (data["source"], notes) = source::pack(&self.profile, &outline, folders, &first);
        }
        document::write(title, &summary.ledger.to_string(), &data, output)?;
        Ok(notes)
    }

    /// Recordings lie on the wall clock, so that parts follow each other and machines line up.
    fn start(&mut self, header: &Header) {
        let first = self.first.get_or_insert_with(|| header.clone());
        let later = match (first.wall_start_ns, header.wall_start_ns) {
            (0, _) | (_, 0) => 0,
            (first, this) => i128::from(this) - i128::from(first),
        };
        self.offset_ns = later - i128::from(header.start_ns);
    }

    fn lane(&mut self, hit: Hit<'_>, tables: &Tables) -> u32 {
        *self.lanes.of(tables).entry((hit.measure, hit.sample.thread)).or_insert_with(|| {
            let thread = tables.thread(hit.sample.thread);
            let name = printable(tables.string(thread.name)).into_owned();
            let host = printable(&tables.header().host).into_owned();
            self.profile.lane(hit.measure, Thread { name, tid: thread.tid, host })
        })
    }
}

impl Visitor for Report {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let lane = self.lane(hit, tables);
        let node = self.profile.tree.add(CallTree::ROOT, hit.stack, tables);
        let start_ns = self.offset_ns + i128::from(hit.sample.time_ns);
        let is_instant = hit.sample.state() == State::Cpu && !hit.sample.is_gap();
        let lasts_ns = if is_instant { 0 } else { hit.duration_ns };
        let time = start_ns..start_ns + i128::from(lasts_ns);
        self.profile.add(lane, node, hit.sample.state(), time, hit.period as f64);
        if self.profile.is_full() {
            self.profile.shrink();
        }
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        if let (Item::Start, true) = (item, wanted) {
            self.start(tables.header());
        }
        Ok(())
    }
}
