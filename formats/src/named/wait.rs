//! What a thread waited for, and what ended the wait.

/// What a sleeping thread waited for, as its kernel stack tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Reason {
    /// None of the others, or the stack is not known.
    Other = 0,
    /// A futex, a semaphore, a lock on a file, or one of the kernel's own.
    Lock = 1,
    /// A time, or a signal.
    Sleep = 2,
    /// A block device or a file system's journal.
    Disk = 3,
    /// A socket.
    Network = 4,
    /// A pipe.
    Pipe = 5,
    /// Any of several descriptors.
    Poll = 6,
    /// A child process.
    Child = 7,
    /// A page of its own memory.
    PageFault = 8,
    /// It was runnable.
    Cpu = 9,
}

impl Reason {
    /// The name that users see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::Lock => "lock",
            Self::Sleep => "sleep",
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Pipe => "pipe",
            Self::Poll => "poll",
            Self::Child => "child",
            Self::PageFault => "page_fault",
            Self::Cpu => "cpu",
        }
    }
}

/// What made a thread runnable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum WakerKind {
    /// It was not recorded.
    Unknown = 0,
    /// A thread of the target.
    Thread = 1,
    /// Another task, of which only the name is kept.
    OtherTask = 2,
    /// A timer.
    Timer = 3,
    /// A packet that no thread on this CPU has just sent.
    Network = 4,
    /// The completion of a request to a block device.
    Disk = 5,
    /// The handler of a device's interrupt, which has a name.
    Device = 6,
    /// Any other interrupt.
    Interrupt = 7,
}

impl WakerKind {
    /// What users see for a waker of this kind that is called `name`.
    pub fn describe(self, name: &str) -> String {
        match self {
            Self::Thread | Self::OtherTask if !name.is_empty() => name.to_owned(),
            Self::Thread | Self::OtherTask => "[another task]".to_owned(),
            Self::Unknown => "[unknown]".to_owned(),
            Self::Timer => "[timer]".to_owned(),
            Self::Network => "[network]".to_owned(),
            Self::Disk => "[disk]".to_owned(),
            Self::Device => format!("[device {name}]"),
            Self::Interrupt => "[interrupt]".to_owned(),
        }
    }
}
