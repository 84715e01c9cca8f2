//! The flags of the views that read tracepoints, probes and data addresses.

use perfpipe_reporter::views::{C2c, Hist, HistOptions, Key, Latency, Sched, Syscalls};

use super::common::{Common, Limit, key};
use crate::shell::Status;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Per {
    Process,
    Thread,
    All,
}

impl From<Per> for perfpipe_reporter::views::Per {
    fn from(per: Per) -> Self {
        match per {
            Per::Process => Self::Process,
            Per::Thread => Self::Thread,
            Per::All => Self::All,
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect -e syscalls:sys_enter_read -- ./app | psym | preport hist --by fd,count
  pcollect -e 'uprobe:libc:malloc(bytes)' -- ./app | psym | preport hist --by bytes --log2
  preport hist --by comm --sum count writes.named")]
pub(super) struct HistArgs {
    /// The fields to count by, or keys of `preport --sort`; without any, each event has one row
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',', value_parser = key)]
    by: Vec<Key>,
    /// Put the last field's values into buckets that double in size, and add them up
    #[arg(long, requires = "by")]
    log2: bool,
    /// Add up these fields in each row
    #[arg(long, value_name = "FIELD,…", value_delimiter = ',')]
    sum: Vec<String>,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl HistArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        let options = HistOptions { by: self.by, log2: self.log2, sums: self.sum };
        self.common.show(Hist::new(options), self.limit.rows(false))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect --syscalls -- ./app | psym | preport syscalls
  preport syscalls --per thread --where 'ret<0' app.named")]
pub(super) struct SyscallsArgs {
    /// List the N slowest calls, each with its start, thread, arguments and stack
    #[arg(long, value_name = "N")]
    slowest: Option<usize>,
    /// What each group of rows stands for
    #[arg(long, value_enum, default_value = "process")]
    per: Per,
    #[command(flatten)]
    common: Common,
}

impl SyscallsArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        self.common.show(Syscalls::new(self.per.into()).slowest(self.slowest), None)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect -e uprobe:./app:parse,uretprobe:./app:parse -- ./app | psym | preport latency
  preport latency --flat --per all probes.named")]
pub(super) struct LatencyArgs {
    /// List the N slowest calls, each with its start, thread, arguments and stack
    #[arg(long, value_name = "N")]
    slowest: Option<usize>,
    /// What each group of rows stands for
    #[arg(long, value_enum, default_value = "process")]
    per: Per,
    /// Give each function one row, whatever probed function calls it
    #[arg(long)]
    flat: bool,
    #[command(flatten)]
    common: Common,
}

impl LatencyArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        self.common.show(Latency::new(self.per.into(), self.flat).slowest(self.slowest), None)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect --sched -- ./app | psym | preport sched
  pcollect -a --sched --duration 5s | psym | preport sched --per process")]
pub(super) struct SchedArgs {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "thread")]
    per: Per,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl SchedArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        self.common.show(Sched::new(self.per.into()), self.limit.rows(self.common.is_watched()))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect --mem -- ./app | psym | preport c2c
  pcollect -e mem:0x404080/8:w,mem:0x404088/8:w -- ./app | psym | preport c2c")]
pub(super) struct C2cArgs {
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl C2cArgs {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        self.common.show(C2c::default(), self.limit.rows(self.common.is_watched()))
    }
}
