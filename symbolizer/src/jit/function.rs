//! What a JIT compiler says about its code, whichever format it writes.

/// A stretch of generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Function {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) name: String,
    /// When the code was put there. A perf map does not say.
    pub(crate) since_ns: Option<u64>,
    /// In order of address. Each holds until the next.
    pub(crate) lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    pub(crate) address: u64,
    pub(crate) file: std::sync::Arc<str>,
    pub(crate) number: u32,
}

impl Function {
    /// Whether this is one of CPython's stubs, which only call the interpreter.
    pub(crate) fn is_stub(&self) -> bool {
        self.name.starts_with("py::")
    }

    /// Whether this is the code to which the first function of an Erlang process returns.
    pub(crate) fn is_root(&self) -> bool {
        self.name.trim_start_matches('$').starts_with("erts_beamasm:normal_exit/")
    }

    pub(crate) fn line(&self, address: u64) -> Option<&Line> {
        self.lines[..self.lines.partition_point(|line| line.address <= address)].last()
    }
}

/// What one piece adds.
#[derive(Debug, Default)]
pub(crate) struct Update {
    pub(crate) functions: Vec<Function>,
    /// The last function's name may be only the start of it.
    pub(crate) ends_in_mid_line: bool,
    /// For a jitdump, the time up to which it is now known; the compiler may be buffering more.
    pub(crate) known_until_ns: Option<u64>,
    /// A time by which the piece had been written, or 0.
    pub(crate) written_by_ns: u64,
    /// Why some of the piece was not understood.
    pub(crate) trouble: Option<String>,
}
