//! Parses the names of functions, variables and classes, and their template arguments.

use super::operators;
use super::parser::{Dialect, Parser};
use super::tree::{Declaration, Id, Node, base_name, last_part};

/// A name, with the qualifiers of `this` if it is a member function's.
pub(super) struct Name {
    pub(super) id: Id,
    qualifiers: Vec<Id>,
}

/// The codes for classes of the standard library, with their short and their true names.
const ABBREVIATIONS: [(&str, &str, &str); 6] = [
    ("Sa", "allocator", "allocator"),
    ("Sb", "basic_string", "basic_string"),
    ("Ss", "string", "basic_string"),
    ("Si", "istream", "basic_istream"),
    ("So", "ostream", "basic_ostream"),
    ("Sd", "iostream", "basic_iostream"),
];

impl<'a> Parser<'a> {
    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.nested(|this| {
            if matches!(this.peek(), b'T' | b'G') {
                return this.special_name();
            }
            let Name { id, qualifiers } = this.name()?;
            if this.ends_parameters() {
                return Some(id);
            }
            if this.eat("Ua9enable_ifI") {
                this.until_end(Self::template_argument)?;
            }
            let tree = &this.tree;
            let has_result = matches!(tree[last_part(tree, id)], Node::Template(..))
                && !matches!(tree[base_name(tree, id)], Node::Structor(..) | Node::Conversion(_));
            let result = if has_result { Some(this.any_type()?) } else { None };
            let parameters = this.parameters()?;
            this.requires_clause()?;
            let function = this.add(Node::Function { result, parameters, suffixes: qualifiers });
            Some(this.add(Node::Encoding(id, function)))
        })
    }

    pub(super) fn name(&mut self) -> Option<Name> {
        self.nested(|this| {
            if this.eat("N") {
                return this.nested_name();
            } else if this.eat("Z") {
                return this.local_name();
            }
            let scope = this.eat("St").then(|| this.add(Node::Name("std")));
            let known = if this.peek() == b'S' { Some(this.substitution()?) } else { None };
            let mut id = match known.filter(|&it| !matches!(this.tree[it], Node::Module(_))) {
                Some(known) => known,
                None => {
                    let id = this.unqualified_name(scope, known)?;
                    if this.peek() == b'I' { this.remember(id) } else { id }
                }
            };
            id = this.with_arguments(id)?;
            Some(Name { id, qualifiers: Vec::new() })
        })
    }

    fn nested_name(&mut self) -> Option<Name> {
        // `H` marks a function whose first parameter is an explicit `this`.
        self.eat("H");
        let mut qualifiers = self.qualifiers();
        qualifiers
            .extend([("R", " &"), ("O", " &&")].iter().find(|it| self.eat(it.0)).map(|it| it.1));
        let qualifiers = qualifiers.into_iter().map(|it| self.add(Node::Name(it))).collect();
        let (mut scope, mut module) = (None, None);
        loop {
            let id = match self.rest.as_bytes() {
                [b'E', ..] => return self.take(1).and(scope).map(|id| Name { id, qualifiers }),
                // The scope is a variable, and a lambda in its initializer follows.
                [b'M', ..] => {
                    self.take(1);
                    continue;
                }
                [b'S', ..] => {
                    let id = self.substitution()?;
                    let is_module = matches!(self.tree[id], Node::Module(_));
                    *(if is_module { &mut module } else { &mut scope }) = Some(id);
                    continue;
                }
                [b'I', ..] => self.with_arguments(scope?)?,
                [b'T', ..] => self.template_parameter()?,
                [b'D', b't' | b'T', ..] => self.decltype()?,
                _ => self.unqualified_name(scope, module.take())?,
            };
            scope = Some(if self.peek() == b'E' { id } else { self.remember(id) });
        }
    }

    fn local_name(&mut self) -> Option<Name> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        let name = if self.eat("s") {
            Name { id: self.add(Node::Name("string literal")), qualifiers: Vec::new() }
        } else {
            if self.eat("d") {
                let number = self.ordinal()?;
                let argument = self.format("{default arg%}", [number]);
                function = self.add(Node::Local(function, argument));
            }
            self.name()?
        };
        self.discriminator();
        Some(Name { id: self.add(Node::Local(function, name.id)), ..name })
    }

    /// Skips the number that tells a function's local entities of one name apart.
    fn discriminator(&mut self) {
        if matches!(self.rest.as_bytes(), [b'_', b'_', b'0'..=b'9', ..]) {
            self.take(2);
            self.index(10);
        } else if matches!(self.rest.as_bytes(), [b'_', b'0'..=b'9', ..]) {
            self.take(2);
        }
    }

    /// `#1` for `_`, `#2` for `0_` and so on.
    pub(super) fn ordinal(&mut self) -> Option<Id> {
        let number = self.index(10)? + 1;
        let parts = [self.add(Node::Name("#")), self.add(Node::Number(number))];
        Some(self.format("%%", parts))
    }

    /// The C++20 module that the next name is attached to, if any. `module` is its known start.
    pub(super) fn module(&mut self, mut module: Option<Id>) -> Option<Option<Id>> {
        while self.eat("W") {
            let format = if self.eat("P") { "%:%" } else { "%.%" };
            let part = self.source_name()?;
            let name = module.map_or(part, |outer| self.format(format, [outer, part]));
            let id = self.add(Node::Module(name));
            module = Some(self.remember(id));
        }
        Some(module)
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<Id>, module: Option<Id>) -> Option<Id> {
        let module = self.module(module)?;
        // These mark a friend with constraints, and internal linkage.
        let (_, is_internal) = (self.eat("F"), self.eat("L"));
        let mut id = if self.peek().is_ascii_digit() {
            self.source_name()?
        } else if self.eat("Ut") {
            let number = self.ordinal()?;
            self.format("{unnamed type%}", [number])
        } else if self.eat("Ul") {
            self.lambda()?
        } else if self.eat("DC") {
            let names = self.list(Self::source_name)?;
            self.format("[%]", [names])
        } else if matches!(self.peek(), b'C' | b'D') {
            let (is_inherited, class) = (self.eat("CI"), base_name(&self.tree, scope?));
            let is_destructor = !is_inherited && self.take(1)? == "D";
            self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
            let id = self.add(Node::Structor(if is_destructor { "~" } else { "" }, class));
            match self.dialect {
                Dialect::Standard if is_inherited => self.name().and(self.with_arguments(id))?,
                Dialect::Gcc if is_inherited => self.any_type().map(|_| id)?,
                Dialect::Standard | Dialect::Gcc => id,
            }
        } else {
            self.operator_name()?
        };
        if is_internal {
            self.discriminator();
        }
        if let Some(module) = module {
            id = self.add(Node::Tagged(id, "%@%", module));
        }
        while self.eat("B") {
            let tag = self.source_name()?;
            id = self.add(Node::Tagged(id, "%[abi:%]", tag));
        }
        Some(scope.map_or(id, |scope| self.add(Node::Nested(scope, id))))
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        let is_anonymous = name.starts_with("_GLOBAL__N");
        Some(self.add(Node::Name(if is_anonymous { "(anonymous namespace)" } else { name })))
    }

    fn operator_name(&mut self) -> Option<Id> {
        let (format, name) = match self.take(2)? {
            "cv" => {
                let outer = std::mem::replace(&mut self.in_conversion, true);
                let target = self.any_type()?;
                self.in_conversion = outer;
                return Some(self.add(Node::Conversion(target)));
            }
            "li" => ("operator\"\" %", self.source_name()?),
            code if code.starts_with('v') => ("operator %", self.source_name()?),
            code => {
                let (symbol, _) = operators::find(code)?;
                let is_word = symbol.starts_with(char::is_alphabetic);
                (if is_word { "operator %" } else { "operator%" }, self.add(Node::Name(symbol)))
            }
        };
        Some(self.format(format, [name]))
    }

    fn lambda(&mut self) -> Option<Id> {
        let mut declarations = Vec::new();
        while self.is_at_declaration() {
            declarations.push(self.declaration()?);
        }
        self.requires_clause()?;
        let parameters = self.parameters()?;
        self.requires_clause()?;
        self.expect("E")?;
        let number = self.index(10)? + 1;
        Some(self.add(Node::Lambda { declarations, parameters, number }))
    }

    fn is_at_declaration(&self) -> bool {
        matches!(self.rest.as_bytes(), [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
    }

    fn declaration(&mut self) -> Option<Declaration> {
        self.nested(|this| {
            let (kind, prefix) = match this.take(2)? {
                "Ty" => (this.add(Node::Name("typename")), "$T"),
                "Tk" => (this.name()?.id, "$T"),
                "Tn" => (this.any_type()?, "$N"),
                "Tt" => {
                    let kinds = this.list(|this| {
                        let kind = this.declaration()?.kind;
                        this.requires_clause().map(|()| kind)
                    })?;
                    (this.format("template<%> class", [kinds]), "$TT")
                }
                "Tp" => {
                    let Declaration { kind, prefix } = this.declaration()?;
                    (this.format("%...", [kind]), prefix)
                }
                _ => return None,
            };
            Some(Declaration { kind, prefix })
        })
    }

    fn requires_clause(&mut self) -> Option<()> {
        if self.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }

    /// `name`, with the template arguments that follow it if any do.
    pub(super) fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = std::mem::take(&mut self.in_conversion);
        let arguments = self.until_end(|this| {
            let argument = this.template_argument()?;
            this.requires_clause().map(|()| argument)
        })?;
        self.in_conversion = outer;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        self.nested(|this| {
            if this.is_at_declaration() {
                this.declaration()?;
            }
            if this.eat("X") {
                this.expression().filter(|_| this.eat("E"))
            } else if this.eat("J") || this.eat("I") {
                let arguments = this.until_end(Self::template_argument)?;
                Some(this.add(Node::Pack(arguments)))
            } else if this.peek() == b'L' {
                this.expression()
            } else {
                this.any_type()
            }
        })
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        if self.eat("St") {
            return Some(self.add(Node::Name("std")));
        }
        let Some(&(code, short, class)) = ABBREVIATIONS.iter().find(|it| self.eat(it.0)) else {
            self.expect("S")?;
            let index = self.index(36)?;
            return self.substitutions.get(index).copied();
        };
        // A constructor or destructor bears the true name of its class.
        let is_spelt_out =
            short != class && matches!(self.rest.as_bytes(), [b'C' | b'D', b'0'..=b'5', ..]);
        let mut name = self.add(Node::Name(if is_spelt_out { class } else { short }));
        if is_spelt_out {
            let arguments = self.add(Node::Name(match code {
                "Ss" => "char, std::char_traits<char>, std::allocator<char>",
                _ => "char, std::char_traits<char>",
            }));
            name = self.add(Node::Template(name, vec![arguments]));
        }
        let std = self.add(Node::Name("std"));
        Some(self.add(Node::Nested(std, name)))
    }
}
