//! The terms that any event takes, as in `cycles/period=100000,call-graph=fp/`.

use super::error::{Error, Result, refuse};
use super::syntax::Term;
use super::{Rate, ResolvedEvent};
use crate::StackMethod;

pub(super) const COMMON: [&str; 5] = ["name", "period", "freq", "call-graph", "stack-size"];

pub(super) fn is_common(term: &Term<'_>) -> bool {
    COMMON.contains(&term.key)
}

/// Applies the common ones among `terms`.
pub(super) fn apply(terms: &[Term<'_>], event: &mut ResolvedEvent) -> Result<()> {
    for term in terms {
        match (term.key, term.value.unwrap_or("")) {
            (key, "") if is_common(term) => refuse!("the term {key} needs a value"),
            ("name", name) => name.clone_into(&mut event.description.name),
            ("period", _) => event.rate = Some(Rate::Period(positive(term)?)),
            ("freq", _) => event.rate = Some(Rate::Frequency(positive(term)?)),
            ("stack-size", _) => {
                event.stack_bytes = Some(positive(term)?.min(u32::MAX.into()) as u32)
            }
            ("call-graph", mode) => event.stacks = Some(stacks(mode)?),
            _ => {}
        }
    }
    Ok(())
}

fn positive(term: &Term<'_>) -> Result<u64> {
    match term.number()? {
        number if number == 0 || number >> 63 == 1 => refuse!("{} is out of range", term.key),
        number => Ok(number),
    }
}

fn stacks(mode: &str) -> Result<StackMethod> {
    Ok(match mode {
        "auto" => StackMethod::Auto,
        "no" | "none" => StackMethod::None,
        "fp" => StackMethod::FramePointers,
        "dwarf" => StackMethod::Dwarf,
        "lbr" => StackMethod::Lbr,
        _ => refuse!("call-graph is one of auto, dwarf, fp, lbr and none"),
    })
}

/// For events that have no PMU terms.
pub(super) fn refuse_others(terms: &[Term<'_>]) -> Result<()> {
    let advice = format!("this event takes {}", COMMON.join(", "));
    match terms.iter().find(|term| !is_common(term)) {
        Some(term) => Err(Error::unknown("term", term.key, &COMMON, &advice)),
        None => Ok(()),
    }
}
