//! Turns a function's name, or a file and line, into the instructions to probe.

mod error;
mod functions;

use perfpipe_formats::Arch;

use super::Binary;
use super::dwarf::{LineSearch, Point};
use crate::{FileOffset, LinkAddress, ValueType, Variable};
pub use error::ProbeError;

/// One instruction to probe.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The instruction set, which decides the calling convention.
    pub arch: Arch,
    /// The parameters in their order, then the locals. Empty without DWARF.
    pub variables: Vec<Variable>,
    /// What the function returns; `None` for `void`, and without DWARF.
    pub returns: Option<ValueType>,
}

impl Binary {
    /// The first instruction of every function called `name`: by any alias, mangled or not, and
    /// with or without its parameters and outer namespaces.
    pub fn function_sites(&self, name: &str) -> Result<Vec<ProbeSite>, ProbeError> {
        let arch = self.image.arch().ok_or(ProbeError::Architecture)?;
        let entries = functions::find(self, name)?.into_iter();
        Ok(entries
            .filter_map(|address| self.site(Point::in_real_function(address), arch))
            .collect())
    }

    /// The first instruction of `line` in every function, real or inlined, that has it. `file` is
    /// a source file's path or the end of one.
    pub fn line_sites(&self, file: &str, line: u32) -> Result<Vec<ProbeSite>, ProbeError> {
        let arch = self.image.arch().ok_or(ProbeError::Architecture)?;
        let search = self.dwarf().ok_or(ProbeError::NoDebugInfo)?.find_line(file, line);
        let file = file.to_owned();
        match search {
            LineSearch::Found(points) => {
                Ok(points.into_iter().filter_map(|it| self.site(it, arch)).collect())
            }
            LineSearch::OtherLines(nearest) => Err(ProbeError::NoLine { file, line, nearest }),
            LineSearch::OtherFiles(nearest) => Err(ProbeError::NoFile { file, nearest }),
        }
    }

    fn site(&self, point: Point, arch: Arch) -> Option<ProbeSite> {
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
            arch,
            variables,
            returns,
        })
    }
}
