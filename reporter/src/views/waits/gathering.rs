//! Adds up each thread's waits, and decides which threads only wait for work.

use std::collections::BTreeMap;
use std::io;

use perfpipe_formats::named::{Item, Reason, StackId, State, Tables, ThreadId};
use perfpipe_profile::{Hit, Memo, OwnFrames, StackKey, Strings, Visitor};
use rustc_hash::FxHashMap;

use super::figures::{Figures, Site};
use crate::views::wakeups::Needs;

/// Past this many threads, the half that has been silent for longest is judged and dropped.
const MOST_THREADS: usize = 1 << 14;
/// How many callers say where a function was called from.
const CALLERS: usize = 4;
/// Parts of the names of the functions in which a thread waits for an event on a futex.
const CONDITIONS: &[&str] =
    &["cond_", "sem_", "Condvar", "park", "Park", "notesleep", "futexsleep", "barrier_wait"];

/// The view of waits.
#[derive(Default)]
pub struct Waits {
    pub(super) by_object: bool,
    pub(super) needs: Needs,
    pub(super) texts: Strings,
    pub(super) shown: u64,
    /// The time of the waits whose stack or wake-up was lost.
    pub(super) uncertain_ns: u64,
    own: OwnFrames,
    places: Memo<Vec<Option<Place>>>,
    /// By process and thread.
    threads: FxHashMap<(u32, u32), ThreadWaits>,
    /// The rows of the threads that have been dropped, and whether they are idle.
    settled: BTreeMap<(bool, Site), Figures>,
}

/// What a stack says about a wait.
#[derive(Clone, Copy)]
struct Place {
    function: u32,
    callers: u32,
    is_on_condition: bool,
}

#[derive(Default)]
struct ThreadWaits {
    latest_ns: u64,
    /// Its time in waits that may be for work, and all its other time.
    resting_ns: u64,
    busy_ns: u64,
    /// The length of the waits that it has ended.
    ended_ns: u64,
    sites: FxHashMap<Site, Figures>,
}

impl ThreadWaits {
    fn add_to(&self, rows: &mut BTreeMap<(bool, Site), Figures>) {
        let is_idle = self.busy_ns.max(self.ended_ns) < self.resting_ns / 10;
        for (site, figures) in &self.sites {
            let key = (is_idle && site.may_be_idle, Site { may_be_idle: false, ..*site });
            rows.entry(key).or_default().merge(figures);
        }
    }
}

impl Waits {
    /// A view that has seen nothing. With `by_object`, a row stands for a lock or a file.
    pub fn new(by_object: bool) -> Self {
        Self { by_object, ..Self::default() }
    }

    pub(super) fn rows(&self) -> BTreeMap<(bool, Site), Figures> {
        let mut rows = self.settled.clone();
        self.threads.values().for_each(|thread| thread.add_to(&mut rows));
        rows
    }

    fn thread(&mut self, id: ThreadId, time_ns: u64, tables: &Tables) -> &mut ThreadWaits {
        if self.threads.len() > MOST_THREADS {
            let mut ages: Vec<_> =
                self.threads.iter().map(|(id, it)| (it.latest_ns, *id)).collect();
            ages.sort_unstable();
            for (_, id) in &ages[..MOST_THREADS / 2] {
                self.threads.remove(id).into_iter().for_each(|it| it.add_to(&mut self.settled));
            }
        }
        let thread = tables.thread(id);
        let thread = self.threads.entry((thread.pid, thread.tid)).or_default();
        thread.latest_ns = thread.latest_ns.max(time_ns);
        thread
    }

    fn place(&mut self, stack: StackId, tables: &Tables) -> Place {
        *self.places.entry(stack, tables).get_or_insert_with(|| {
            let frames = |stack| StackKey { stack, ..StackKey::default() }.frames(tables);
            let (outer, own) = self.own.find(stack, tables).unzip();
            let callers = frames(outer.unwrap_or(0)).skip_while(|&it| Some(it) != own).skip(1);
            let callers = callers.filter(|it| it.is_own() && !it.unnamed).take(CALLERS);
            let callers: Vec<_> = callers.map(|it| it.function).collect();
            let mut inner = frames(stack).take_while(|&it| Some(it) != own);
            Place {
                function: own.map_or(0, |own| self.texts.number(own.function)),
                callers: self.texts.number(&callers.join(" < ")),
                is_on_condition: inner.any(|it| {
                    !it.kind.is_kernel() && CONDITIONS.iter().any(|part| it.function.contains(part))
                }),
            }
        })
    }

    fn site(&mut self, hit: Hit<'_>, place: Place, tables: &Tables) -> Site {
        let sample = hit.sample;
        let reason = if sample.state() == State::Runnable { Reason::Cpu } else { sample.reason() };
        let waker = sample.waker.filter(|_| reason != Reason::Cpu);
        let waker = waker.map(|it| it.kind().describe(tables.string(it.name)));
        let object = tables.string(sample.object);
        let unplaced = if sample.is_gap() { "[lost]" } else { "[no stack]" };
        Site {
            function: if place.function == 0 {
                self.texts.number(unplaced)
            } else {
                place.function
            },
            reason,
            object: self.texts.number(object),
            process: if object.starts_with("0x") { tables.thread(sample.thread).pid } else { 0 },
            waker: self.texts.number(&waker.unwrap_or_default()),
            may_be_idle: match reason {
                Reason::Sleep | Reason::Poll | Reason::Network | Reason::Pipe => true,
                Reason::Child | Reason::Other => !sample.is_gap(),
                Reason::Lock => place.is_on_condition,
                Reason::Disk | Reason::PageFault | Reason::Cpu => false,
            },
        }
    }

    /// Threads are judged by all that they did, whatever the filters show.
    fn add(&mut self, hit: Hit<'_>, is_shown: bool, tables: &Tables) {
        let (sample, ns) = (hit.sample, hit.duration_ns);
        if sample.state() == State::Cpu {
            let thread = self.thread(sample.thread, sample.time_ns, tables);
            thread.busy_ns = thread.busy_ns.saturating_add(ns);
            return;
        }
        let place = self.place(sample.stack, tables);
        let site = self.site(hit, place, tables);
        let waker = sample.waker.filter(|it| it.thread != 0 && site.reason != Reason::Cpu);
        let waker_function = waker.map_or(0, |waker| {
            let thread = self.thread(waker.thread, sample.time_ns, tables);
            // A parent waits for its child's whole life, whatever the child does.
            let ended_ns = if site.reason == Reason::Child { 0 } else { ns };
            thread.ended_ns = thread.ended_ns.saturating_add(ended_ns);
            self.place(waker.stack, tables).function
        });
        let name = self.texts.number(tables.string(tables.thread(sample.thread).name));
        if is_shown {
            self.shown += hit.samples();
            let is_uncertain = sample.is_gap() || sample.state() == State::OffCpu;
            self.uncertain_ns = self.uncertain_ns.saturating_add(ns * u64::from(is_uncertain));
        }
        let thread = self.thread(sample.thread, sample.time_ns, tables);
        let sum = if site.may_be_idle { &mut thread.resting_ns } else { &mut thread.busy_ns };
        *sum = sum.saturating_add(if site.reason == Reason::Cpu { 0 } else { ns });
        if is_shown {
            let figures = thread.sites.entry(site).or_default();
            figures.add(ns, tables.header().offset_ns(sample.time_ns));
            figures.threads.add(name, ns);
            figures.callers.add(place.callers, ns);
            figures.waker_functions.add(waker_function, ns);
        }
    }
}

impl Visitor for Waits {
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
        Ok(())
    }
}
