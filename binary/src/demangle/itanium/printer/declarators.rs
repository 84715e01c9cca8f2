//! Writes the part of a type that stands before the name that it declares, and the part after it,
//! as in `int (*f)[3]`.

use super::{Printer, Scope};
use crate::demangle::itanium::tree::{Id, Node};

impl<'a> Printer<'a> {
    /// The type that a pointer or reference leads to, and its symbol. References to references
    /// collapse.
    fn target(&mut self, id: Id, scope: Scope<'a>) -> Option<(Id, Scope<'a>, &'static str)> {
        let (mut id, mut scope, mut symbol) = match self.tree[id] {
            Node::Pointer(inner) => return Some((inner, scope, "*")),
            Node::MemberPointer(_, inner) => return Some((inner, scope, "::*")),
            _ => (id, scope, "&&"),
        };
        while let Node::Reference(inner, own) = self.tree[id] {
            self.out.step()?;
            symbol = symbol.min(own);
            (id, scope) = self.resolve(inner, scope)?;
        }
        Some((id, scope, symbol))
    }

    /// The type under any qualifiers, and whether `qualifier` is among them.
    fn unqualified(&mut self, id: Id, scope: Scope<'a>, qualifier: &str) -> Option<(Id, bool)> {
        let ((mut id, mut scope), mut is_present) = (self.resolve(id, scope)?, false);
        while let Node::Qualified(inner, own) = self.tree[id] {
            self.out.step()?;
            is_present |= own == qualifier;
            (id, scope) = self.resolve(inner, scope)?;
        }
        Some((id, is_present))
    }

    /// What opens the parentheses that a pointer to this type needs, if it needs any.
    fn parenthesis(&mut self, id: Id, scope: Scope<'a>) -> Option<&'static str> {
        Some(match self.tree[self.unqualified(id, scope, "")?.0] {
            Node::Function { .. } => "(",
            Node::Array(..) => " (",
            _ => "",
        })
    }

    pub(super) fn before(&mut self, id: Id, scope: Scope<'a>) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        self.out.descend()?;
        match self.tree[id] {
            Node::Pointer(_) | Node::Reference(..) | Node::MemberPointer(..) => {
                let (inner, inner_scope, symbol) = self.target(id, scope)?;
                self.before(inner, inner_scope)?;
                let parenthesis = self.parenthesis(inner, inner_scope)?;
                self.out.push(parenthesis)?;
                if let Node::MemberPointer(class, _) = self.tree[id] {
                    self.out.push(if parenthesis.is_empty() { " " } else { "" })?;
                    self.whole(class, scope)?;
                }
                self.out.push(symbol)?;
            }
            Node::Qualified(inner, qualifier) => {
                self.before(inner, scope)?;
                let (bare, is_present) = self.unqualified(inner, scope, qualifier)?;
                let is_moot =
                    matches!(self.tree[bare], Node::Function { .. } | Node::Reference(..));
                self.out.push(if is_present || is_moot { "" } else { qualifier })?;
            }
            Node::Array(_, element) => self.before(element, scope)?,
            Node::Function { result: Some(result), .. } => {
                self.before(result, scope)?;
                // A result such as `void (*` goes on after the parameters, and needs no space.
                let length = self.out.text.len();
                self.after(result, scope)?;
                let goes_on = self.out.text.len() > length;
                self.out.text.truncate(length);
                self.out.push(if goes_on { "" } else { " " })?;
            }
            _ => self.undivided(id, scope)?,
        }
        self.out.ascend()
    }

    pub(super) fn after(&mut self, id: Id, scope: Scope<'a>) -> Option<()> {
        let (id, scope) = self.resolve(id, scope)?;
        self.out.descend()?;
        match &self.tree[id] {
            Node::Pointer(_) | Node::Reference(..) | Node::MemberPointer(..) => {
                let (inner, scope, _) = self.target(id, scope)?;
                if !self.parenthesis(inner, scope)?.is_empty() {
                    self.out.push(")")?;
                }
                self.after(inner, scope)?;
            }
            &Node::Qualified(inner, _) => self.after(inner, scope)?,
            &Node::Array(length, element) => {
                let format = if self.out.text.ends_with(']') { "[%]" } else { " [%]" };
                self.format(format, &[length], scope)?;
                self.after(element, scope)?;
            }
            &Node::Function { result, .. } => {
                self.signature(id, scope)?;
                result.map_or(Some(()), |result| self.after(result, scope))?;
            }
            _ => {}
        }
        self.out.ascend()
    }
}
