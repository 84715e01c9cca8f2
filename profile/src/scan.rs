//! Reads named streams one after another, filters and weighs their samples, and counts where each
//! one went.

use std::fmt;
use std::io::{self, Read};

use perfpipe_formats::Ledger;
use perfpipe_formats::named::{Item, Mode, Reader, Sample, Tables, Timer};
use perfpipe_formats::text::counted;

use crate::edit::{Editor, Edits, ShownFrames};
use crate::expansion::Expansion;
use crate::filter::{During, Selector};
use crate::measure::{Scales, Weighed};
use crate::memo::Memo;
use crate::{Filter, Measure, StackKey};

/// A sample, a wait or a gap, with its weight.
#[derive(Clone, Copy, Debug)]
pub struct Hit<'a> {
    /// The sample, after any stack edits.
    pub sample: &'a Sample,
    /// Its frames.
    pub stack: StackKey,
    /// Its place in [`Summary::measures`], which is the same in every stream.
    pub measure: usize,
    /// What it adds to that measure. A wait counts only as far as it lies in the time range.
    pub period: u64,
    /// The same as time; 0 if its event measures none.
    pub duration_ns: u64,
    /// The stream has no such record: it is a gap that stands for a total's `unseen_kernel_ns`.
    pub is_implied: bool,
}

impl Hit<'_> {
    /// How many samples it counts as: 1, or 0 for a gap.
    pub fn samples(&self) -> u64 {
        (!self.sample.is_gap()).into()
    }
}

/// Takes what a [`Scan`] reads.
pub trait Visitor {
    /// A sample or a gap that passed the filter.
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()>;

    /// One that did not. Idle samples that are not wanted go nowhere.
    fn filtered(&mut self, _hit: Hit<'_>, _tables: &Tables) -> io::Result<()> {
        Ok(())
    }

    /// Every other item but [`Item::Forget`], which a [`Memo`] takes care of. `wanted` says whether
    /// the filter wants this switch or loss, or for any other item this stream.
    fn item(&mut self, _item: Item<'_>, _wanted: bool, _tables: &Tables) -> io::Result<()> {
        Ok(())
    }

    /// A live scan has used all the input there is, and may now wait for more.
    fn waiting(&mut self, _so_far: &Summary) -> io::Result<()> {
        Ok(())
    }
}

/// Why a scan stopped. Input that is cut off or damaged further in only marks the ledger.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    /// The input is not a named stream.
    #[error(transparent)]
    Input(perfpipe_formats::Error),
    /// A sample would be too large once its names are spelled out.
    #[error("{0}")]
    TooLarge(String),
    /// The visitor failed.
    #[error("{0}")]
    Visitor(#[from] io::Error),
}

/// Where the samples went: `shown`, `filtered` and `hidden_idle` add up to the ledger's `samples`.
/// Its `Display` is one line.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The ledgers of all inputs, merged.
    pub ledger: Ledger,
    /// Samples that passed the filter.
    pub shown: u64,
    /// Samples that did not.
    pub filtered: u64,
    /// How many of `shown` lost frames to stack edits.
    pub edited: u64,
    /// Idle samples, if they were not asked for.
    pub hidden_idle: u64,
    /// What the samples measure, in order of appearance.
    pub measures: Vec<Measure>,
    /// The hosts of the streams that the filter wants, in order of appearance.
    pub hosts: Vec<String>,
    /// When the first of those streams began and the last ended, in nanoseconds since 1970.
    pub dates: Option<(u64, u64)>,
    /// One line for each criterion that matched nothing, with the nearest matches.
    pub unmatched: Vec<String>,
}

impl Summary {
    /// The measure to show where there is room for only one: the first with anything to show.
    pub fn main_measure(&self) -> Option<usize> {
        let first = |test: fn(&Measure) -> bool| self.measures.iter().position(test);
        first(|measure| measure.shown_period > 0)
            .or_else(|| first(|measure| measure.lost > 0))
            .or_else(|| first(|measure| !measure.events.is_empty()))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shown, filtered, hidden_idle, ledger, .. } = self;
        let (all, lost) = (counted(ledger.samples, "sample"), ledger.lost);
        write!(f, "{shown} of {all} ({filtered} filtered, {hidden_idle} idle), {lost} lost")?;
        match self.edited {
            0 => Ok(()),
            edited => write!(f, "; {} edited", counted(edited, "stack")),
        }
    }
}

