//! Reads a recording into timelines.

use std::io;
use std::ops::Range;

use perfpipe_formats::named::{Item, Reason, State, Tables, ThreadId};
use perfpipe_formats::{End, Header};
use perfpipe_profile::{
    CallTree, Detail, Hit, Memo, Numbering, OwnFrames, Strings, TimeRange, Visitor,
};
use rustc_hash::FxHashMap;

use super::timeline::{Place, Timeline, Wait};
use crate::views::wakeups::Needs;

/// The most waits and samples that are kept, at about 50 bytes each.
pub(super) const MOST_RECORDS: usize = 20_000_000;

/// A thread under one name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NamedThread {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) name: String,
    pub(super) process_name: String,
}

/// The view of the critical path. It reads all threads at all times; the filters that it is given
/// choose only where the path ends.
pub struct Path {
    time: Option<TimeRange>,
    pub(super) needs: Needs,
    pub(super) header: Option<Header>,
    pub(super) end: End,
    pub(super) has_several_recordings: bool,
    pub(super) records: usize,
    pub(super) tree: CallTree,
    pub(super) texts: Strings,
    pub(super) names: Numbering<NamedThread>,
    pub(super) threads: FxHashMap<u32, Timeline>,
    /// The last moment within the window at which a wanted thread was seen, whether it was then
    /// awake, and that thread.
    pub(super) last: Option<(bool, u64, u32)>,
    own: OwnFrames,
    known_names: Memo<Vec<Option<u32>>>,
}

impl Path {
    /// A view that has seen nothing, for the path within `time`.
    pub fn new(time: Option<TimeRange>) -> Self {
        let (needs, header, end, texts, names, threads) = Default::default();
        Self {
            time,
            needs,
            header,
            end,
            has_several_recordings: false,
            records: 0,
            tree: CallTree::new(Detail { file: true, line: true, ..Detail::FUNCTION }),
            texts,
            names,
            threads,
            last: None,
            own: OwnFrames::default(),
            known_names: Memo::default(),
        }
    }

    /// The stretch of the recording that the user has asked for.
    pub(super) fn window(&self) -> Range<u64> {
        let Some(header) = &self.header else { return 0..0 };
        let window = self.time.unwrap_or_default().on_clock(header);
        window.start.max(header.start_ns)..window.end
    }

    pub(super) fn has_window(&self) -> bool {
        self.time.is_some_and(|time| time.end.is_some())
    }

    /// The number of a thread's name, which it has at `time_ns`, and its id.
    fn meet(&mut self, id: ThreadId, time_ns: u64, tables: &Tables) -> (u32, u32) {
        let thread = tables.thread(id);
        let name = *self.known_names.entry(id, tables).get_or_insert_with(|| {
            let [name, process_name] =
                [thread.name, thread.process_name].map(|it| tables.string(it).to_owned());
            self.names.number(NamedThread { pid: thread.pid, tid: thread.tid, name, process_name })
        });
        let names = &mut self.threads.entry(thread.tid).or_default().names;
        if names.last().is_none_or(|&(since_ns, last)| last != name && since_ns <= time_ns) {
            names.push((time_ns, name));
        }
        (name, thread.tid)
    }

    fn see(&mut self, tid: u32, time: Range<u64>, is_awake: bool) {
        let window = self.window();
        if time.start < window.end && time.end >= window.start {
            self.last = self.last.max(Some((is_awake, time.end.min(window.end), tid)));
        }
    }

    fn add(&mut self, hit: Hit<'_>, is_wanted: bool, tables: &Tables) {
        let sample = hit.sample;
        let is_wait = sample.state() != State::Cpu;
        let is_clock = tables.event(sample.event).is_cpu_clock() && !sample.is_gap();
        self.records += usize::from(is_wait || is_clock);
        if !(is_wait || is_clock) || sample.thread == 0 || self.records > MOST_RECORDS {
            return;
        }
        let since_ns = sample.time_ns;
        let until_ns = since_ns.saturating_add(if is_wait { sample.period } else { 0 });
        let (thread, tid) = self.meet(sample.thread, since_ns, tables);
        let own = self.own.find(sample.stack, tables).map(|(_, frame)| frame);
        let function = own.unwrap_or_else(|| hit.stack.innermost(tables)).function;
        let cause = match (sample.state(), sample.waker) {
            (State::Cpu, _) => String::new(),
            (State::Runnable, _) => Reason::Cpu.name().to_owned(),
            (State::Blocked | State::OffCpu, None) => sample.reason().name().to_owned(),
            (State::Blocked | State::OffCpu, Some(waker)) => {
                let waker = waker.kind().describe(tables.string(waker.name));
                format!("{}, until {waker}", sample.reason().name())
            }
        };
        let place = Place {
            thread,
            node: self.tree.add(CallTree::ROOT, hit.stack, tables),
            function: self.texts.number(function),
            cause: self.texts.number(&cause),
        };
        let waker = sample.waker.filter(|waker| waker.thread != 0);
        // The sleep keeps a nanosecond, through which the path finds the waker.
        let delay_ns = waker.map_or(0, |waker| waker.delay_ns.into());
        let delay_ns = (until_ns - since_ns).saturating_sub(1).min(delay_ns);
        let woken_ns =
            if sample.state() == State::Runnable { since_ns } else { until_ns - delay_ns };
        let waker = waker.map(|waker| self.meet(waker.thread, woken_ns, tables).1);
        if is_wanted {
            self.see(
                tid,
                since_ns..until_ns,
                matches!(sample.state(), State::Cpu | State::Runnable),
            );
        }
        let timeline = self.threads.entry(tid).or_default();
        let (state, is_lost) = (sample.state(), sample.is_gap());
        if !is_wait {
            timeline.samples.push((since_ns, place));
        } else if timeline.waits.last().is_none_or(|last| last.until_ns <= since_ns) {
            let wait = Wait { since_ns, until_ns, state, waker, place, is_lost };
            timeline.push(Wait { until_ns: until_ns - delay_ns, ..wait });
            if delay_ns > 0 {
                let place = Place { cause: self.texts.number(Reason::Cpu.name()), ..place };
                let (since_ns, state) = (until_ns - delay_ns, State::Runnable);
                timeline.push(Wait { since_ns, state, waker: None, place, ..wait });
            }
        }
    }
}

impl Visitor for Path {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.add(hit, true, tables);
        Ok(())
    }

    fn filtered(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.add(hit, false, tables);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, _: bool, tables: &Tables) -> io::Result<()> {
        self.needs.follow(item, tables);
        if let Item::Start = item {
            // The parts of one recording follow each other without a break.
            let header = tables.header();
            self.has_several_recordings |= self.header.as_ref().is_some_and(|first| {
                first.boot_id != header.boot_id || header.start_ns != self.end.time_ns
            });
            self.header.get_or_insert_with(|| header.clone());
        } else if let Item::End(end) = item {
            self.end = end.clone();
        }
        Ok(())
    }
}
