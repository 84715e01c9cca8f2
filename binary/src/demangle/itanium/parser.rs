//! The parser's state, its smallest steps, and the symbols that are not functions or variables.

use super::tree::{Id, Node};
use crate::demangle::output::DEPTH;

/// How the scope of a dependent name (`sr`) and the base class of an inherited constructor (`CI`)
/// are mangled. A name does not say which it uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// As names, to which nothing refers back.
    Standard,
    /// As types.
    Gcc,
}

pub(super) struct Parser<'a> {
    pub(super) rest: &'a str,
    pub(super) tree: Vec<Node<'a>>,
    /// What `S_`, `S0_` and so on refer to.
    pub(super) substitutions: Vec<Id>,
    pub(super) dialect: Dialect,
    /// Template arguments after a template parameter belong to the conversion operator.
    pub(super) in_conversion: bool,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub(super) fn new(rest: &'a str, dialect: Dialect) -> Self {
        let (tree, substitutions) = (Vec::with_capacity(rest.len().min(256)), Vec::new());
        Self { rest, tree, substitutions, dialect, in_conversion: false, depth: 0 }
    }

    /// A whole symbol after its `_Z`, with the suffixes that compilers give their copies of it.
    pub(super) fn symbol(&mut self) -> Option<Id> {
        let mut symbol = self.encoding()?;
        while let Some(rest) = self.rest.strip_prefix('.') {
            let mut rest = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            while matches!(rest.as_bytes(), [b'.', b'0'..=b'9', ..]) {
                rest = rest[1..].trim_start_matches(|c: char| c.is_ascii_digit());
            }
            let suffix = self.take(self.rest.len() - rest.len())?;
            let suffix = self.add(Node::Name(suffix));
            symbol = self.format("% [clone %]", [symbol, suffix]);
        }
        self.rest.is_empty().then_some(symbol)
    }

    /// Virtual tables, thunks, guards and the like.
    pub(super) fn special_name(&mut self) -> Option<Id> {
        let (format, subject) = match self.take(2)? {
            "TV" => ("vtable for %", self.any_type()?),
            "TT" => ("VTT for %", self.any_type()?),
            "TI" => ("typeinfo for %", self.any_type()?),
            "TS" => ("typeinfo name for %", self.any_type()?),
            "TA" => ("template parameter object for %", self.template_argument()?),
            "TH" => ("TLS init function for %", self.name()?.id),
            "TW" => ("TLS wrapper function for %", self.name()?.id),
            "GV" => ("guard variable for %", self.name()?.id),
            "GA" => ("hidden alias for %", self.encoding()?),
            "GI" => ("initializer for module %", self.module(None)??),
            "GT" if self.eat("n") => ("non-transaction clone for %", self.encoding()?),
            "GT" if self.eat("t") => ("transaction clone for %", self.encoding()?),
            "Th" => ("non-virtual thunk to %", self.offsets(1).and_then(|()| self.encoding())?),
            "Tv" => ("virtual thunk to %", self.offsets(2).and_then(|()| self.encoding())?),
            "Tc" => {
                for _ in 0..2 {
                    let count = if self.take(1)? == "v" { 2 } else { 1 };
                    self.offsets(count)?;
                }
                ("covariant return thunk to %", self.encoding()?)
            }
            "TC" => {
                let (derived, (), base) = (self.any_type()?, self.offsets(1)?, self.any_type()?);
                return Some(self.format("construction vtable for %-in-%", [base, derived]));
            }
            "GR" => {
                let name = self.name()?.id;
                self.index(36);
                ("reference temporary for %", name)
            }
            _ => return None,
        };
        Some(self.format(format, [subject]))
    }

    fn offsets(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.eat("n");
            self.index(10).map(drop)
        })
    }

    /// The next byte, or 0 at the end.
    pub(super) fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    pub(super) fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub(super) fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    pub(super) fn take_while(&mut self, fits: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(fits).count()).unwrap_or_default()
    }

    pub(super) fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// 0 for `_`, 1 for `0_` and so on.
    pub(super) fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|&c| char::from(c).is_digit(radix) && !c.is_ascii_lowercase());
        self.expect("_")?;
        if digits.is_empty() {
            return Some(0);
        }
        Some(u32::from_str_radix(digits, radix).ok()? as usize + 1)
    }

    /// An identifier after its length.
    pub(super) fn identifier(&mut self) -> Option<&'a str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        self.take(length)
    }

    /// Items up to and including an `E`.
    pub(super) fn until_end<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat("E") {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// The same as one node.
    pub(super) fn list(&mut self, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.until_end(item)?;
        Some(self.add(Node::List(items)))
    }

    /// Runs `parse` one level down. Every recursion of the grammar passes through here.
    pub(super) fn nested<T>(&mut self, parse: fn(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth > DEPTH { None } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    pub(super) fn add(&mut self, node: Node<'a>) -> Id {
        self.tree.push(node);
        self.tree.len() - 1
    }

    pub(super) fn format<const N: usize>(&mut self, format: &'static str, parts: [Id; N]) -> Id {
        self.add(Node::Format(format, parts.into()))
    }

    /// Lets later substitutions refer to `id`.
    pub(super) fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