/// Where a record that is to be weighed comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Stream,
    /// From the stream too, but from outside the calls that the filter wants.
    OutsideCalls,
    /// It is a gap that a total implies.
    Total,
}

/// One pass over any number of inputs.
pub struct Scan {
    selector: Selector,
    editor: Option<Editor>,
    /// Present while an interpreter's frame would call for an editor: how many frames have none.
    native_frames: Option<Memo<usize>>,
    during: Option<During>,
    scales: Scales,
    timer: Timer,
    expansion: Memo<Expansion>,
    summary: Summary,
    wants_idle: bool,
    is_live: bool,
}

impl Scan {
    /// A scan under which frames have their final names: see [`Reader::new`].
    pub fn new(filter: &Filter) -> Self {
        Self {
            selector: Selector::new(filter),
            editor: (!filter.edits.is_empty()).then(|| Editor::new(&filter.edits)),
            native_frames: (filter.edits.is_empty() && filter.edits.shown == ShownFrames::Usual)
                .then(Memo::default),
            during: (!filter.during.is_empty())
                .then(|| During::new(&filter.during, filter.slower_than_ns)),
            scales: Scales::new(filter.weight.clone()),
            timer: Timer::default(),
            expansion: Memo::default(),
            summary: Summary::default(),
            wants_idle: filter.idle,
            is_live: false,
        }
    }

    /// A scan that holds nothing back, and calls [`Visitor::waiting`]: see [`Reader::live`].
    pub fn live(filter: &Filter) -> Self {
        Self { is_live: true, ..Self::new(filter) }
    }

