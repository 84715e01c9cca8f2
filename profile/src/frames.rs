//! The frames that users see for a sample: one for each function, inlined ones included, and
//! markers for what has no code.

use perfpipe_formats::named::{
    FrameId, Gap, Mode, ModuleKind, Sample, StackId, State, Tables, Waker,
};

/// A frame that stands for something other than a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Marker {
    /// The callers that are missing from a stack that did not reach its root.
    Truncated,
    /// Time in a virtual machine.
    Guest,
    /// Time asleep.
    Blocked,
    /// Time spent waiting for a CPU.
    Runnable,
    /// Time asleep or waiting for a CPU, where the recording cannot tell which.
    OffCpu,
    /// CPU time in which no sample fell.
    Unsampled,
    /// CPU time in the kernel, which the recorder was not allowed to sample.
    KernelNotSampled,
    /// Samples that were dropped.
    Lost,
    /// A sample that has no other frame.
    NoStack,
}

impl Marker {
    const ALL: [Self; 9] = [
        Self::Truncated,
        Self::Guest,
        Self::Blocked,
        Self::Runnable,
        Self::OffCpu,
        Self::Unsampled,
        Self::KernelNotSampled,
        Self::Lost,
        Self::NoStack,
    ];

    /// The marker called `name`.
    pub fn named(name: &str) -> Option<Self> {
        name.starts_with('[').then(|| Self::ALL.into_iter().find(|marker| marker.name() == name))?
    }

    /// The kind of gap that it stands for, if any.
    pub fn gap(self) -> Option<Gap> {
        match self {
            Self::Unsampled => Some(Gap::Unsampled),
            Self::KernelNotSampled => Some(Gap::Kernel),
            Self::Lost => Some(Gap::Lost),
            Self::Truncated | Self::Guest | Self::NoStack => None,
            Self::Blocked | Self::Runnable | Self::OffCpu => None,
        }
    }

    /// The kind of wait that it stands for, if any.
    pub fn wait(self) -> Option<State> {
        match self {
            Self::Blocked => Some(State::Blocked),
            Self::Runnable => Some(State::Runnable),
            Self::OffCpu => Some(State::OffCpu),
            Self::Truncated | Self::Guest | Self::NoStack => None,
            Self::Unsampled | Self::KernelNotSampled | Self::Lost => None,
        }
    }

    /// The name, in brackets.
    pub fn name(self) -> &'static str {
        match self {
            Self::Truncated => "[truncated]",
            Self::Guest => "[guest]",
            Self::Blocked => "[blocked]",
            Self::Runnable => "[runnable]",
            Self::OffCpu => "[off-cpu]",
            Self::Unsampled => "[unsampled]",
            Self::KernelNotSampled => "[kernel, not sampled]",
            Self::Lost => "[lost]",
            Self::NoStack => "[no stack]",
        }
    }
}

/// What a frame stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A function in this kind of code.
    Code(ModuleKind),
    /// Something that has no code.
    Marker(Marker),
}

impl FrameKind {
    /// Whether it is a function of the kernel.
    pub fn is_kernel(self) -> bool {
        self == Self::Code(ModuleKind::Kernel)
    }

    /// The marker, if it is one.
    pub fn marker(self) -> Option<Marker> {
        match self {
            Self::Code(_) => None,
            Self::Marker(marker) => Some(marker),
        }
    }
}

/// One frame as users see it. The text is as recorded, and may hold any character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DisplayFrame<'a> {
    /// The function, or a marker's name.
    pub function: &'a str,
    /// The module's name; empty for a marker.
    pub module: &'a str,
    /// The source file, or empty.
    pub file: &'a str,
    /// The line, or 0.
    pub line: u32,
    /// What it stands for.
    pub kind: FrameKind,
    /// How many of its callers have the same address: above 0, it was inlined into its caller.
    pub inline_depth: u32,
    /// The address, as [`perfpipe_formats::named::Frame`] defines it, or 0.
    pub address: u64,
    /// How far `address` lies past the start of its function.
    pub function_offset: u64,
    /// No symbol covers the address, and the name is made up.
    pub unnamed: bool,
}

