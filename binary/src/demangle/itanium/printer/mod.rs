//! Writes a parsed C++ name.
//!
//! Template parameters are looked up here and not by the parser, because a compiler refers back to
//! one template's parameter to mean another's at the same position.

mod declarators;

use super::tree::{Declaration, Id, Node, last_part};
use crate::demangle::output::{Detail, Output};

/// What template parameters stand for.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// An index into the printer's templates.
    template: Option<usize>,
    /// In the signature of a lambda, its explicit template parameters.
    lambda: Option<&'a [Declaration]>,
    /// In an expansion, which argument of each pack is being written.
    element: Option<usize>,
}

struct Printer<'a> {
    tree: &'a [Node<'a>],
    out: Output,
    /// The arguments of each function template so far, and the scope that they are written in.
    templates: Vec<(&'a [Id], Scope<'a>)>,
    /// The arguments of the template whose name is being written, which a conversion refers to.
    own_arguments: &'a [Id],
}

pub(super) fn print(tree: &[Node<'_>], root: Id, detail: Detail) -> Option<String> {
    let out = Output::default();
    let mut printer = Printer { tree, out, templates: Vec::new(), own_arguments: &[] };
    let root = match tree[root] {
        Node::Encoding(name, _) if detail == Detail::NameOnly => name,
        _ => root,
    };
    printer.whole(root, Scope::default()).map(|()| printer.out.text)
}

impl<'a> Printer<'a> {
    fn whole(&mut self, id: Id, scope: Scope<'a>) -> Option<()> {
        self.before(id, scope)?;
        self.after(id, scope)
    }

    /// What `id` stands for, if it is a template parameter that has an argument.
    fn resolve(&mut self, mut id: Id, mut scope: Scope<'a>) -> Option<(Id, Scope<'a>)> {
        while let (&Node::Parameter(position), None) = (&self.tree[id], scope.lambda) {
            self.out.step()?;
            let (arguments, outer) = self.templates[scope.template?];
            id = *arguments.get(position)?;
            if let (Node::Pack(elements), Some(element)) = (&self.tree[id], scope.element) {
                id = *elements.get(element)?;
            }
            scope = outer;
        }
        Some((id, scope))
    }

    fn with_template(&mut self, arguments: &'a [Id], outer: Scope<'a>) -> Scope<'a> {
        self.templates.push((arguments, outer));
        Scope { template: Some(self.templates.len() - 1), ..Scope::default() }
    }

    /// Writes a node that has no part after a declared name.
    fn undivided(&mut self, id: Id, scope: Scope<'a>) -> Option<()> {
        match &self.tree[id] {
            Node::Name(text) | Node::Builtin(text) => self.out.push(text),
            Node::Number(number) => self.out.push(&number.to_string()),
            Node::Format(format, parts) => self.format(format, parts, scope),
            Node::List(items) | Node::Pack(items) => self.list(items, scope),
            &Node::Expansion(pattern) => self.expansion(pattern, scope),
            &Node::PackLength(pack) => match self.pack_length(pack, scope)? {
                Some(length) => self.out.push(&length.to_string()),
                None => self.format("sizeof...(%)", &[pack], scope),
            },
            &Node::Parameter(position) => self.out.push(&match scope.lambda?.get(position) {
                Some(declaration) => format!("{}{position}", declaration.prefix),
                None => format!("auto:{}", position + 1),
            }),
            &Node::Nested(outer, name) => self.format("%::%", &[outer, name], scope),
            &Node::Local(function, name) => {
                match self.tree[function] {
                    Node::Encoding(name, function) => {
                        self.encoding(name, function, false, scope)?
                    }
                    _ => self.whole(function, scope)?,
                }
                self.format("::%", &[name], scope)
            }
            Node::Template(name, arguments) => {
                let outer = std::mem::replace(&mut self.own_arguments, arguments);
                self.whole(*name, scope)?;
                self.own_arguments = outer;
                self.out.push(if self.out.text.ends_with('<') { " <" } else { "<" })?;
                self.list(arguments, scope)?;
                self.out.push(if self.out.text.ends_with('>') { " >" } else { ">" })
            }
            &Node::Tagged(name, format, tag) => self.format(format, &[name, tag], scope),
            &Node::Module(name) => self.whole(name, scope),
            &Node::Structor(tilde, class) => self.out.push(tilde).and(self.whole(class, scope)),
            &Node::Conversion(target) => {
                let is_template = !self.own_arguments.is_empty();
                let own = is_template.then(|| self.with_template(self.own_arguments, scope));
                self.format("operator %", &[target], own.unwrap_or(scope))
            }
            Node::Lambda { declarations, parameters, number } => {
                self.lambda(declarations, parameters, *number)
            }
            &Node::Encoding(name, function) => self.encoding(name, function, true, scope),
            &Node::Literal(kind, value) => self.literal(kind, value, scope),
            Node::Function { .. }
            | Node::Qualified(..)
            | Node::Pointer(_)
            | Node::Reference(..)
            | Node::MemberPointer(..)
            | Node::Array(..) => Some(()),
        }
    }

    fn encoding(
        &mut self,
        name: Id,
        function: Id,
        with_result: bool,
        outer: Scope<'a>,
    ) -> Option<()> {
        let scope = match &self.tree[last_part(self.tree, name)] {
            Node::Template(_, arguments) => self.with_template(arguments, outer),
            _ => outer,
        };
        if !with_result {
            return self.whole(name, outer).and_then(|()| self.signature(function, scope));
        }
        self.before(function, scope)?;
        self.whole(name, outer)?;
        self.after(function, scope)
    }

    fn signature(&mut self, function: Id, scope: Scope<'a>) -> Option<()> {
        let Node::Function { parameters, suffixes, .. } = &self.tree[function] else { return None };
        self.out.push("(")?;
        self.list(parameters, scope)?;
        self.out.push(")")?;
        suffixes.iter().try_for_each(|&suffix| self.whole(suffix, scope))
    }

    fn lambda(
        &mut self,
        declared: &'a [Declaration],
        parameters: &[Id],
        number: usize,
    ) -> Option<()> {
        let scope = Scope { lambda: Some(declared), ..Scope::default() };
        self.out.push("{lambda")?;
        for (position, Declaration { kind, prefix }) in declared.iter().enumerate() {
            self.format(if position == 0 { "<%" } else { ", %" }, &[*kind], scope)?;
            self.out.push(&format!(" {prefix}{position}"))?;
        }
        self.out.push(if declared.is_empty() { "(" } else { ">(" })?;
        self.list(parameters, scope)?;
        self.out.push(&format!(")#{number}}}"))
    }

    fn literal(&mut self, kind: Id, value: &str, scope: Scope<'a>) -> Option<()> {
        let (open, close) = match (&self.tree[kind], value) {
            (Node::Builtin("bool"), "0") => return self.out.push("false"),
            (Node::Builtin("bool"), "1") => return self.out.push("true"),
            (Node::Builtin("int"), _) => ("", ""),
            (Node::Builtin("unsigned int"), _) => ("", "u"),
            (Node::Builtin("long"), _) => ("", "l"),
            (Node::Builtin("unsigned long"), _) => ("", "ul"),
            (Node::Builtin("long long"), _) => ("", "ll"),
            (Node::Builtin("unsigned long long"), _) => ("", "ull"),
            (Node::Builtin("float" | "double" | "long double"), _) => ("(%)[", "]"),
            _ => ("(%)", ""),
        };
        self.format(open, &[kind], scope)?;
        self.out.push(&value.replacen('n', "-", 1))?;
        self.out.push(close)
    }

    fn format(&mut self, format: &str, parts: &[Id], scope: Scope<'a>) -> Option<()> {
        let (mut rest, mut parts) = (format, parts.iter());
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'%' | b'#')) {
            let part = *parts.next()?;
            let is_simple = matches!(
                self.tree[part],
                Node::Name(_) | Node::Nested(..) | Node::Format("{parm%}" | "{%}" | "%{%}", _)
            );
            let is_enclosed = rest[at..].starts_with('#') && !is_simple;
            self.out.push(&rest[..at])?;
            self.out.push(if is_enclosed { "(" } else { "" })?;
            self.whole(part, scope)?;
            self.out.push(if is_enclosed { ")" } else { "" })?;
            rest = &rest[at + 1..];
        }
        self.out.push(rest)
    }

    fn list(&mut self, items: &[Id], scope: Scope<'a>) -> Option<()> {
        self.separated(items.iter().map(|&item| (item, scope)))
    }

    /// Writes nodes with commas between them. An empty pack gets none.
    fn separated(&mut self, items: impl Iterator<Item = (Id, Scope<'a>)>) -> Option<()> {
        let start = self.out.text.len();
        for (item, scope) in items {
            let before = self.out.text.len();
            self.out.push(if before > start { ", " } else { "" })?;
            let with_comma = self.out.text.len();
            self.whole(item, scope)?;
            if self.out.text.len() == with_comma {
                self.out.text.truncate(before);
            }
        }
        Some(())
    }

    fn expansion(&mut self, pattern: Id, scope: Scope<'a>) -> Option<()> {
        let element = |element| (pattern, Scope { element: Some(element), ..scope });
        match self.pack_length(pattern, scope)? {
            Some(length) => self.separated((0..length).map(element)),
            None => self.format("#...", &[pattern], scope),
        }
    }

    /// The length of the first pack in `pattern`, if it has any whose arguments are known.
    fn pack_length(&mut self, pattern: Id, scope: Scope<'a>) -> Option<Option<usize>> {
        let (Some(template), None) = (scope.template, scope.lambda) else { return Some(None) };
        let (arguments, mut pending) = (self.templates[template].0, vec![pattern]);
        while let Some(id) = pending.pop() {
            self.out.step()?;
            if let Node::Parameter(position) = self.tree[id]
                && let Node::Pack(elements) = &self.tree[*arguments.get(position)?]
            {
                return Some(Some(elements.len()));
            }
            for part in self.tree[id].pattern_parts().into_iter().rev() {
                self.out.step()?;
                pending.push(part);
            }
        }
        Some(None)
    }
}
