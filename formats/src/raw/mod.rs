//! The raw stream: what the kernel reported, in time order, with registers and stack memory.

mod decoder;
mod deferred;
mod difference;
mod encoder;
mod files;
mod mirror;
mod process;
mod reader;
mod runtimes;
mod sample;
mod scheduling;
mod vm;
mod writer;

pub use deferred::DeferredStack;
pub use encoder::{Encoder, Prepared};
pub use files::{CodePage, FileChunk, JitData, JitFormat, KernelImage, KernelSymbol, Release};
pub use process::{Arguments, Cgroup, Comm, Exit, Fork, Mapping, Switch};
pub use reader::Reader;
pub use runtimes::{Runtime, RuntimeKind, ScriptEnd, ScriptFunction, ScriptRelease};
pub use sample::{Branch, Mode, Reading, Region, Sample};
pub use scheduling::{ClockStep, Gap, LossWindows, SwitchesLost, Wakeup};
pub use vm::{CodeKind, VmBytecodes, VmCode, VmLocation, VmSite, VmStart};
pub use writer::Writer;

use crate::framing::{Damage, Unit, UnitWriter, decode, kind};
use crate::{End, Error, Header, Lost, Notice, Throttle, Total};

const SAMPLE: u8 = 16;

/// Declares [`Record`] with the kind of each plain record, so that the two directions agree.
macro_rules! records {
    ($($name:ident = $kind:expr,)*) => {
        /// One record of a raw stream.
        #[derive(Clone, Debug, PartialEq)]
                pub enum Record {
            /// See [`Sample`].
            Sample(Box<Sample>),
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        impl Record {
            fn decode_plain(unit: &Unit<'_>) -> Result<Option<Self>, Damage> {
                $(if unit.kind == $kind {
                    return Ok(Some(Self::$name(decode(unit.payload)?)));
                })*
                unit.skip().map(|()| None)
            }

            fn encode(&self, out: &mut UnitWriter<impl std::io::Write>) -> std::io::Result<()> {
                match self {
                    Self::Sample(sample) => out.write(SAMPLE, &**sample),
                    $(Self::$name(record) => out.write($kind, record),)*
                }
            }
        }
    };
}

records! {
    Lost = kind::LOST,
    Throttle = kind::THROTTLE,
    Total = kind::TOTAL,
    Notice = kind::NOTICE,
    Comm = 17,
    Fork = 18,
    Exit = 19,
    Mapping = 20,
    Switch = 21,
    KernelImage = 22,
    KernelSymbol = 23,
    FileChunk = 24,
    Release = 25,
    JitData = 26,
    Arguments = 27,
    Runtime = 28,
    ScriptFunction = 29,
    ScriptRelease = 30,
    Wakeup = 40,
    SwitchesLost = 41,
    Gap = 42,
    VmStart = 48,
    VmCode = 49,
    VmSite = 50,
    VmBytecodes = 51,
    CodePage = 56,
    Cgroup = 60,
    ClockStep = 61,
}

impl Record {
    /// When it happened, for the records that have a time.
    pub fn time_ns(&self) -> Option<u64> {
        match self {
            Self::Sample(record) => Some(record.time_ns),
            Self::Lost(record) => Some(record.time_ns),
            Self::Throttle(record) => Some(record.time_ns),
            Self::Comm(record) => Some(record.time_ns),
            Self::Fork(record) => Some(record.time_ns),
            Self::Exit(record) => Some(record.time_ns),
            Self::Mapping(record) => Some(record.time_ns),
            Self::Switch(record) => Some(record.time_ns),
            Self::Wakeup(record) => Some(record.time_ns),
            Self::SwitchesLost(record) => Some(record.time_ns),
            _ => None,
        }
    }
}

/// One step of reading a recording.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The next record.
    Record(Record),
    /// The recording is over; damaged or cut-off input ends this way too, marked as cut.
    End(End),
}

/// Where raw records come from: a raw stream, or a foreign recording being translated.
pub trait Source {
    /// Starts the next recording, or gives `None` if the input holds no more.
    fn open(&mut self) -> Result<Option<Header>, Error>;

    /// The next step of the open recording. Its samples name only events that its header has.
    fn step(&mut self) -> Step;

    /// Whether the next step may have to wait for input: the moment to flush a live pipe.
    fn is_drained(&self) -> bool;

    /// The stack copy of the latest step's sample, if this source leaves those in a file.
    fn take_deferred(&mut self) -> Option<DeferredStack> {
        None
    }
}
