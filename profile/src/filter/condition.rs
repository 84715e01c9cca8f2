//! Conditions on the fields of tracepoints and probes.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeSet;
use std::str::FromStr;

use perfpipe_formats::{Event, Value};

use crate::names::{NamePattern, complaint};

const REMEMBERED_VALUES: usize = 1000;
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// `FIELD=VALUE`, or the same with `!=`, `<`, `<=`, `>` or `>=`.
#[derive(Clone, Debug)]
pub struct Condition {
    text: String,
    field: String,
    accepted: &'static [Ordering],
    value: String,
    number: Option<i128>,
    pattern: NamePattern,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || "expected FIELD=VALUE, or the same with !=, <, <=, > or >=".to_owned();
        let at = text.find(['=', '!', '<', '>']).filter(|&at| at > 0).ok_or_else(bad)?;
        let (field, rest) = text.split_at(at);
        let (value, accepted) = OPERATORS
            .iter()
            .find_map(|(operator, accepted)| Some((rest.strip_prefix(operator)?, *accepted)))
            .ok_or_else(bad)?;
        let number = match value.trim().to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => value.trim().parse().ok(),
        };
        if number.is_none() && accepted.contains(&Less) != accepted.contains(&Greater) {
            return Err(format!("`{value}` is not a number, so only = and != apply"));
        }
        let (text, field, pattern) = (text.into(), field.trim().into(), NamePattern::new(value));
        Ok(Self { text, field, accepted, value: value.into(), number, pattern })
    }
}

impl Condition {
    fn holds_for(&self, value: &Value<'_>) -> bool {
        let order = match (value.as_integer(), self.number) {
            (Some(found), Some(wanted)) => found.cmp(&wanted),
            _ if self.pattern.matches(&value.to_string()) => Equal,
            _ => return self.accepted == [Less, Greater],
        };
        self.accepted.contains(&order)
    }

    fn is_alternative_to(&self, other: &Self) -> bool {
        self.field == other.field && self.accepted == [Equal] && other.accepted == [Equal]
    }
}

/// A condition, and what it has met so far.
struct Trial {
    condition: Condition,
    has_held: bool,
    values: BTreeSet<String>,
}

impl Trial {
    fn holds(&mut self, event: &Event, bytes: &[u8]) -> bool {
        let field = event.field(&self.condition.field);
        let Some(value) = field.and_then(|field| field.read(bytes)) else { return false };
        let holds = self.condition.holds_for(&value);
        self.has_held |= holds;
        if !self.has_held && self.values.len() < REMEMBERED_VALUES {
            self.values.insert(value.to_string());
        }
        holds
    }
}

/// All of a filter's conditions, in groups of alternatives.
#[derive(Default)]
pub(super) struct Conditions {
    groups: Vec<Vec<Trial>>,
    fields: BTreeSet<String>,
}

impl Conditions {
    pub(super) fn new(conditions: &[Condition]) -> Self {
        let mut groups: Vec<Vec<Trial>> = Vec::new();
        for condition in conditions {
            let trial =
                Trial { condition: condition.clone(), has_held: false, values: BTreeSet::new() };
            match groups.iter_mut().find(|group| group[0].condition.is_alternative_to(condition)) {
                Some(group) => group.push(trial),
                None => groups.push(vec![trial]),
            }
        }
        Self { groups, fields: BTreeSet::new() }
    }

    pub(super) fn meet(&mut self, event: &Event) {
        self.fields.extend(event.fields.iter().map(|field| field.name.clone()));
    }

    /// Every condition is tried, so that each one learns whether it ever holds.
    pub(super) fn accept(&mut self, event: &Event, bytes: &[u8]) -> bool {
        let mut accepted = true;
        for group in &mut self.groups {
            accepted &= group.iter_mut().fold(false, |any, trial| any | trial.holds(event, bytes));
        }
        accepted
    }

    pub(super) fn complaints(&self) -> impl Iterator<Item = String> {
        self.groups.iter().flatten().filter(|trial| !trial.has_held).map(|trial| {
            let Condition { text, field, value, .. } = &trial.condition;
            if self.fields.contains(field) {
                complaint(&format!("--where {text}"), value, &trial.values)
            } else {
                complaint(&format!("the field in --where {text}"), field, &self.fields)
            }
        })
    }
}
