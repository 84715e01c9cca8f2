//! Why a probe has no site.

use perfpipe_formats::text::nearest_line;

/// Why there is nowhere to put a probe. The messages read well after the binary's path.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// No symbol has the name.
    #[error("no function is called `{name}`{}", offered(nearest, IF_INLINED))]
    NoFunction {
        /// What was asked for.
        name: String,
        /// Functions with similar names.
        nearest: Vec<String>,
    },
    /// The name is that of an IFUNC.
    #[error(
        "`{name}` is an IFUNC: it runs once, to choose one of several versions for this processor{}",
        listed("probe the one that a profile shows, among", versions, IF_STRIPPED)
    )]
    Indirect {
        /// What was asked for.
        name: String,
        /// Functions that look like its versions.
        versions: Vec<String>,
    },
    /// The instruction set is not known.
    #[error("probes work in x86 and aarch64 programs only")]
    Architecture,
    /// Lines need DWARF.
    #[error("there is no debug info to find lines in; build with -g, or install the debug package")]
    NoDebugInfo,
    /// No source file has the name.
    #[error("no source file is called `{file}`{}", offered(nearest, ""))]
    NoFile {
        /// What was asked for.
        file: String,
        /// Files with similar names.
        nearest: Vec<String>,
    },
    /// No statement starts on the line.
    #[error("{file}:{line} has no code{}", listed("the nearest lines that do are", nearest, ""))]
    NoLine {
        /// The file that was asked for.
        file: String,
        /// The line that was asked for.
        line: u32,
        /// The lines before and after it that have code.
        nearest: Vec<u32>,
    },
}

const IF_INLINED: &str = "; if it is always inlined, probe one of its lines";
const IF_STRIPPED: &str = "; install the debug package to see and probe those";

fn offered(nearest: &[String], otherwise: &str) -> String {
    match nearest {
        [] => otherwise.to_owned(),
        _ => format!("; {}", nearest_line(nearest.iter().map(String::as_str))),
    }
}

fn listed(opening: &str, items: &[impl ToString], otherwise: &str) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match items.is_empty() {
        true => otherwise.to_owned(),
        false => format!("; {opening} {}", items.join(", ")),
    }
}
