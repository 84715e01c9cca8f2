//! The filters and stack edits of every tool that reads named streams, and the pass over its inputs.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use perfpipe_formats::named::State;
use perfpipe_formats::text::counted;
use perfpipe_formats::{Error, InputKind, Label};
use perfpipe_profile::{
    Condition, Edits, Filter, NamePattern, Scan, ScanError, ShownFrames, Summary, TimeRange,
    Visitor,
};

use crate::shell::{Inputs, Messages, units};

const EDITS: &str = "Stack edits";

/// The flags. Each can be repeated; most take lists, and names take `*` and `?`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct FilterArgs {
    /// Only these processes
    #[arg(short, long, value_name = "PID,…", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(short, long, value_name = "TID,…", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "CPU,…", value_delimiter = ',', value_parser = cpus)]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only these events
    #[arg(short, long, value_name = "EVENT,…")]
    event: Vec<String>,
    /// Only threads or processes with these names; names take * and ?
    #[arg(long, alias = "comms", value_name = "NAME,…")]
    comm: Vec<String>,
    /// Only these cgroups, with their descendants
    #[arg(short = 'G', long, value_name = "PATH,…")]
    cgroup: Vec<String>,
    /// Only these systemd services or scopes
    #[arg(long, value_name = "NAME,…")]
    unit: Vec<String>,
    /// Only these containers, by all or the first 12 digits of their ids
    #[arg(long, value_name = "ID,…")]
    container: Vec<String>,
    /// Only these Kubernetes pods
    #[arg(long, value_name = "UID,…")]
    pod: Vec<String>,
    /// Only samples whose innermost frame is in one of these programs or libraries
    #[arg(long, alias = "dsos", value_name = "NAME,…")]
    module: Vec<String>,
    /// Only samples with one of these functions anywhere in their stack
    #[arg(long, value_name = "NAME,…")]
    function: Vec<String>,
    /// Only this stretch: 1.5s,4s after the start, 2026-03-01T02:10,2026-03-01T02:15, or -10m for
    /// the last ten minutes; either end may be left out
    #[arg(long, value_name = "START,END", value_parser = super::time::range, allow_hyphen_values = true)]
    time: Option<TimeRange>,
    /// Only samples whose tracepoint or probe field has this value; also != < <= > >=
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    conditions: Vec<Condition>,
    /// Only recordings with this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<Label>,
    /// Only recordings from these hosts
    #[arg(long, value_name = "NAME,…")]
    host: Vec<String>,
    /// Only time on a CPU, asleep, waiting for a CPU, or in a wait that was not split (see pcollect --off-cpu)
    #[arg(long, value_name = "STATE,…", value_delimiter = ',', value_parser = state())]
    state: Vec<State>,
    /// Only the samples and waits inside calls of these functions, which have entry and return probes
    #[arg(long, value_name = "FUNCTION,…")]
    during: Vec<String>,
    /// Only inside those calls that take at least this long, such as 10ms
    #[arg(long, value_name = "DURATION", requires = "during", value_parser = units::duration)]
    slower_than: Option<Duration>,
    /// Weigh each hit by this field of its tracepoint or probe. pfold also takes `samples`, its default, and `period`
    #[arg(long, value_name = "FIELD")]
    weight: Option<String>,
    /// Include samples of the idle task
    #[arg(long)]
    idle: bool,
    /// Drop the samples that have one of these functions anywhere in their stack
    #[arg(long, value_name = "NAME,…", help_heading = EDITS)]
    ignore: Vec<String>,
    /// Start stacks at these functions, and drop the samples that have none of them
    #[arg(long, value_name = "NAME,…", help_heading = EDITS)]
    root: Vec<String>,
    /// End stacks at these functions, which get the time of all that they call
    #[arg(long, value_name = "NAME,…", help_heading = EDITS)]
    prune: Vec<String>,
    /// Leave these functions out of stacks; their own time goes to their callers
    #[arg(long, value_name = "NAME,…", help_heading = EDITS)]
    hide: Vec<String>,
    /// The same for every function of these programs or libraries
    #[arg(long, value_name = "NAME,…", help_heading = EDITS)]
    hide_module: Vec<String>,
    /// Also show the frames in which an interpreter, such as Python's, only runs its script
    #[arg(long, help_heading = EDITS)]
    all_frames: bool,
    /// Show only the script's frames, which get the time of the native code that they call
    #[arg(long, conflicts_with = "all_frames", help_heading = EDITS)]
    script_frames: bool,
    /// Drop parameters and template or generic arguments, and merge the functions that are then alike
    #[arg(long, help_heading = EDITS)]
    short_names: bool,
    /// Show a function that calls itself, or a cycle of functions that repeats, only once
    #[arg(long, help_heading = EDITS)]
    collapse_recursion: bool,
}

