//! Knows the processes and threads of all inputs by their latest names, and keeps hosts apart.

use perfpipe_formats::named::{Item, Tables, ThreadId};
use perfpipe_profile::{Memo, Numbering};
use rustc_hash::FxHashMap;

use crate::table::{Cell, Column};

/// What one group of rows stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Per {
    /// A process.
    #[default]
    Process,
    /// A thread.
    Thread,
    /// The whole profile.
    All,
}

/// A thread; without `tid` a process; and without `pid` everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Task {
    pub(super) host: u32,
    pub(super) pid: Option<u32>,
    pub(super) tid: Option<u32>,
}

impl Task {
    /// The group that this thread belongs to.
    pub(super) fn within(self, per: Per) -> Self {
        match per {
            Per::Thread => self,
            Per::Process => Self { tid: None, ..self },
            Per::All => Self::default(),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Roster {
    hosts: Numbering<String>,
    host: u32,
    /// Whether the filters pass the current recording.
    is_wanted: bool,
    names: FxHashMap<Task, String>,
    /// Whether the names of each of the stream's threads have been taken.
    is_met: Memo<Vec<bool>>,
}

impl Roster {
    /// Keeps up with the stream.
    pub(super) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        if let Item::Start = item {
            self.is_wanted = wanted;
            if wanted {
                self.host = self.hosts.number_of(tables.header().host.as_str());
            }
        }
    }

    pub(super) fn meet(&mut self, id: ThreadId, tables: &Tables) -> Task {
        let thread = tables.thread(id);
        let task = Task { host: self.host, pid: Some(thread.pid), tid: Some(thread.tid) };
        if self.is_wanted && !std::mem::replace(self.is_met.entry(id, tables), true) {
            self.names.insert(task, tables.string(thread.name).to_owned());
            let process = tables.string(thread.process_name).to_owned();
            self.names.insert(task.within(Per::Process), process);
        }
        task
    }

    pub(super) fn name(&self, task: Task) -> &str {
        self.names.get(&task).map_or("", String::as_str)
    }

    /// The task's host, if there are several to tell apart.
    pub(super) fn host(&self, task: Task) -> Option<&str> {
        (self.has_several_hosts() && task.pid.is_some()).then(|| self.hosts[task.host].as_str())
    }

    pub(super) fn has_several_hosts(&self) -> bool {
        self.hosts.values().len() > 1
    }

    /// The task's name and number, for people.
    pub(super) fn describe(&self, task: Task) -> String {
        let Some(number) = task.tid.or(task.pid) else { return String::new() };
        let host = self.host(task).map(|host| format!("@{host}")).unwrap_or_default();
        format!("{} ({number}{host})", self.name(task))
    }

    /// The columns that say which task a row is about. People see one.
    pub(super) fn columns(per: Per) -> [Column; 5] {
        let title = Column::display(if per == Per::Thread { "Thread" } else { "Process" });
        let [host, pid, tid, comm] = ["host", "pid", "tid", "comm"].map(Column::data);
        [host, pid, tid, comm, title]
    }

    /// The cells of those columns. People see the task only in the first row of its group.
    pub(super) fn group_cells(&self, task: Task, is_first: bool) -> [Cell; 5] {
        let number = |id: Option<u32>| id.map(|id| Cell::Integer(id.into())).into();
        let known = |text: &str| task.pid.map(|_| Cell::name(text)).into();
        let host = self.hosts.values().get(task.host as usize).map_or("", String::as_str);
        let description = if is_first { known(&self.describe(task)) } else { Cell::Empty };
        [known(host), number(task.pid), number(task.tid), known(self.name(task)), description]
    }
}
