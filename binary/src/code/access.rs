//! Works out which memory a sampled thread had just used, on machines that cannot record it.
//!
//! An interrupt that arrives during a slow access is taken once that instruction is over, so the
//! sample's address is that of the next one, and its registers are those after the access.

use std::sync::{Arc, Mutex};

use perfpipe_formats::named::Access;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Flow;
use crate::{Binary, LinkAddress, lock};

/// The memory that an instruction has just used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Accessed {
    /// Where the instruction is.
    pub instruction: LinkAddress,
    /// The run-time address of the data.
    pub address: u64,
    /// Its length in bytes.
    pub size: u32,
    /// What was done to it.
    pub access: Access,
}

/// How much of a register counts in an address.
#[derive(Clone, Copy)]
pub(super) enum Width {
    Whole,
    LowUnsigned,
    LowSigned,
}

/// A register's part in an address.
#[derive(Clone, Copy)]
pub(super) struct Term {
    /// By the kernel's `PERF_REG` numbers.
    pub(super) register: u32,
    pub(super) width: Width,
    pub(super) scale: u64,
}

/// An address, in terms of the registers after its instruction.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) terms: [Option<Term>; 2],
    pub(super) offset: u64,
    /// The offset is a link-time address.
    pub(super) moves_with_code: bool,
    pub(super) is_32_bit: bool,
    pub(super) size: u32,
    pub(super) access: Access,
}

/// For each address that only one instruction leads to, that instruction and its operand.
type Predecessors = FxHashMap<u64, (u64, Operand)>;

/// The functions that have been decoded, by their start.
#[derive(Default)]
pub(crate) struct Accesses(Mutex<FxHashMap<u64, Arc<Predecessors>>>);

impl Binary {
    /// The memory that the instruction before `ip` used. `register` gives the registers at `ip`
    /// by the kernel's `PERF_REG` numbers, and `bias` is run-time less link-time address.
    ///
    /// `None` if it cannot be known: the instruction used no memory or overwrote a register of its
    /// address, or a jump also leads to `ip`.
    #[doc(hidden)]
    pub fn data_access(
        &self,
        ip: LinkAddress,
        function_start: LinkAddress,
        register: &dyn Fn(u32) -> Option<u64>,
        bias: u64,
    ) -> Option<Accessed> {
        let known = lock(&self.accesses.0).get(&function_start.0).cloned();
        let predecessors = known.unwrap_or_else(|| {
            let found = Arc::new(self.predecessors(function_start).unwrap_or_default());
            lock(&self.accesses.0).insert(function_start.0, found.clone());
            found
        });
        let (instruction, operand) = predecessors.get(&ip.0)?;
        Some(Accessed {
            instruction: LinkAddress(*instruction),
            address: operand.address(register, bias)?,
            size: operand.size,
            access: operand.access,
        })
    }

    fn predecessors(&self, function: LinkAddress) -> Option<Predecessors> {
        let instructions = super::decode(&self.image, self.function_bounds(function)?, false)?;
        let targets: FxHashSet<_> = instructions.iter().filter_map(|it| it.target).collect();
        let plain = instructions.iter().filter(|it| it.flow == Flow::Next);
        let entries = plain.filter_map(|it| {
            let next = it.address.checked_add(it.length.into())?;
            (!targets.contains(&next)).then_some((next, (it.address, it.operand?)))
        });
        Some(entries.collect())
    }
}

impl Operand {
    fn address(&self, register: &dyn Fn(u32) -> Option<u64>, bias: u64) -> Option<u64> {
        let mut address = self.offset.wrapping_add(if self.moves_with_code { bias } else { 0 });
        for term in self.terms.iter().flatten() {
            let whole = register(term.register)?;
            let value = match term.width {
                Width::Whole => whole,
                Width::LowUnsigned => u64::from(whole as u32),
                Width::LowSigned => i64::from(whole as i32).cast_unsigned(),
            };
            address = address.wrapping_add(value.wrapping_mul(term.scale));
        }
        Some(if self.is_32_bit { u64::from(address as u32) } else { address })
    }
}
