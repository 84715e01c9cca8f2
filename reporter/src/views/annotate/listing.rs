//! Joins the weights of one function's addresses with its instructions and source lines.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use perfpipe_binary::{Binary, DebugSearch, Instruction, LinkAddress, SourceLocation};
use perfpipe_formats::named::ModuleKind;

use super::spots::{Origin, Spot};
use crate::views::calls::Weight;

/// One instruction, or a sampled address whose instruction cannot be had.
pub(super) struct Step {
    pub(super) address: u64,
    pub(super) weight: Weight,
    pub(super) instruction: Option<Instruction>,
    /// The function, then each call inlined into the one before; empty without debug info.
    pub(super) locations: Vec<SourceLocation>,
}

impl Step {
    /// The file and line of its innermost function.
    pub(super) fn line(&self) -> Option<(&str, u32)> {
        let location = self.locations.last()?;
        Some((location.file.as_deref()?, location.line))
    }

    pub(super) fn target(&self) -> Option<u64> {
        self.instruction.as_ref()?.target.map(|LinkAddress(address)| address)
    }
}

pub(super) struct Listing<'a> {
    pub(super) function: &'a str,
    pub(super) origin: &'a Origin,
    pub(super) weight: Weight,
    /// In order of address.
    pub(super) steps: Vec<Step>,
    pub(super) built: Option<SystemTime>,
}

/// An open file of code.
pub(super) struct Code {
    binary: Binary,
    built: Option<SystemTime>,
}

/// Why there are no instructions.
pub(super) enum NoCode {
    /// Such code has no file as a rule, so its addresses are all there is to show.
    Usual(String),
    /// The file that ran is gone or has changed.
    Fault(String),
}

impl Code {
    pub(super) fn open(origin: &Origin, search: &Arc<DebugSearch>) -> Result<Self, NoCode> {
        let (path, module) = (Path::new(OsStr::from_bytes(&origin.path)), &origin.module);
        let (opened, image) = match origin.kind {
            ModuleKind::Kernel => {
                search.vmlinux(&origin.build_id, &origin.release).ok_or_else(|| {
                    let cure =
                        "install the kernel's debug package, or give its folder as --debug-dir";
                    NoCode::Usual(format!("The instructions of {module} need a vmlinux: {cure}."))
                })?
            }
            ModuleKind::User if !origin.path.is_empty() && !module.starts_with('[') => {
                search.open_recorded(path, &origin.build_id).map_err(|error| {
                    let cure = "give the recorded build with --debug-dir or --sysroot, or see its \
                                lines with `preport --sort line`";
                    NoCode::Fault(format!("cannot disassemble {}: {error}; {cure}", path.display()))
                })?
            }
            ModuleKind::User | ModuleKind::Jit | ModuleKind::Script => {
                return Err(NoCode::Usual(format!("{module} has no file to disassemble.")));
            }
        };
        let built = opened.metadata().and_then(|metadata| metadata.modified()).ok();
        Ok(Self { binary: Binary::new(image, path, Arc::clone(search)), built })
    }

    /// Where `spot` is in the file. The running kernel lies at a random distance from that.
    fn address(&self, spot: &Spot) -> u64 {
        let is_kernel = spot.origin.kind == ModuleKind::Kernel;
        let start = is_kernel.then(|| self.binary.symbol_address(&spot.functions[0])).flatten();
        start.map_or(spot.address, |LinkAddress(start)| start.wrapping_add(spot.function_offset))
    }

    fn step(&self, instruction: Instruction) -> Step {
        let names = self.binary.names(instruction.address, true);
        Step {
            address: instruction.address.0,
            weight: Weight::default(),
            instruction: Some(instruction),
            locations: names.map(|names| names.locations).unwrap_or_default(),
        }
    }
}

impl<'a> Listing<'a> {
    /// `spots` are all in one function, which may lie in several pieces. There is at least one.
    pub(super) fn new(spots: &[(&'a Spot, Weight)], code: Option<&Code>) -> Self {
        let (mut steps, mut total) = (BTreeMap::<u64, Step>::new(), Weight::default());
        for &(spot, weight) in spots {
            let address = code.map_or(spot.address, |code| code.address(spot));
            if let Some(code) = code.filter(|_| holder(&steps, address).is_none()) {
                for instruction in code.binary.disassemble(LinkAddress(address)).unwrap_or_default()
                {
                    steps.entry(instruction.address.0).or_insert_with(|| code.step(instruction));
                }
            }
            let address = holder(&steps, address).unwrap_or(address);
            let locations = spot.script.iter().map(|(function, file, line)| {
                let mut at = SourceLocation::default();
                (at.function, at.file, at.line) = (function.clone(), Some(file.clone()), *line);
                at
            });
            let bare = Step {
                address,
                weight: Weight::default(),
                instruction: None,
                locations: locations.collect(),
            };
            steps.entry(address).or_insert(bare).weight += weight;
            total += weight;
        }
        Self {
            function: &spots[0].0.functions[0],
            origin: &spots[0].0.origin,
            weight: total,
            steps: steps.into_values().collect(),
            built: code.and_then(|code| code.built),
        }
    }

    /// The weight of each source line.
    pub(super) fn lines(&self) -> BTreeMap<(&str, u32), Weight> {
        let mut lines = BTreeMap::<_, Weight>::new();
        for (line, step) in self.steps.iter().filter_map(|step| Some((step.line()?, step))) {
            *lines.entry(line).or_default() += step.weight;
        }
        lines
    }
}

/// The start of the instruction that holds `address`.
fn holder(steps: &BTreeMap<u64, Step>, address: u64) -> Option<u64> {
    let (&start, step) = steps.range(..=address).next_back()?;
    (address - start < u64::from(step.instruction.as_ref()?.length)).then_some(start)
}
