//! The values that a table holds, and how each reads to a person and to a program.

use std::borrow::Cow;

use perfpipe_formats::text::printable;
use serde_json::Value;

/// One value of a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Nothing; `null` in JSON.
    Empty,
    /// Words.
    Text(String),
    /// The name of a thread, a module or the like, which Markdown shows as code.
    Name(String),
    /// A function's name, which is shortened in its own way, after what leads up to it, such as the
    /// lines of a tree.
    Function {
        /// What only people see before the name.
        lead: String,
        /// The name.
        name: String,
    },
    /// A count, shown as `1,234`.
    Count(u64),
    /// A number that is no amount, such as a pid, shown as `1234`.
    Integer(i64),
    /// A number, and how many decimals people see.
    Number(f64, usize),
    /// A share from 0 to 100, shown as `12.34%`.
    Percent(f64),
    /// Nanoseconds, shown as `1.23 ms`.
    Duration(u64),
    /// An address: a number in JSON, and hexadecimal elsewhere.
    Address(u64),
    /// `yes` or `no`; a boolean in JSON and CSV.
    Flag(bool),
    /// A bar whose length is this fraction of its column.
    Bar(f64),
    /// A value for programs, with other words for people. See [`Cell::shown_as`].
    Shown(Box<Cell>, String),
    /// Any JSON value, such as an array.
    Json(Box<Value>),
}

impl Cell {
    /// [`Cell::Text`].
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// [`Cell::Name`].
    pub fn name(name: impl Into<String>) -> Self {
        Self::Name(name.into())
    }

    /// [`Cell::Function`].
    pub fn function(lead: impl Into<String>, name: impl Into<String>) -> Self {
        Self::Function { lead: lead.into(), name: name.into() }
    }

    /// The same name or text after `guide`.
    pub(crate) fn after(self, guide: &str) -> Self {
        match self {
            Self::Function { lead, name } => Self::function(format!("{guide}{lead}"), name),
            other => Self::name(format!("{guide}{}", other.display())),
        }
    }

    /// A time since the recording's start, which people see as `--time` takes it.
    pub(crate) fn offset(ns: u64) -> Self {
        Self::Duration(ns).shown_as(format!("{:.3}s", ns as f64 / 1e9))
    }

    /// The same value for programs, and `text` for people.
    pub fn shown_as(self, text: impl Into<String>) -> Self {
        Self::Shown(Box::new(self), text.into())
    }

    pub(super) fn is_numeric(&self) -> bool {
        match self {
            Self::Empty | Self::Text(_) | Self::Name(_) | Self::Function { .. } => false,
            Self::Flag(_) | Self::Bar(_) | Self::Json(_) => false,
            Self::Shown(value, _) => value.is_numeric(),
            _ => true,
        }
    }

    /// What people see, safe for a terminal. A bar is drawn only once its width is known.
    pub(crate) fn display(&self) -> Cow<'_, str> {
        match self {
            Self::Empty | Self::Bar(_) => "".into(),
            Self::Text(text) | Self::Name(text) | Self::Shown(_, text) => printable(text),
            Self::Function { lead, name } => format!("{lead}{}", printable(name)).into(),
            Self::Count(count) => grouped(*count).into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Number(n, _) | Self::Percent(n) if !n.is_finite() => "-".into(),
            Self::Number(number, decimals) => format!("{number:.decimals$}").into(),
            Self::Percent(share) => format!("{share:.2}%").into(),
            Self::Duration(ns) => duration(*ns).into(),
            Self::Address(address) => format!("{address:#x}").into(),
            Self::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
            Self::Json(value) => printable(&value.to_string()).into_owned().into(),
        }
    }

    pub(crate) fn json(&self) -> Value {
        match self {
            Self::Empty => Value::Null,
            Self::Text(text) | Self::Name(text) | Self::Function { name: text, .. } => {
                text.as_str().into()
            }
            Self::Count(n) | Self::Duration(n) | Self::Address(n) => (*n).into(),
            Self::Integer(number) => (*number).into(),
            Self::Number(n, _) | Self::Percent(n) | Self::Bar(n) => (*n).into(),
            Self::Flag(flag) => (*flag).into(),
            Self::Shown(value, _) => value.json(),
            Self::Json(value) => (**value).clone(),
        }
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

/// `number` with commas between its thousands.
pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// `ns` to at least three digits, in the largest unit up to seconds that keeps it at 1 or more.
pub fn duration(ns: u64) -> String {
    let (scale, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = ns as f64 / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// A bar of `fraction` times `width` columns. Anything above nothing is visible.
pub(super) fn bar(fraction: f64, width: usize) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (fraction.clamp(0.0, 1.0) * (8 * width) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}
