//! preport's views, on made-up streams whose answers are known and on real recordings.

#[path = "../support/mod.rs"]
mod support;

mod annotate;
mod beside_perf;
mod contention;
mod from_perf;
mod gaps;
mod input;
mod made_up;
mod ranking;
mod scheduler;
mod terminal;
mod top;
mod traces;

use serde_json::Value;

/// The `rows` of a table.
fn rows(table: &Value) -> &[Value] {
    table["rows"].as_array().unwrap()
}

/// The first row whose `key` is `value`.
#[track_caller]
fn row<'a>(table: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = rows(table).iter().find(|row| row[key] == value);
    found.unwrap_or_else(|| panic!("no row has {key} = {value} in {table:#}"))
}

/// Each row as its values of `keys`, with spaces between them.
fn project(table: &Value, keys: &str) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |row: &Value| keys.split(' ').map(|key| word(&row[key])).collect::<Vec<_>>();
    rows(table).iter().map(|row| line(row).join(" ")).collect()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
