//! Turns a function's name, or a file and line, into the places to put a probe.

mod functions;
mod variable;

use super::Binary;
use super::dwarf::{LineSearch, Point};
use crate::{FileOffset, LinkAddress};
pub use variable::{Location, ValueKind, ValueType, Variable};

/// One instruction to probe.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProbeSite {
    /// Where it is in the file, which is how the kernel wants it.
    pub file_offset: FileOffset,
    /// Its address.
    pub address: LinkAddress,
    /// The real function that it is in.
    pub function: String,
    /// Whether it is that function's first instruction.
    pub is_entry: bool,
    /// Whether the compiler made this copy of the function for some of its callers. Its arguments
    /// then need not be where the calling convention puts them.
    pub is_clone: bool,
    /// The parameters in their order, then the locals. Empty without DWARF.
    pub variables: Vec<Variable>,
    /// What the function returns; `None` for `void`, and without DWARF.
    pub returns: Option<ValueType>,
}

/// Why there is nowhere to put a probe. The messages read well after the binary's path.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeError {
    /// No symbol has the name.
    #[error("no function is called `{name}`{}", listed("the nearest are", nearest, IF_INLINED))]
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
    /// Lines need DWARF.
    #[error("there is no debug info to find lines in; build with -g, or install the debug package")]
    NoDebugInfo,
    /// No source file has the name.
    #[error("no source file is called `{file}`{}", listed("the nearest are", nearest, ""))]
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

fn listed(opening: &str, items: &[impl ToString], otherwise: &str) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match items.is_empty() {
        true => otherwise.to_owned(),
        false => format!("; {opening} {}", items.join(", ")),
    }
}

impl Binary {
    /// The first instruction of every function called `name`: by any alias, mangled or not, and
    /// with or without its parameters and outer namespaces.
    pub fn function_sites(&self, name: &str) -> Result<Vec<ProbeSite>, ProbeError> {
        let entries = functions::find(self, name)?.into_iter();
        Ok(entries.filter_map(|address| self.site(Point::in_real_function(address))).collect())
    }

    /// The first instruction of `line` in every function, real or inlined, that has it. `file` is
    /// a source file's path or the end of one.
    pub fn line_sites(&self, file: &str, line: u32) -> Result<Vec<ProbeSite>, ProbeError> {
        let search = self.dwarf().ok_or(ProbeError::NoDebugInfo)?.find_line(file, line);
        let file = file.to_owned();
        match search {
            LineSearch::Found(points) => {
                Ok(points.into_iter().filter_map(|it| self.site(it)).collect())
            }
            LineSearch::OtherLines(nearest) => Err(ProbeError::NoLine { file, line, nearest }),
            LineSearch::OtherFiles(nearest) => Err(ProbeError::NoFile { file, nearest }),
        }
    }

    fn site(&self, point: Point) -> Option<ProbeSite> {
        let address = LinkAddress(point.address);
        let mut names = self.names(address, false)?;
        let (function, is_entry) = (names.locations.pop()?.function, names.start == address);
        let is_entry = is_entry && !functions::is_fragment(&function);
        let scope = self.dwarf().and_then(|dwarf| {
            dwarf.scope(point, is_entry, self.frame_base(LinkAddress(point.address)))
        });
        let (variables, returns) = scope.unwrap_or_default();
        Some(ProbeSite {
            file_offset: self.image.file_offset(address)?,
            address,
            is_entry,
            is_clone: functions::is_clone(&function),
            function,
            variables,
            returns,
        })
    }
}
