//! How to record, as the user asked for it.

use std::time::Duration;

use perfpipe_formats::Label;

use crate::embed::DebugFiles;
use crate::{Clock, StackMethod};

/// The choices of a recording. Whatever is `None` is chosen to suit the events and the machine.
#[derive(Default)]
#[non_exhaustive]
pub struct Settings {
    /// Samples a second.
    pub frequency: Option<u64>,
    /// Events between two samples.
    pub period: Option<u64>,
    /// How to take stacks. By default tracepoints have none, and the rest [`StackMethod::Auto`].
    pub stacks: Option<StackMethod>,
    /// The most bytes of stack that a sample copies.
    pub stack_bytes: Option<u32>,
    /// Also record the time that threads spend off the CPU.
    pub off_cpu: bool,
    /// Without BPF, stop an interpreter's thread at each sample to read its frames.
    pub pause: bool,
    /// How long to wait before sampling.
    pub delay: Duration,
    /// How long to sample.
    pub duration: Option<Duration>,
    /// The size of each CPU's sample ring.
    pub ring_bytes: Option<usize>,
    /// How much may wait for the stream's reader before samples are lost.
    pub queue_bytes: Option<usize>,
    /// The clock of the stream's times.
    pub clock: Clock,
    /// Pairs for the header.
    pub labels: Vec<Label>,
    /// Record each process's command line.
    pub arguments: bool,
    /// The recorder's command line, for the header.
    pub command_line: Vec<String>,
    /// Whether the stream goes to a file, for the header.
    pub to_file: bool,
    /// Embed every file that a sample needs, and the debug files that this finds for it.
    pub self_contained: Option<DebugFiles>,
}
