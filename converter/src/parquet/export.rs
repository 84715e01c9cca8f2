//! Adds samples up by step, thread name and stack. The sums are written whenever they reach a
//! certain size, so memory does not grow with the input, and a key can have several rows.

use std::io::{self, Write};
use std::thread::JoinHandle;

use perfpipe_formats::folded::CUT_MARKER;
use perfpipe_formats::named::{Item, State, Tables, ThreadId};
use perfpipe_formats::{Event, Header};
use perfpipe_profile::{CallTree, CgroupKey, Hit, Marker, Memo, Numbering, state_name};
use rustc_hash::FxHashMap;

use super::table::{Lane, RowKey, Sums, Table};
use crate::StackForm;

/// What one row group may hold.
const MOST_ROWS: usize = 1 << 18;
const MOST_NODES: usize = 1 << 20;
const MOST_LANES: usize = 1 << 14;
const MOST_NAME_BYTES: usize = 16 << 20;
/// A wait is divided among no more steps than this; the last gets the rest.
const MOST_STEPS: usize = 1 << 14;

/// The table, and the bytes that a row group has added to it.
type Encoded = io::Result<(Table, Vec<u8>)>;

pub(crate) struct Exporter {
    step_ns: u64,
    stacks: StackForm,
    shows_loss: bool,
    /// The thread that encodes the previous row group, which takes as long as adding up the next.
    writing: Option<JoinHandle<Encoded>>,
    group: RowGroup,
    /// By event of the current stream.
    events: Vec<EventSums>,
}

#[derive(Default)]
struct RowGroup {
    tree: CallTree,
    lanes: Numbering<Lane>,
    /// By thread, event, state, and whether the weight is in nanoseconds.
    known_lanes: Memo<FxHashMap<(ThreadId, u32, State, bool), u32>>,
    rows: FxHashMap<RowKey, Sums>,
}

#[derive(Clone, Default)]
struct EventSums {
    sampled: Sums,
    /// The samples that were lost and that no gap stands for, by step.
    lost: FxHashMap<u64, u64>,
}

fn add(sums: &mut Sums, more: Sums) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}

/// Since 1970, or since the recording began if it has no time of day.
fn date_ns(time_ns: u64, header: &Header) -> u64 {
    let since_origin = || time_ns.saturating_sub(header.origin_ns.unwrap_or(header.start_ns));
    header.wall_ns(time_ns).unwrap_or_else(since_origin)
}

impl Exporter {
    pub(crate) fn new(step_ns: u64, stacks: StackForm, shows_loss: bool) -> Self {
        let (writing, group, events) = Default::default();
        Self { step_ns: step_ns.max(1), stacks, shows_loss, writing, group, events }
    }

    pub(crate) fn sample(
        &mut self,
        hit: Hit<'_>,
        tables: &Tables,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let (sample, event) = (hit.sample, tables.event(hit.sample.event));
        let is_time = event.unit == Event::NANOSECONDS || sample.is_gap() && event.measures_time();
        let RowGroup { tree, lanes, known_lanes, rows } = &mut self.group;
        let lane = *known_lanes
            .of(tables)
            .entry((sample.thread, sample.event, sample.state(), is_time))
            .or_insert_with(|| {
                lanes.number(lane(sample.thread, event, sample.state(), is_time, tables))
            });
        let stack = tree.add(CallTree::ROOT, hit.stack, tables);
        let mut sums =
            [if is_time { hit.duration_ns } else { sample.period }, hit.duration_ns, hit.samples()];
        if !sample.is_gap() {
            add(&mut self.events[sample.event as usize].sampled, sums);
        }
        let mut time_ns = date_ns(sample.time_ns, tables.header());
        // Only a whole wait is known to start at its time.
        let is_divided =
            is_time && sample.state() != State::Cpu && hit.duration_ns == sample.period;
        for steps_left in (0..MOST_STEPS).rev() {
            let left_in_step = self.step_ns - time_ns % self.step_ns;
            let row = rows
                .entry(RowKey { lane, stack, time_ns: time_ns - time_ns % self.step_ns })
                .or_default();
            if !is_divided || sums[0] <= left_in_step || steps_left == 0 {
                add(row, sums);
                break;
            }
            add(row, [left_in_step, left_in_step, sums[2]]);
            (sums, time_ns) = (
                [sums[0] - left_in_step, sums[1] - left_in_step, 0],
                time_ns.saturating_add(left_in_step),
            );
        }
        let is_full = rows.len() >= MOST_ROWS
            || tree.node_count() >= MOST_NODES
            || tree.name_bytes() >= MOST_NAME_BYTES
            || lanes.values().len() >= MOST_LANES;
        if is_full { self.write_group(output) } else { Ok(()) }
    }

