//! What the filter flags ask for.

use std::ops::RangeInclusive;

use perfpipe_formats::Label;
use perfpipe_formats::named::State;

use super::condition::Condition;
use super::time::TimeRange;
use crate::edit::Edits;
use crate::names::NamePattern;

/// The criteria. An empty list accepts everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Process ids.
    pub pids: Vec<u32>,
    /// Thread ids.
    pub tids: Vec<u32>,
    /// CPUs.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// Events, with or without their modifiers or subsystem.
    pub events: Vec<NamePattern>,
    /// Names of the thread or of its process.
    pub comms: Vec<NamePattern>,
    /// Cgroups with their descendants, systemd units, container ids and pods' UIDs, in the order of
    /// [`CgroupKey::ALL`](crate::CgroupKey::ALL).
    pub cgroups: [Vec<NamePattern>; 4],
    /// Names or paths of the innermost frame's module.
    pub modules: Vec<NamePattern>,
    /// Functions anywhere in the stack.
    pub functions: Vec<NamePattern>,
    /// Functions that must not be anywhere in the stack.
    pub ignored: Vec<NamePattern>,
    /// A stretch of each recording.
    pub time: Option<TimeRange>,
    /// Conditions on fields. Only those that ask for one field to equal a value are alternatives.
    pub fields: Vec<Condition>,
    /// Labels of the recording. Only those with the same key are alternatives.
    pub labels: Vec<Label>,
    /// Hosts.
    pub hosts: Vec<NamePattern>,
    /// What the thread was doing.
    pub states: Vec<State>,
    /// Probed functions, inside whose calls a sample or a wait must lie.
    pub during: Vec<NamePattern>,
    /// How long such a call must take.
    pub slower_than_ns: u64,
    /// The field whose value is each hit's weight. Hits without a positive one are not wanted.
    pub weight: Option<String>,
    /// Whether samples of the idle task are wanted.
    pub idle: bool,
    /// What is then done to the stacks of the samples that pass.
    pub edits: Edits,
}

impl Filter {
    /// Whether it has no criterion.
    pub fn is_empty(&self) -> bool {
        let recordings = self.events.len() + self.labels.len() + self.hosts.len();
        recordings == 0 && self.time.is_none() && !self.looks_into_samples()
    }

    /// Whether some criterion needs a sample's contents, and so cannot judge a lost one.
    pub fn looks_into_samples(&self) -> bool {
        let names = self.comms.len() + self.modules.len() + self.functions.len();
        let names = names + self.ignored.len() + self.edits.roots.len();
        let names = names + self.cgroups.iter().flatten().count();
        let numbers = self.pids.len() + self.tids.len() + self.cpus.len();
        names + numbers + self.during.len() + self.fields.len() + self.states.len() > 0
    }
}

/// The name by which users know a state.
pub fn state_name(state: State) -> &'static str {
    match state {
        State::Cpu => "cpu",
        State::Blocked => "blocked",
        State::Runnable => "runnable",
        State::OffCpu => "off-cpu",
    }
}
