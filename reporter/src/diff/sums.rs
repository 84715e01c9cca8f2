//! Adds up the periods of one run by measure and stack.

use std::io;

use perfpipe_formats::EventKind;
use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{CallTree, Hit, NodeId, Visitor};
use rustc_hash::FxHashMap;

use super::wrappers::WrapperWaits;

pub(super) struct Sums<'a> {
    tree: &'a mut CallTree,
    pub(super) periods: FxHashMap<(usize, NodeId), f64>,
    /// When the first stream began, in nanoseconds since 1970; 0 if unknown.
    pub(super) began_ns: u64,
    /// Whether the last stream lasted until its command ended.
    pub(super) has_whole_command: bool,
    /// `None` for a stream without waits.
    wrappers: Option<WrapperWaits>,
}

impl<'a> Sums<'a> {
    pub(super) fn new(tree: &'a mut CallTree) -> Self {
        let periods = FxHashMap::default();
        Self { tree, periods, began_ns: 0, has_whole_command: false, wrappers: None }
    }
}

impl Visitor for Sums<'_> {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let key = (hit.measure, self.tree.add(CallTree::ROOT, hit.stack, tables));
        *self.periods.entry(key).or_default() += hit.period as f64;
        if let Some(wrappers) = &mut self.wrappers {
            let pid = tables.thread(hit.sample.thread).pid;
            wrappers.see(pid, hit.sample);
            wrappers.add(pid, hit.sample, key, hit.period);
        }
        Ok(())
    }

    fn filtered(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        if let Some(wrappers) = &mut self.wrappers {
            wrappers.see(tables.thread(hit.sample.thread).pid, hit.sample);
        }
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, _: bool, tables: &Tables) -> io::Result<()> {
        let header = tables.header();
        if let Item::Start = item {
            self.began_ns = if self.began_ns == 0 { header.wall_start_ns } else { self.began_ns };
            let has_waits = header.events.iter().any(|event| event.kind() == EventKind::OffCpu);
            self.wrappers = has_waits.then(WrapperWaits::default);
        } else if let Item::End(end) = item {
            self.has_whole_command = end.command_status.is_some();
            for (key, period) in self.wrappers.take().into_iter().flat_map(WrapperWaits::finish) {
                *self.periods.entry(key).or_default() -= period;
            }
        }
        Ok(())
    }
}