impl FilterArgs {
    /// Whether weights are to be sums of periods or of a field, and not numbers of samples.
    pub fn weighs_by_period(&self) -> bool {
        self.weight.as_ref().is_some_and(|weight| weight != "samples")
    }

    /// The inputs at `paths`, with those streams of a folder that the filter needs.
    pub fn inputs(&self, paths: &[PathBuf], example: &str) -> anyhow::Result<Inputs> {
        Inputs::of_streams(paths, self.time, example)
    }

    /// The filter that the flags describe.
    pub fn filter(&self) -> Filter {
        let patterns = |lists: &[String]| lists.iter().flat_map(|l| NamePattern::list(l)).collect();
        Filter {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            cpus: self.cpu.clone(),
            events: patterns(&self.event),
            comms: patterns(&self.comm),
            cgroups: [&self.cgroup, &self.unit, &self.container, &self.pod].map(|it| patterns(it)),
            modules: patterns(&self.module),
            functions: patterns(&self.function),
            ignored: patterns(&self.ignore),
            time: self.time,
            fields: self.conditions.clone(),
            labels: self.label.clone(),
            hosts: patterns(&self.host),
            states: self.state.clone(),
            during: patterns(&self.during),
            slower_than_ns: self.slower_than.map_or(0, |time| time.as_nanos() as u64),
            weight: self.weight.clone().filter(|it| !["samples", "period"].contains(&it.as_str())),
            idle: self.idle,
            edits: Edits {
                roots: patterns(&self.root),
                pruned: patterns(&self.prune),
                hidden: patterns(&self.hide),
                hidden_modules: patterns(&self.hide_module),
                shown: match (self.all_frames, self.script_frames) {
                    (true, _) => ShownFrames::All,
                    (false, true) => ShownFrames::Script,
                    (false, false) => ShownFrames::Usual,
                },
                short_names: self.short_names,
                collapses_recursion: self.collapse_recursion,
            },
        }
    }
}

/// Reads every input into `visitor`, and says which filters matched nothing. Among several inputs,
/// one that was cut off before its header costs only itself, and marks the ledger as cut.
pub fn scan_inputs(
    inputs: &Inputs,
    mut scan: Scan,
    visitor: &mut (impl Visitor + ?Sized),
    messages: &Messages,
) -> anyhow::Result<Summary> {
    let mut unread = Vec::new();
    for input in inputs.iter_parts() {
        let (mut input, is_growing) = input?;
        let read = if is_growing { Scan::read_growing } else { Scan::read };
        match read(&mut scan, &mut input, visitor) {
            Ok(()) => {}
            Err(ScanError::Visitor(error)) => return Err(error.into()),
            Err(ScanError::Input(
                error @ (Error::Unreadable(_) | Error::WrongKind { found: InputKind::Empty, .. }),
            )) if unread.len() + 1 < inputs.paths().len() => {
                messages.warn(format_args!("{} is left out: {error}", input.name));
                unread.push(input.name);
            }
            Err(error) => return Err(error).context(input.name),
        }
    }
    let mut summary = scan.finish();
    if let Some(name) = unread.first() {
        summary.ledger.mark_cut(&format!("{name} has no header"));
    }
    summary.unmatched.iter().for_each(|line| messages.warn(line));
    Ok(summary)
}

pub(crate) fn on_hidden_loss(lost: u64) -> String {
    format!("{} cannot be filtered, so [lost] is left out", counted(lost, "lost sample"))
}

fn cpus(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected CPUs such as 0,4-7".to_owned()),
    }
}

fn label(text: &str) -> Result<Label, String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok(Label { key: key.to_owned(), value: value.to_owned() })
}

fn state() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(["cpu", "blocked", "runnable", "off-cpu"]).map(|name| {
        match name.as_str() {
            "blocked" => State::Blocked,
            "runnable" => State::Runnable,
            "off-cpu" => State::OffCpu,
            _ => State::Cpu,
        }
    })
}
