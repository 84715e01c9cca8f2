//! Why threads wait and who ends their waits, on programs where both are known.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod path;
mod postgres;
mod short;
mod wakers;

use serde_json::Value;

/// The first row of `table`, which is the heaviest, whose keys have these values.
#[track_caller]
fn row<'a>(table: &'a Value, wanted: &[(&str, &str)]) -> &'a Value {
    rows(table, wanted).next().unwrap_or_else(|| panic!("no row has {wanted:?} in {table:#}"))
}

fn rows<'a>(table: &'a Value, wanted: &[(&str, &str)]) -> impl Iterator<Item = &'a Value> {
    let rows = table["rows"].as_array().unwrap().iter();
    rows.filter(move |row| wanted.iter().all(|(key, value)| row[key] == *value))
}

fn total_ns(table: &Value, wanted: &[(&str, &str)]) -> f64 {
    rows(table, wanted).map(|row| row["total_ns"].as_f64().unwrap()).sum()
}