    pub(crate) fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        let header = tables.header();
        let step_ns = self.step_ns;
        let step = |time_ns| date_ns(time_ns, header) / step_ns * step_ns;
        match item {
            Item::Start => self.events = vec![EventSums::default(); header.events.len()],
            Item::Lost(lost) if wanted && self.shows_loss && !lost.side_band => {
                let event = tables.event(lost.event);
                if !event.reports_gaps && !event.internal {
                    let count = self.events[lost.event as usize]
                        .lost
                        .entry(step(lost.time_ns))
                        .or_default();
                    *count = count.saturating_add(lost.count);
                }
            }
            Item::End(end) => {
                for (sums, event) in
                    std::mem::take(&mut self.events).into_iter().zip(&header.events)
                {
                    self.add_losses(&sums, event, tables);
                }
                if let Some(event) = header.events.first().filter(|_| wanted && !end.cut.is_empty())
                {
                    self.add_marker(CUT_MARKER, event, step(end.time_ns), [0; 3], tables);
                }
            }
            _ => {}
        }
    }

    /// Each lost sample is taken to be like the mean one of its event.
    fn add_losses(&mut self, sums: &EventSums, event: &Event, tables: &Tables) {
        let nominal_ns = event.nominal_time_ns().unwrap_or(0);
        let nominal = if event.unit == Event::NANOSECONDS { nominal_ns } else { event.period };
        let [weight, duration_ns, samples] =
            if sums.sampled[2] == 0 { [nominal.max(1), nominal_ns, 1] } else { sums.sampled };
        for (&time_ns, &count) in &sums.lost {
            let share = |sum: u64| (count as f64 * (sum as f64 / samples as f64)).round() as u64;
            self.add_marker(
                Marker::Lost.name(),
                event,
                time_ns,
                [share(weight), share(duration_ns), 0],
                tables,
            );
        }
    }

    fn add_marker(&mut self, name: &str, event: &Event, time_ns: u64, sums: Sums, tables: &Tables) {
        let RowGroup { tree, lanes, rows, .. } = &mut self.group;
        let lane = lanes.number(lane(0, event, State::Cpu, false, tables));
        let stack = tree.child_named(CallTree::ROOT, name);
        add(rows.entry(RowKey { lane, stack, time_ns }).or_default(), sums);
    }

    fn write_group(&mut self, output: &mut impl Write) -> io::Result<()> {
        let RowGroup { tree, lanes, rows, .. } = std::mem::take(&mut self.group);
        let (mut table, mut bytes) = (self.table(output)?, Vec::new());
        let work = move || {
            let mut rows: Vec<_> = rows.into_iter().collect();
            // Neighbours that share their callers compress best.
            let places = depth_first_places(&tree);
            rows.sort_unstable_by_key(|(key, _)| {
                (key.lane, places[key.stack as usize], key.time_ns)
            });
            table.write(&rows, (lanes.values(), &tree), &mut bytes).map(|()| (table, bytes))
        };
        self.writing = Some(std::thread::Builder::new().name("parquet".into()).spawn(work)?);
        Ok(())
    }

    /// Returns once the previous row group is in `output`.
    fn table(&mut self, output: &mut impl Write) -> io::Result<Table> {
        let Some(thread) = self.writing.take() else { return Table::new(self.stacks) };
        let (table, bytes) = thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?;
        output.write_all(&bytes).map(|()| table)
    }

    pub(crate) fn finish(mut self, output: &mut impl Write) -> io::Result<()> {
        if !self.group.rows.is_empty() {
            self.write_group(output)?;
        }
        self.table(output)?.finish(output)
    }
}

/// By node.
fn depth_first_places(tree: &CallTree) -> Vec<u32> {
    let sizes = tree.totals(vec![1; tree.node_count()], |sum, size| *sum += size);
    // `next` has the place of each node's next child.
    let (mut places, mut next) = (vec![0; sizes.len()], vec![1; sizes.len()]);
    for node in tree.nodes() {
        let (parent, node) = (tree.parent(node) as usize, node as usize);
        places[node] = next[parent];
        next[parent] += sizes[node];
        next[node] = places[node] + 1;
    }
    places
}

fn lane(id: ThreadId, event: &Event, state: State, is_time: bool, tables: &Tables) -> Lane {
    let (header, thread) = (tables.header(), tables.thread(id));
    let [process, comm, path] =
        [thread.process_name, thread.name, thread.cgroup].map(|id| tables.string(id));
    let [cgroup, service, container, pod] =
        CgroupKey::ALL.map(|key| key.of(path).unwrap_or_default());
    let unit = if is_time { Event::NANOSECONDS } else { &event.unit };
    let texts = [
        &header.host,
        process,
        comm,
        &cgroup,
        &service,
        &container,
        &pod,
        &event.name,
        unit,
        state_name(state),
    ];
    Lane::new(texts, &header.labels)
}