impl<'a> DisplayFrame<'a> {
    /// The functions at one address, outermost first.
    pub fn at(id: FrameId, tables: &'a Tables) -> impl DoubleEndedIterator<Item = Self> {
        let frame = tables.frame(id);
        frame.locations.iter().enumerate().map(move |(depth, location)| Self {
            function: match tables.string(location.function) {
                "" => "[unknown]",
                name => name,
            },
            module: tables.module_name(frame.module),
            file: tables.string(location.file),
            line: location.line,
            kind: FrameKind::Code(tables.frame_kind(id)),
            inline_depth: depth as u32,
            address: frame.address,
            function_offset: frame.function_offset,
            unnamed: frame.unnamed,
        })
    }

    /// A frame of which only the name and the kind are known.
    pub(crate) fn bare(function: &'a str, kind: FrameKind) -> Self {
        Self {
            function,
            module: "",
            file: "",
            line: 0,
            kind,
            inline_depth: 0,
            address: 0,
            function_offset: 0,
            unnamed: false,
        }
    }

    /// Whether the function was inlined into its caller.
    pub fn is_inlined(&self) -> bool {
        self.inline_depth > 0
    }
}

impl From<Marker> for DisplayFrame<'_> {
    fn from(marker: Marker) -> Self {
        Self::bare(marker.name(), FrameKind::Marker(marker))
    }
}

/// All that decides a sample's frames, small enough to aggregate on. Like the stack's number, it
/// has meaning only for the tables that it came with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackKey {
    /// The marker outside the outermost function.
    pub root: Option<Marker>,
    /// The stack.
    pub stack: StackId,
    /// The marker inside the innermost function.
    pub leaf: Option<Marker>,
}

impl StackKey {
    /// The key of `sample`.
    pub(crate) fn of(sample: &Sample) -> Self {
        let leaf = match (sample.gap(), sample.state(), sample.mode()) {
            (Gap::Unsampled, ..) => Some(Marker::Unsampled),
            (Gap::Kernel, ..) => Some(Marker::KernelNotSampled),
            (Gap::Lost, ..) => Some(Marker::Lost),
            (Gap::None, State::Blocked, _) => Some(Marker::Blocked),
            (Gap::None, State::Runnable, _) => Some(Marker::Runnable),
            (Gap::None, State::OffCpu, _) => Some(Marker::OffCpu),
            (Gap::None, State::Cpu, Mode::Guest) => Some(Marker::Guest),
            (Gap::None, State::Cpu, Mode::User | Mode::Kernel | Mode::Idle) => None,
        };
        Self { root: sample.is_truncated().then_some(Marker::Truncated), stack: sample.stack, leaf }
    }

    /// The key of a waker's stack.
    pub fn of_waker(waker: &Waker) -> Self {
        Self {
            root: waker.is_truncated().then_some(Marker::Truncated),
            stack: waker.stack,
            leaf: None,
        }
    }

    /// Whether there is neither a function nor a marker.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The frames, innermost first. There is always at least one.
    pub fn frames(self, tables: &Tables) -> impl Iterator<Item = DisplayFrame<'_>> {
        let leaf = if self.is_empty() { Some(Marker::NoStack) } else { self.leaf };
        let code = tables.frames(self.stack).flat_map(|id| DisplayFrame::at(id, tables).rev());
        leaf.map(DisplayFrame::from).into_iter().chain(code).chain(self.root.map(Into::into))
    }

    /// The frame that the sample's own weight belongs to.
    pub fn innermost(self, tables: &Tables) -> DisplayFrame<'_> {
        self.frames(tables).next().unwrap_or(Marker::NoStack.into())
    }
}
