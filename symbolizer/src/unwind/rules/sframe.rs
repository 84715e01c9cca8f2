//! Reads rules from SFrame.

use perfpipe_binary::{Binary, LinkAddress};

use super::registers::Abi;
use super::rule::{Cfa, Recover, Rule, Table};

pub(super) fn rule(binary: &Binary, abi: &Abi, address: LinkAddress) -> Option<Rule> {
    let row = binary.sframe_row(address)?;
    let cfa =
        Cfa::RegisterPlus(if row.from_frame_pointer { abi.fp } else { abi.sp }, row.cfa_offset);
    let return_address =
        row.return_offset.map_or(Recover::Register(abi.return_address), Recover::AtCfaPlus);
    // It does not say where the other registers are saved.
    let others = abi.preserved.iter().filter(|&&it| it != abi.fp).map(|&it| (it, Recover::Lost));
    let frame_pointer = row.frame_pointer_offset.map(|at| (abi.fp, Recover::AtCfaPlus(at)));
    Some(Rule::Table(Table::new(abi, cfa, return_address, others.chain(frame_pointer).collect())))
}
