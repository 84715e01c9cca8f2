//! One process's perf map and jitdump. Polling them is file I/O, and can hang.

use std::io;

use super::location::{PerfMapLocation, Rejection};
use super::tail::{Tail, Timebase};
use crate::embed::emit::{Emit, notice};

pub(super) struct JitFiles {
    map: Option<Tail>,
    dump: Option<Tail>,
    was_refused: bool,
    timebase: Timebase,
}

impl JitFiles {
    pub(super) fn new(timebase: Timebase) -> Self {
        Self { map: None, dump: None, was_refused: false, timebase }
    }

    /// Follows `dump`, unless it does already. Tells whether it is new.
    pub(super) fn set_dump(&mut self, dump: Tail) -> bool {
        self.dump.take_if(|known| !known.is_same_file(&dump));
        let is_new = self.dump.is_none();
        self.dump.get_or_insert(dump);
        is_new
    }

    /// Sends what process `pid` has written since the last call.
    pub(super) fn poll(
        &mut self,
        pid: u32,
        location: &PerfMapLocation,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        if let Some(Err(rejection)) = self.dump.as_ref().map(|dump| location.admit(dump.owner())) {
            self.dump = None;
            self.refuse(pid, "jitdump", rejection, emit)?;
        }
        match location.new_map(self.map.as_ref()) {
            Ok(None) => {}
            Ok(Some(map)) => self.map = Some(map),
            Err(rejection) => self.refuse(pid, "perf map", rejection, emit)?,
        }
        let mut tails = [&mut self.map, &mut self.dump].into_iter().flatten();
        tails.try_for_each(|tail| tail.send(pid, self.timebase, emit))
    }

    fn refuse(&mut self, pid: u32, what: &str, why: Rejection, emit: Emit<'_>) -> io::Result<()> {
        if std::mem::replace(&mut self.was_refused, true) {
            return Ok(());
        }
        notice(format!("the {what} of process {pid} is not used: {why}"), emit)
    }
}
