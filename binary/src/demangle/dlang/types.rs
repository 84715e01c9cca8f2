//! Parses types.

use super::Parser;

/// By their letter, from `a`.
const BASIC_TYPES: [&str; 23] = [
    "char",
    "bool",
    "creal",
    "double",
    "real",
    "float",
    "byte",
    "ubyte",
    "int",
    "ireal",
    "uint",
    "long",
    "ulong",
    "typeof(null)",
    "ifloat",
    "idouble",
    "cfloat",
    "cdouble",
    "short",
    "ushort",
    "wchar",
    "void",
    "dchar",
];
const MODIFIERS: [(&str, &str); 4] =
    [("O", "shared"), ("Ng", "inout"), ("x", "const"), ("y", "immutable")];
const STORAGE_CLASSES: [(&str, &str); 6] = [
    ("M", "scope "),
    ("Nk", "return "),
    ("I", "in "),
    ("J", "out "),
    ("K", "ref "),
    ("L", "lazy "),
];
const ATTRIBUTES: [(&str, &str); 10] = [
    ("Na", "pure "),
    ("Nb", "nothrow "),
    ("Nc", "ref "),
    ("Nd", "@property "),
    ("Ne", "@trusted "),
    ("Nf", "@safe "),
    ("Ni", "@nogc "),
    ("Nj", "return "),
    ("Nl", "scope "),
    ("Nm", "@live "),
];
const CONVENTIONS: [(&str, &str); 5] = [
    ("F", ""),
    ("U", "extern(C) "),
    ("W", "extern(Windows) "),
    ("R", "extern(C++) "),
    ("Y", "extern(Objective-C) "),
];

impl Parser<'_> {
    pub(super) fn is_at_function(&self) -> bool {
        CONVENTIONS.iter().any(|(code, _)| self.referred().starts_with(code))
    }

    /// Those of `this`, each after a space.
    pub(super) fn modifiers(&mut self) -> String {
        MODIFIERS.iter().filter(|it| self.eat(it.0)).flat_map(|it| [" ", it.1]).collect()
    }

    /// Writes a function's parameters, and gives its calling convention and its attributes.
    pub(super) fn signature(&mut self) -> Option<(&'static str, String)> {
        let convention = self.eat_one(&CONVENTIONS)?;
        let attributes = std::iter::from_fn(|| self.eat_one(&ATTRIBUTES)).take(16).collect();
        let mut separator = "";
        self.out.push("(")?;
        while !self.eat("Z") {
            if let Some(is_typed) = ["X", "Y"].iter().position(|code| self.eat(code)) {
                self.out.push(&[["", separator][is_typed], "..."].concat())?;
                break;
            }
            self.out.push(std::mem::replace(&mut separator, ", "))?;
            while let Some(class) = self.eat_one(&STORAGE_CLASSES) {
                self.out.step().and(self.out.push(class))?;
            }
            self.any_type()?;
        }
        self.out.push(")").map(|()| (convention, attributes))
    }

    fn function_type(&mut self, keyword: &str) -> Option<()> {
        self.following(|this| {
            let length = this.out.text.len();
            let (convention, attributes) = this.signature()?;
            let parameters = this.out.text.split_off(length);
            this.out.push(convention)?;
            this.any_type()?;
            this.out.push(&format!("{parameters} {attributes}{keyword}"))
        })
    }

    pub(super) fn any_type(&mut self) -> Option<()> {
        self.following(|this| {
            let wrapper = this.eat_one(&MODIFIERS).or_else(|| this.eat_one(&[("Nh", "__vector")]));
            let others = [("Nn", "noreturn"), ("zi", "cent"), ("zk", "ucent")];
            if let Some(wrapper) = wrapper {
                this.out.push(&format!("{wrapper}("))?;
                return this.any_type().and_then(|()| this.out.push(")"));
            } else if let Some(name) = this.eat_one(&others) {
                return this.out.push(name);
            } else if this.is_at_function() {
                return this.function_type("function");
            }
            let suffix = match this.take(1)?.as_bytes()[0] {
                b'P' if this.is_at_function() => return this.function_type("function"),
                b'P' => "*".to_owned(),
                b'A' => "[]".to_owned(),
                b'G' => format!("[{}]", this.number()?),
                b'H' => format!("[{}]", this.captured(Self::any_type)?),
                b'C' | b'S' | b'E' | b'T' | b'I' => return this.qualified_name(false).map(drop),
                b'D' => {
                    let keyword = format!("delegate{}", this.modifiers());
                    return this.function_type(&keyword);
                }
                letter => {
                    return this.out.push(BASIC_TYPES.get(usize::from(letter.checked_sub(b'a')?))?);
                }
            };
            this.any_type().and_then(|()| this.out.push(&suffix))
        })
    }
}
