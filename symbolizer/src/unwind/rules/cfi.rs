//! Reads rules from call frame information.

use gimli::{CfaRule, RegisterRule, UnwindContext};
use perfpipe_binary::{Binary, FrameEntry, LinkAddress};
use perfpipe_formats::named::StackEnd;

use super::registers::{Abi, REGISTERS};
use super::rule::{Cfa, Recover, Rule, Table};

/// Memory that reading a rule reuses.
#[derive(Default)]
pub(crate) struct Scratch(UnwindContext<usize>);

pub(super) fn rule(
    binary: &Binary,
    abi: &Abi,
    address: LinkAddress,
    Scratch(context): &mut Scratch,
) -> Option<Rule> {
    let rule = read(&binary.frame_entry(address)?, abi, address, context);
    Some(rule.unwrap_or(Rule::Stop(StackEnd::BadUnwindInfo)))
}

fn read(
    function: &FrameEntry<'_>,
    abi: &Abi,
    address: LinkAddress,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let (entry, row) = (&function.entry, function.row(address, context)?);
    let code = |at: &_| Some(function.code(at)?.into());
    let recover = |rule: &RegisterRule<usize>| {
        Some(match rule {
            RegisterRule::Offset(offset) => Recover::AtCfaPlus((*offset).try_into().ok()?),
            RegisterRule::ValOffset(offset) => Recover::CfaPlus((*offset).try_into().ok()?),
            RegisterRule::Register(other) => Recover::Register(other.0.try_into().ok()?),
            RegisterRule::Expression(at) => Recover::AtExpression(code(at)?),
            RegisterRule::ValExpression(at) => Recover::Expression(code(at)?),
            _ => Recover::Lost,
        })
    };
    let column = entry.cie().return_address_register();
    let return_address = match row.register(column) {
        Some(RegisterRule::Undefined) => return Some(Rule::Root),
        None | Some(RegisterRule::SameValue) if abi.has_link_register() => {
            Recover::Register(column.0.try_into().ok()?)
        }
        rule => recover(&rule?)?,
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::RegisterPlus(register.0.try_into().ok()?, (*offset).try_into().ok()?)
        }
        CfaRule::Expression(at) => Cfa::Expression(code(at)?),
    };
    let saved = row
        .registers()
        .filter(|(register, _)| usize::from(register.0) < REGISTERS && *register != column)
        .filter(|(_, rule)| *rule != RegisterRule::SameValue)
        .map(|(register, rule)| Some((register.0 as u8, recover(rule)?)));
    let table = Table::new(abi, cfa, return_address, saved.collect::<Option<_>>()?);
    Some(Rule::Table(Table { interrupts: entry.is_signal_trampoline(), ..table }))
}
