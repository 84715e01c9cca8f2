//! The choices of `pfold`.

/// What an outermost frame tells apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    /// The thread's name.
    Thread,
    /// The process's name.
    Process,
    /// The process's command line, or else its name.
    Args,
    /// The process, as `name-pid`. With several hosts, the host comes first.
    Pid,
    /// The thread, as `name-pid/tid`. With several hosts, the host comes first.
    Tid,
    /// The cgroup, or what its path tells.
    Cgroup(perfpipe_profile::CgroupKey),
    /// The CPU.
    Cpu,
    /// The host.
    Host,
    /// The recording's label with this key.
    Label(String),
}

/// How to fold.
#[derive(Clone, Debug)]
pub struct Options {
    /// The outermost frames.
    pub groups: Vec<Group>,
    /// Weights are sums of periods, and not numbers of mean samples.
    pub weighs_by_period: bool,
    /// Frames show their file and line.
    pub lines: bool,
    /// Kernel, inlined and JIT frames end in `_[k]`, `_[i]` and `_[j]`.
    pub annotate: bool,
    /// A sleep goes on with what ended it.
    pub wakers: bool,
    /// Lines follow time, and only neighbours are merged.
    pub time_order: bool,
    /// Every measure is written, each under a frame with its name if there are several. Otherwise
    /// only the main one is.
    pub every_measure: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            groups: vec![Group::Thread],
            weighs_by_period: false,
            lines: false,
            annotate: false,
            wakers: false,
            time_order: false,
            every_measure: false,
        }
    }
}
