//! Parses the expressions in template arguments, `decltype`s and constraints.

use super::operators::{self, Arity};
use super::parser::{Dialect, Parser};
use super::tree::{Id, Node};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.nested(|this| match this.rest.as_bytes() {
            [b'L', ..] => this.literal(),
            [b'T', ..] => this.template_parameter().and_then(|it| this.with_arguments(it)),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => this.function_parameter(),
            [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..] => this.unresolved_base(None),
            [b'u', ..] => {
                let name = this.take(1).and(this.source_name())?;
                let arguments = this.list(Self::template_argument)?;
                Some(this.format("%(%)", [name, arguments]))
            }
            _ => this.operation(),
        })
    }

    fn operation(&mut self) -> Option<Id> {
        let code = self.take(2)?;
        let (format, parts) = match code {
            "sr" => return self.unresolved_name(),
            "sp" => return self.expression().map(|it| self.add(Node::Expansion(it))),
            "sZ" => return self.expression().map(|it| self.add(Node::PackLength(it))),
            "sP" => ("sizeof...(%)", vec![self.list(Self::template_argument)?]),
            "gs" => ("::%", vec![self.expression()?]),
            "st" => ("sizeof (%)", vec![self.any_type()?]),
            "sz" => ("sizeof #", vec![self.expression()?]),
            "at" => ("alignof (%)", vec![self.any_type()?]),
            "az" => ("alignof #", vec![self.expression()?]),
            "ti" => ("typeid (%)", vec![self.any_type()?]),
            "te" => ("typeid (%)", vec![self.expression()?]),
            "nx" => ("noexcept(%)", vec![self.expression()?]),
            "tw" => ("throw #", vec![self.expression()?]),
            "tr" => ("throw", Vec::new()),
            "dc" => ("dynamic_cast<%>(%)", vec![self.any_type()?, self.expression()?]),
            "sc" => ("static_cast<%>(%)", vec![self.any_type()?, self.expression()?]),
            "cc" => ("const_cast<%>(%)", vec![self.any_type()?, self.expression()?]),
            "rc" => ("reinterpret_cast<%>(%)", vec![self.any_type()?, self.expression()?]),
            "cv" => match (self.any_type()?, self.eat("_")) {
                (target, true) => ("(%)(%)", vec![target, self.list(Self::expression)?]),
                (target, false) => ("(%)#", vec![target, self.expression()?]),
            },
            "tl" => ("%{%}", vec![self.any_type()?, self.list(Self::expression)?]),
            "il" => ("{%}", vec![self.list(Self::expression)?]),
            "di" => (".%=#", vec![self.source_name()?, self.expression()?]),
            "dx" => ("[%]=#", vec![self.expression()?, self.expression()?]),
            "dX" => ("[% ... %]=#", self.operands(3)?),
            "qu" => ("#?# : #", self.operands(3)?),
            "ix" => ("#[%]", self.operands(2)?),
            "gt" => ("(#>#)", self.operands(2)?),
            "cl" | "cp" => ("#(%)", vec![self.callee()?, self.list(Self::expression)?]),
            "ad" => ("&#", vec![self.addressed()?]),
            "pp" if !self.eat("_") => ("#++", self.operands(1)?),
            "mm" if !self.eat("_") => ("#--", self.operands(1)?),
            "nw" | "na" => ("new %%", self.new_expression()?),
            "so" | "mc" => ("(%)#", self.subobject()?),
            "rq" | "rQ" => {
                ("requires {...}", self.requirements(code == "rQ").map(|()| Vec::new())?)
            }
            "fl" | "fr" | "fL" | "fR" => return self.fold(code),
            _ => {
                let (symbol, arity) = operators::find(code)?;
                let is_word = symbol.starts_with(char::is_alphabetic);
                let symbol = self.add(Node::Name(symbol));
                match arity {
                    Arity::Unary if is_word => ("% #", vec![symbol, self.expression()?]),
                    Arity::Unary => ("%#", vec![symbol, self.expression()?]),
                    Arity::Binary => ("#%#", vec![self.expression()?, symbol, self.expression()?]),
                    Arity::Other => return None,
                }
            }
        };
        Some(self.add(Node::Format(format, parts)))
    }

    fn operands(&mut self, count: usize) -> Option<Vec<Id>> {
        (0..count).map(|_| self.expression()).collect()
    }

    /// A function that is called is written without the types of its parameters.
    fn callee(&mut self) -> Option<Id> {
        let id = self.expression()?;
        Some(if let Node::Encoding(name, _) = self.tree[id] { name } else { id })
    }

    /// So is a member function whose address is taken, unless it is qualified or a template.
    fn addressed(&mut self) -> Option<Id> {
        let id = self.expression()?;
        let Node::Encoding(name, function) = self.tree[id] else { return Some(id) };
        let is_plain = matches!(self.tree[name], Node::Nested(..))
            && matches!(&self.tree[function], Node::Function { suffixes, .. } if suffixes.is_empty());
        Some(if is_plain { name } else { id })
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        let id = if self.eat("_Z") || self.eat("Z") {
            self.encoding()?
        } else {
            let (kind, value) = (self.any_type()?, self.take_while(|&byte| byte != b'E'));
            if value.is_empty() { kind } else { self.add(Node::Literal(kind, value)) }
        };
        self.expect("E").map(|()| id)
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("fpT") {
            return Some(self.add(Node::Name("this")));
        } else if self.take(2)? == "fL" {
            self.digits();
            self.expect("p")?;
        }
        self.qualifiers();
        let number = self.ordinal()?;
        Some(self.format("{parm%}", [number]))
    }

    /// The placement, and the type with its initializer.
    fn new_expression(&mut self) -> Option<Vec<Id>> {
        let mut placement = Vec::new();
        while !self.eat("_") {
            placement.push(self.expression()?);
        }
        let format = if placement.is_empty() { "%" } else { "(%) " };
        let placement = self.add(Node::List(placement));
        let (placement, mut object) = (self.format(format, [placement]), self.any_type()?);
        if self.eat("pi") {
            let arguments = self.list(Self::expression)?;
            object = self.format("%(%)", [object, arguments]);
        } else if !self.eat("E") {
            let braces = self.expression()?;
            object = self.format("%%", [object, braces]);
        }
        Some(vec![placement, object])
    }

    /// The type and the whole object. The path to the part is skipped.
    fn subobject(&mut self) -> Option<Vec<Id>> {
        let parts = vec![self.any_type()?, self.expression()?];
        self.take_while(|&byte| byte != b'E');
        self.expect("E").map(|()| parts)
    }

    fn fold(&mut self, code: &str) -> Option<Id> {
        let (symbol, _) = operators::find(self.take(2)?)?;
        let (symbol, first) = (self.add(Node::Name(symbol)), self.expression()?);
        Some(match code {
            "fl" => self.format("(...%#)", [symbol, first]),
            "fr" => self.format("(#%...)", [first, symbol]),
            _ => {
                let second = self.expression()?;
                self.format("(#%...%#)", [first, symbol, symbol, second])
            }
        })
    }

    /// Skips the body of a `requires` expression.
    fn requirements(&mut self, has_parameters: bool) -> Option<()> {
        while has_parameters && !self.eat("_") {
            self.any_type()?;
        }
        let requirement = |this: &mut Self| match this.take(1)? {
            "T" => this.any_type(),
            "Q" => this.expression(),
            "X" => {
                let expression = this.expression()?;
                this.eat("N");
                if this.eat("R") { Some(this.name()?.id) } else { Some(expression) }
            }
            _ => None,
        };
        self.until_end(requirement).map(drop)
    }

    /// A name whose scope depends on a template parameter, after its `sr`.
    fn unresolved_name(&mut self) -> Option<Id> {
        let has_levels = self.dialect == Dialect::Standard
            && (self.peek().is_ascii_digit() || self.is_at_nested_parameter());
        if !has_levels {
            let scope = self.any_type()?;
            return self.unresolved_base(Some(scope));
        }
        let mut scope = if self.eat("N") { Some(self.any_type()?) } else { None };
        while !self.eat("E") {
            scope = Some(self.unresolved_base(scope)?);
        }
        self.unresolved_base(scope)
    }

    /// Whether a nested name follows that starts with a template parameter or a `decltype`. Only
    /// gcc puts any other nested name here.
    fn is_at_nested_parameter(&mut self) -> bool {
        let before = self.rest;
        let is_dependent = self.eat("N")
            && (matches!(self.peek(), b'T' | b'D')
                || self.substitution().is_some_and(|id| {
                    matches!(self.tree[id], Node::Parameter(_) | Node::Format("decltype (%)", _))
                }));
        self.rest = before;
        is_dependent
    }

    fn unresolved_base(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = if self.eat("dn") {
            let class = match self.peek() {
                b'0'..=b'9' => self.source_name()?,
                _ => self.any_type()?,
            };
            let name = self.add(Node::Structor("~", class));
            scope.map_or(name, |scope| self.add(Node::Nested(scope, name)))
        } else {
            self.eat("on");
            self.unqualified_name(scope, None)?
        };
        self.with_arguments(name)
    }
}
