//! What a reader hands out.

use super::sample::{Sample, Switch};
use crate::{End, Lost, Notice, Throttle, Total};

/// One step of reading. Each stream gives `Start`, records and `Forget`s, a `Forget`, and `End`.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A stream begins; the tables hold its header.
    Start,
    /// A sample, a wait or a gap.
    Sample(&'a Sample),
    /// A context switch.
    Switch(&'a Switch),
    /// Records were dropped.
    Lost(&'a Lost),
    /// An event was throttled.
    Throttle(&'a Throttle),
    /// An event's final count.
    Total(&'a Total),
    /// A line for the user.
    Notice(&'a Notice),
    /// Every number in the tables is about to lose its meaning. See `Tables::generation`.
    Forget,
    /// The stream is over. Damaged or cut-off input ends this way too, marked as cut.
    End(&'a End),
}