    /// Reads one input to its end.
    pub fn read(
        &mut self,
        input: impl Read,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> Result<(), ScanError> {
        let mut reader = if self.is_live { Reader::live(input) } else { Reader::new(input) };
        while let Some((item, tables)) = reader.read().map_err(ScanError::Input)? {
            match item {
                Item::Sample(sample) => {
                    self.expansion.of(tables).check(sample, tables).map_err(ScanError::TooLarge)?;
                    let time_ns = self.timer.time_ns(sample, tables);
                    match &mut self.during {
                        Some(during) => during.add(sample, time_ns, tables),
                        None => self.sample(sample, time_ns, Origin::Stream, tables, visitor)?,
                    }
                }
                Item::Forget => self.during.iter_mut().for_each(During::release),
                Item::Total(_) => {
                    self.item(item, tables, visitor)?;
                    if let Some((gap, tables)) = reader.implied_gap() {
                        self.sample(&gap, Some(gap.period), Origin::Total, tables, visitor)?;
                    }
                    continue;
                }
                item => self.item(item, tables, visitor)?,
            }
            for (sample, time_ns, is_inside) in
                self.during.as_mut().map(During::take_decided).unwrap_or_default()
            {
                let origin = if is_inside { Origin::Stream } else { Origin::OutsideCalls };
                self.sample(&sample, time_ns, origin, tables, visitor)?;
            }
            if self.is_live && reader.is_drained() {
                self.editor.iter_mut().for_each(|editor| editor.notice_renames(reader.tables()));
                let mut so_far = self.summary.clone();
                so_far.ledger.merge(reader.ledger());
                visitor.waiting(&so_far)?;
            }
        }
        self.summary.ledger.merge(reader.ledger());
        Ok(())
    }

    /// The same for an input that is still being written, and so is not cut off for lacking its end.
    pub fn read_growing(
        &mut self,
        input: impl Read,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> Result<(), ScanError> {
        let cut = self.summary.ledger.cut.clone();
        self.read(input, visitor).map(|()| self.summary.ledger.cut = cut)
    }

    /// The totals of all that was read.
    pub fn finish(mut self) -> Summary {
        self.summary.measures.iter_mut().for_each(Measure::finish);
        self.summary.unmatched = self.selector.complaints();
        self.summary.unmatched.extend(self.during.iter().flat_map(During::complaints));
        self.summary.unmatched.extend(self.editor.iter().flat_map(Editor::complaints));
        self.summary
    }

    fn sample(
        &mut self,
        sample: &Sample,
        time_ns: Option<u64>,
        origin: Origin,
        tables: &Tables,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> io::Result<()> {
        let (is_implied, count) = (origin == Origin::Total, u64::from(!sample.is_gap()));
        if sample.mode() == Mode::Idle && !self.wants_idle {
            self.summary.hidden_idle += count;
            return Ok(());
        }
        // A total does not say when its time was spent.
        let is_outside = is_implied && (self.selector.has_time_range() || self.during.is_some())
            || origin == Origin::OutsideCalls
            || self.scales.field_weight(sample) == Some(0);
        let shown = if is_outside { None } else { self.selector.select(sample, tables) };
        let Summary { measures, shown: passed, filtered, .. } = &mut self.summary;
        *if shown.is_some() { passed } else { filtered } += count;
        let entered = self.scales.enter(sample, time_ns, shown, measures);
        let Some(Weighed { measure, period, duration_ns }) = entered else { return Ok(()) };
        self.look_for_interpreter(tables);
        let (sample, tables) = match &mut self.editor {
            None => (sample, tables),
            Some(editor) => {
                let edited = editor.sample(sample, tables)?;
                self.summary.edited += count * u64::from(shown.is_some() && edited.has_lost_calls);
                (edited.sample, edited.tables)
            }
        };
        let stack = StackKey::of(sample);
        let hit = Hit { sample, stack, measure, period, duration_ns, is_implied };
        if shown.is_some() { visitor.sample(hit, tables) } else { visitor.filtered(hit, tables) }
    }

    fn item(
        &mut self,
        item: Item<'_>,
        tables: &Tables,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> io::Result<()> {
        let wanted = self.follow(item, tables);
        let Some(editor) = &mut self.editor else { return visitor.item(item, wanted, tables) };
        let switch =
            if let Item::Switch(it) = item { Some(editor.switch(it, tables)?) } else { None };
        visitor.item(switch.as_ref().map_or(item, Item::Switch), wanted, editor.tables(tables)?)
    }

    /// A native profile that is not edited is spared the editor.
    fn look_for_interpreter(&mut self, tables: &Tables) {
        let Some(seen) = self.native_frames.as_mut().map(|memo| memo.of(tables)) else { return };
        let mut new = std::mem::replace(seen, tables.frame_count())..tables.frame_count();
        if new.any(|id| tables.frame(id as u32).interpreter) {
            (self.native_frames, self.editor) = (None, Some(Editor::new(&Edits::default())));
        }
    }

    /// Keeps up with an item other than a sample, and returns whether it is wanted.
    fn follow(&mut self, item: Item<'_>, tables: &Tables) -> bool {
        let header = tables.header();
        match item {
            Item::Start => {
                self.timer = Timer::new(header);
                self.during.iter_mut().for_each(|during| during.start(header));
                let wanted = self.selector.start(header);
                self.scales.start(header, wanted, &mut self.summary.measures);
                if self.selector.wants_stream() && !self.summary.hosts.contains(&header.host) {
                    self.summary.hosts.push(header.host.clone());
                }
            }
            Item::Switch(switch) => {
                self.timer.switch(switch, tables);
                return self.selector.wants_switch(switch, tables);
            }
            Item::Lost(lost) if !lost.side_band => {
                self.during.iter_mut().for_each(During::abandon);
                if !self.selector.wants_loss(lost) {
                    return false;
                }
                self.scales.lose(lost.event, lost.count);
            }
            Item::End(end) => {
                self.during.iter_mut().for_each(During::abandon);
                self.scales.end(&mut self.summary.measures);
                if let Some(last) =
                    header.wall_ns(end.time_ns).filter(|_| self.selector.wants_stream())
                {
                    let dates = self.summary.dates.get_or_insert((header.wall_start_ns, last));
                    *dates = (dates.0.min(header.wall_start_ns), dates.1.max(last));
                }
            }
            _ => {}
        }
        self.selector.wants_stream()
    }
}
