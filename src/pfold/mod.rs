//! The command line of `pfold`.

use std::path::PathBuf;
use std::process::ExitCode;

use perfpipe_folder::fold::{Folder, Group, Options};
use perfpipe_profile::{CgroupKey, Filter, Scan, Summary};

use crate::args::files::PerfInput;
use crate::args::filters::{FilterArgs, on_hidden_loss, scan_inputs};
use crate::shell::{self, Content, Messages, Output, Status};

const EXAMPLES: &str = "\
Examples:
  pcollect -- ./app | psym | pfold | flamegraph > app.svg
  pfold --function parse --lines app.named         the stacks through one function, by line
  pfold --state blocked --weight period app.named  nanoseconds asleep, after pcollect --off-cpu
  pfold --group-by host,process rank-*.named       many recordings, with the hosts apart
  pfold --time-order app.named | flamegraph --flamechart > chart.svg";

/// Turns named streams into folded text: one line for each stack, with its weight
#[derive(clap::Parser)]
#[command(name = "pfold", version, after_help = EXAMPLES)]
pub struct Args {
    /// The output of psym, or folders of it [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: PerfInput,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The outermost frames: thread or process (their names), args, pid, tid, cpu, host, cgroup,
    /// unit, container, pod, label:KEY, none
    #[arg(long, visible_alias = "by", alias = "group", value_name = "KEY,…")]
    #[arg(default_value = "thread", value_delimiter = ',', value_parser = group)]
    group_by: Vec<Grouping>,
    /// Add the source file and line to each frame
    #[arg(long)]
    lines: bool,
    /// Continue each sleep with [woken by] and the waker's stack, after pcollect --off-cpu
    #[arg(long)]
    wakers: bool,
    /// Keep the order of time, for `flamegraph --flamechart`
    #[arg(long)]
    time_order: bool,
    /// Mark kernel, inlined and JIT frames with _[k], _[i] and _[j]
    #[arg(long)]
    annotate: bool,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

/// One key of `--group-by`, which may be `none`.
#[derive(Clone)]
struct Grouping(Option<Group>);

fn group(key: &str) -> Result<Grouping, String> {
    let group = match key.split_once([':', '=']).unwrap_or((key, "")) {
        ("none" | "nothing", "") => return Ok(Grouping(None)),
        ("thread" | "comm", "") => Group::Thread,
        ("process", "") => Group::Process,
        ("args", "") => Group::Args,
        ("pid", "") => Group::Pid,
        ("tid", "") => Group::Tid,
        ("cpu", "") => Group::Cpu,
        ("host", "") => Group::Host,
        ("cgroup", "") => Group::Cgroup(CgroupKey::Path),
        ("unit", "") => Group::Cgroup(CgroupKey::Unit),
        ("container", "") => Group::Cgroup(CgroupKey::Container),
        ("pod", "") => Group::Cgroup(CgroupKey::Pod),
        ("label", key) if !key.is_empty() => Group::Label(key.to_owned()),
        _ => {
            return Err(
                "expected thread, process, args, pid, tid, cpu, host, cgroup, unit, container, pod, \
                 label:KEY or none".into()
            );
        }
    };
    Ok(Grouping(Some(group)))
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, run)
}

fn run(args: Args) -> anyhow::Result<Status> {
    let messages = Messages::new("pfold", args.quiet);
    let inputs =
        args.filters.inputs(&args.input.and(&args.files), "pcollect -- COMMAND | psym | pfold")?;
    let mut output = Output::new(args.output.as_deref(), Content::Document, &messages)?;
    let filter = args.filters.filter();
    let options = Options {
        groups: args.group_by.into_iter().filter_map(|Grouping(group)| group).collect(),
        weighs_by_period: args.filters.weighs_by_period(),
        lines: args.lines,
        annotate: args.annotate,
        wakers: args.wakers,
        time_order: args.time_order,
        every_measure: !filter.events.is_empty(),
    };
    let mut folder = Folder::new(options);
    let summary = scan_inputs(&inputs, Scan::new(&filter), &mut folder, &messages)?;
    let has_wakers = folder.has_wakers();
    let written = folder.write(&summary, !filter.looks_into_samples(), &mut output)?;
    remarks(&summary, &written, &filter).for_each(|remark| messages.note(remark));
    if args.wakers && !has_wakers {
        messages.warn("no wait has a waker: record with `sudo pcollect --off-cpu`");
    }
    output.finish(messages.status_of(&summary.ledger))
}

/// Whatever the text alone would not tell.
fn remarks(summary: &Summary, written: &[usize], filter: &Filter) -> impl Iterator<Item = String> {
    let folded = || written.iter().map(|&index| &summary.measures[index]);
    let names: Vec<_> = folded().flat_map(|measure| measure.events.clone()).collect();
    let all = summary.ledger.events.iter().map(|event| event.event.as_str());
    let others: Vec<_> = all.filter(|event| !names.iter().any(|name| name == event)).collect();
    let choice = match (names.join(" and "), others.as_slice()) {
        _ if names.is_empty() || summary.ledger.events.len() < 2 => None,
        (names, []) => Some(format!("folded {names}")),
        (names, others) => Some(format!("folded {names}; -e chooses {}", others.join(", "))),
    };
    let is_partial = summary.shown == 0 || summary.filtered + summary.edited > 0;
    let without_gaps = folded().filter(|measure| measure.lost_period > 0);
    let lost = without_gaps.fold(0, |sum: u64, measure| sum.saturating_add(measure.lost));
    let hides_loss = lost > 0 && filter.looks_into_samples();
    let remarks = [
        choice,
        is_partial.then(|| format!("kept {summary}")),
        hides_loss.then(|| on_hidden_loss(lost)),
    ];
    remarks.into_iter().flatten()
}
