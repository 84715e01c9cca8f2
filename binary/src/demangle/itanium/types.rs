//! Parses types.

use super::parser::Parser;
use super::tree::{Id, Node};

/// By their letter, from `a`.
const BUILTINS: [&str; 26] = [
    "signed char",
    "bool",
    "char",
    "double",
    "long double",
    "float",
    "__float128",
    "unsigned char",
    "int",
    "unsigned int",
    "",
    "long",
    "unsigned long",
    "__int128",
    "unsigned __int128",
    "",
    "",
    "",
    "short",
    "unsigned short",
    "",
    "void",
    "wchar_t",
    "long long",
    "unsigned long long",
    "...",
];

const LATER_BUILTINS: [(&str, &str); 11] = [
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("Df", "decimal32"),
    ("Dh", "half"),
    ("Di", "char32_t"),
    ("Dn", "decltype(nullptr)"),
    ("Ds", "char16_t"),
    ("Du", "char8_t"),
    ("DF16b", "std::bfloat16_t"),
];

impl<'a> Parser<'a> {
    pub(super) fn any_type(&mut self) -> Option<Id> {
        self.nested(|this| {
            if let Some(builtin) = this.builtin() {
                return Some(builtin);
            }
            let id = match this.rest.as_bytes() {
                [b'S', second, ..] if *second != b't' => {
                    let before = this.rest;
                    let known = this.substitution()?;
                    if matches!(this.tree[known], Node::Module(_)) {
                        this.rest = before;
                        this.name()?.id
                    } else if this.peek() == b'I' && !this.is_converted_to(known) {
                        this.with_arguments(known)?
                    } else {
                        return Some(known);
                    }
                }
                _ => this.new_type()?,
            };
            Some(this.remember(id))
        })
    }

    fn is_converted_to(&self, id: Id) -> bool {
        self.in_conversion && matches!(self.tree[id], Node::Parameter(_))
    }

    fn builtin(&mut self) -> Option<Id> {
        let name = match self.rest.as_bytes() {
            [letter @ b'a'..=b'z', ..] => {
                let name =
                    Some(BUILTINS[usize::from(letter - b'a')]).filter(|it| !it.is_empty())?;
                self.take(1).map(|_| name)?
            }
            [b'D', b'F', ..] if !self.rest.starts_with("DF16b") => {
                let bits = self.take(2).map(|_| self.digits())?;
                let format = if self.take(1)? == "x" { "_Float%x" } else { "_Float%" };
                let bits = self.add(Node::Name(bits));
                return Some(self.format(format, [bits]));
            }
            [b'D', ..] => LATER_BUILTINS.iter().find(|it| self.eat(it.0))?.1,
            _ => return None,
        };
        Some(self.add(Node::Builtin(name)))
    }

