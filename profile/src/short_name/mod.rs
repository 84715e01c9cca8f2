//! Shortens the names of functions, in any language, without losing the function's own name.
//!
//! A name gives up its parameters first, then its template or generic arguments, then the place in
//! the source that follows a script's function, and then its scopes from the outside in.

mod brackets;
mod parser;
#[cfg(test)]
mod tests;

/// A function's name without parameters, return type, and template or generic arguments:
/// `ns::Map::find` for `ns::Map<int>::find(int const&) const`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShortName {
    text: String,
    /// Where each scope starts in `text`, and lastly where the function's own name does.
    starts: Vec<usize>,
    /// Where the own name ends. What follows is a remark, such as a script's file.
    end: usize,
}

impl ShortName {
    /// Shortens `name`. A name whose brackets do not match stays as it is.
    pub fn of(name: &str) -> Self {
        let whole = || Self { text: name.to_owned(), starts: vec![0], end: name.len() };
        let parsed = parser::parse(name).filter(|parsed| parsed.end > 0);
        parsed.map_or_else(whole, |parser::Parsed { text, starts, end }| Self { text, starts, end })
    }

    /// The short name, with all its scopes.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name without any remark after it, then without one more of its outer scopes each time:
    /// `ns::Map::find`, `Map::find`, `find`. The last is the function's own name.
    pub fn suffixes(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.starts.iter().map(|&start| &self.text[start..self.end])
    }
}

/// The longest form of `name` that `fits`, or else the function's own name, which the caller must
/// then cut.
pub fn fit_name(name: &str, fits: impl Fn(&str) -> bool) -> String {
    if let Some(form) = [name, without_parameters(name)].into_iter().find(|form| fits(form)) {
        return form.to_owned();
    }
    let short = ShortName::of(name);
    let own = short.suffixes().next_back().unwrap_or(name);
    let longest = short.suffixes().rev().chain([short.as_str()]).take_while(|form| fits(form));
    longest.last().unwrap_or(own).to_owned()
}

/// `ns::f<int>` for `ns::f<int>(int) const`.
pub(crate) fn without_parameters(name: &str) -> &str {
    let Some(close) = name.rfind(')').filter(|&at| !name[at..].contains([':', '.', '>'])) else {
        return name;
    };
    let mut depth = 0;
    for (at, byte) in name.bytes().enumerate().take(close + 1).rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            return if at == 0 { name } else { name[..at].trim_end() };
        }
    }
    name
}
