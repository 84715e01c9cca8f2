//! Notices a language runtime that was started without the flag that names its functions.

use crate::space::AddressSpace;
use crate::thread::ThreadInfo;

/// A process with fewer samples than this is not worth a line.
const LEAST_SAMPLES: u64 = 10;
const JAVA_FLAGS: &str =
    "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Java,
    Node,
    Dotnet,
    /// From 3.12 on, in a recording by perf.
    Python,
}

/// What the samples of one process show of its runtime.
#[derive(Default)]
pub(super) struct Runtime {
    /// A perf map or a jitdump has come, or the collector's descriptions.
    pub(super) has_names: bool,
    /// The collector describes its code, from its memory.
    pub(super) is_described: bool,
    /// What was wrong with the map or the jitdump.
    pub(super) trouble: Option<String>,
    kind: Option<Kind>,
    name: String,
    samples: u64,
    in_generated_code: u64,
    broken_there: u64,
}

impl Runtime {
    pub(super) fn count(
        &mut self,
        thread: &ThreadInfo,
        space: &AddressSpace,
        is_generated: bool,
        is_broken: bool,
    ) {
        self.samples += 1;
        self.in_generated_code += u64::from(is_generated);
        self.broken_there += u64::from(is_generated && is_broken);
        // The runtime may be a library that is loaded later.
        if self.kind.is_none() && self.samples.is_power_of_two() {
            self.name = thread.process_name.to_string();
            self.kind = space.modules().find_map(|module| kind_of(&module.name()));
            self.kind.take_if(|kind| *kind == Kind::Python && space.interpreter.is_some());
        }
    }

    /// Whether names may still come, all at once, when the process exits.
    pub(super) fn awaits_names(&self) -> bool {
        self.kind == Some(Kind::Java) && !self.has_names
    }

    /// `has_unlisted_code` says that some samples are in code that no line of a perf map covers.
    pub(super) fn advice(&self, has_unlisted_code: bool) -> Option<String> {
        let name = &self.name;
        if let Some(trouble) = &self.trouble {
            return Some(format!("some generated code of {name} may lack names: {trouble}"));
        }
        let lacks_names = !self.has_names && self.in_generated_code >= LEAST_SAMPLES;
        let has_map = self.has_names && !self.is_described;
        let lacks_frames = self.broken_there >= LEAST_SAMPLES.max(self.in_generated_code / 4);
        Some(match self.kind {
            Some(Kind::Python) if !self.has_names && self.samples >= LEAST_SAMPLES => format!(
                "to see Python's own function names, run {name} with `-X perf` or PYTHONPERFSUPPORT=1"
            ),
            Some(Kind::Java) if lacks_names => format!(
                "to see Java's method names, run {name} with `{JAVA_FLAGS}`; for one that keeps \
                 running, `jcmd PID Compiler.perfmap` writes them"
            ),
            Some(Kind::Java) if lacks_frames => {
                format!("to see whole Java stacks, run {name} with `-XX:+PreserveFramePointer`")
            }
            Some(Kind::Java) if has_map && has_unlisted_code => format!(
                "{name} has freed compiled code that was sampled, and its perf map lists only what \
                 was left, so a frame may have the name of a later method; record with pcollect"
            ),
            Some(Kind::Node) if lacks_names => format!(
                "to see JavaScript's function names, run {name} with `--perf-basic-prof \
                 --interpreted-frames-native-stack`"
            ),
            Some(Kind::Dotnet) if lacks_names => {
                format!(
                    "perfpipe does not read .NET's methods from its memory: to see their names, run \
                     {name} with DOTNET_PerfMapEnabled=1"
                )
            }
            _ if lacks_names => {
                format!("{name} runs generated code, and wrote no perf map or jitdump to name it")
            }
            _ => return None,
        })
    }
}

fn kind_of(module: &str) -> Option<Kind> {
    let stem = module.strip_prefix("lib").unwrap_or(module);
    let minor = stem.strip_prefix("python3.").and_then(|version| {
        version.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    });
    match stem.split('.').next()? {
        "jvm" => Some(Kind::Java),
        "node" | "nodejs" => Some(Kind::Node),
        "coreclr" => Some(Kind::Dotnet),
        _ => minor.filter(|&minor| minor >= 12).map(|_| Kind::Python),
    }
}