    /// A type that later substitutions can refer to.
    fn new_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        if let [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..] = self.rest.as_bytes() {
            return self.function_type(qualifiers);
        } else if !qualifiers.is_empty() {
            let inner = self.any_type()?;
            return Some(qualifiers.iter().fold(inner, |id, it| self.add(Node::Qualified(id, it))));
        }
        let node = match self.rest.as_bytes() {
            [b'T', b's' | b'u' | b'e', ..] => return Some(self.take(2).and(self.name())?.id),
            [b'T', ..] => {
                let id = self.template_parameter()?;
                if self.peek() != b'I' || self.in_conversion {
                    return Some(id);
                }
                self.remember(id);
                return self.with_arguments(id);
            }
            [b'D', b't' | b'T', ..] => return self.decltype(),
            [b'D', ..] => match self.take(2)? {
                "Dp" => Node::Expansion(self.any_type()?),
                "Dv" => {
                    self.eat("_");
                    let length = self.length()?;
                    Node::Format("% __vector(%)", vec![self.any_type()?, length])
                }
                "DB" => Node::Format("_BitInt(%)", vec![self.length()?]),
                "DU" => Node::Format("unsigned _BitInt(%)", vec![self.length()?]),
                "Dk" => Node::Format("% auto", vec![self.name()?.id]),
                "DK" => Node::Format("% decltype(auto)", vec![self.name()?.id]),
                _ => return None,
            },
            [b'N' | b'Z' | b'S' | b'W' | b'L' | b'0'..=b'9', ..] | [b'U', b't' | b'l', ..] => {
                return Some(self.name()?.id);
            }
            _ => match self.take(1)? {
                "P" => Node::Pointer(self.any_type()?),
                "R" => Node::Reference(self.any_type()?, "&"),
                "O" => Node::Reference(self.any_type()?, "&&"),
                "C" => Node::Qualified(self.any_type()?, " _Complex"),
                "G" => Node::Qualified(self.any_type()?, " _Imaginary"),
                "M" => Node::MemberPointer(self.any_type()?, self.any_type()?),
                "A" => Node::Array(self.length()?, self.any_type()?),
                "U" => {
                    let qualifier = self.source_name().and_then(|it| self.with_arguments(it))?;
                    Node::Format("% %", vec![self.any_type()?, qualifier])
                }
                "u" => {
                    let name = self.source_name()?;
                    if !self.eat("I") {
                        return Some(name);
                    }
                    Node::Format("%(%)", vec![name, self.list(Self::template_argument)?])
                }
                _ => return None,
            },
        };
        Some(self.add(node))
    }

    /// The length of an array or the like, up to its `_`.
    fn length(&mut self) -> Option<Id> {
        let length = match self.digits() {
            "" if self.peek() != b'_' => self.expression()?,
            digits => self.add(Node::Name(digits)),
        };
        self.expect("_").map(|()| length)
    }

    /// `const` and the like, in the order in which they are written.
    pub(super) fn qualifiers(&mut self) -> Vec<&'static str> {
        let all = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let mut found: Vec<_> = all.iter().filter(|it| self.eat(it.0)).map(|it| it.1).collect();
        found.reverse();
        found
    }

    fn function_type(&mut self, mut qualifiers: Vec<&'static str>) -> Option<Id> {
        let exceptions = if self.eat("Do") {
            Some(self.add(Node::Name(" noexcept")))
        } else if self.eat("DO") {
            let condition = self.list(Self::expression)?;
            Some(self.format(" noexcept(%)", [condition]))
        } else if self.eat("Dw") {
            let types = self.list(Self::any_type)?;
            Some(self.format(" throw(%)", [types]))
        } else {
            None
        };
        qualifiers.extend(self.eat("Dx").then_some(" transaction_safe"));
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (Some(self.any_type()?), self.parameters()?);
        qualifiers
            .extend([("R", " &"), ("O", " &&")].iter().find(|it| self.eat(it.0)).map(|it| it.1));
        self.expect("E")?;
        let qualifiers = qualifiers.into_iter().map(|it| self.add(Node::Name(it)));
        let suffixes = qualifiers.chain(exceptions).collect();
        Some(self.add(Node::Function { result, parameters, suffixes }))
    }

    pub(super) fn ends_parameters(&self) -> bool {
        matches!(self.rest.as_bytes(), [] | [b'E' | b'.' | b'Q', ..] | [b'R' | b'O', b'E', ..])
    }

    pub(super) fn parameters(&mut self) -> Option<Vec<Id>> {
        let mut parameters = vec![self.any_type()?];
        while !self.ends_parameters() {
            parameters.push(self.any_type()?);
        }
        if matches!(parameters[..], [only] if matches!(self.tree[only], Node::Builtin("void"))) {
            parameters.clear();
        }
        Some(parameters)
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // Outside constraints, only a lambda in another template's signature needs a level.
        if self.eat("L") {
            self.index(10)?;
        }
        let position = self.index(10)?;
        Some(self.add(Node::Parameter(position)))
    }

    pub(super) fn decltype(&mut self) -> Option<Id> {
        self.take(2);
        let expression = self.expression().filter(|_| self.eat("E"))?;
        Some(self.format("decltype (%)", [expression]))
    }
}
