//! A profile as one HTML file that opens offline.
//!
//! `cells` adds samples up within bounds, `data` packs the sums, and `document` puts them in a
//! page with the styles and scripts of `page/`, which do all the drawing.

mod cells;
mod data;
mod document;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use perfpipe_formats::Header;
use perfpipe_formats::named::{Item, State, Tables, ThreadId};
use perfpipe_formats::text::printable;
use perfpipe_profile::{CallTree, Hit, Memo, Summary, Visitor};
use rustc_hash::FxHashMap;

use cells::{Profile, Thread};

/// Takes the samples of a [`perfpipe_profile::Scan`], and writes the page.
#[derive(Default)]
pub struct Report {
    profile: Profile,
    /// The first recording, whose start is time 0.
    first: Option<Header>,
    /// What to add to the current recording's clock.
    offset_ns: i128,
    lanes: Memo<FxHashMap<(usize, ThreadId), u32>>,
}

impl Report {
    /// Writes the page. `output` need not be buffered.
    pub fn write(mut self, title: &str, summary: &Summary, output: impl Write) -> io::Result<()> {
        self.profile.tree.drop_caches();
        let data = data::pack(self.profile, &self.first.unwrap_or_default(), summary);
        document::write(title, &summary.ledger.to_string(), &data, output)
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
        self.profile.add(lane, node, start_ns..start_ns + i128::from(lasts_ns), hit.period as f64);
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
