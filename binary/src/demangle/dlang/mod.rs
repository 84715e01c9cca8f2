//! Demangles the names of the D language's ABI, and spells them as `c++filt --format=dlang` does:
//! with parameters, and without results or attributes.

mod types;
mod values;

use super::output::{Detail, Output};

pub(super) fn is_mangled(name: &[u8]) -> bool {
    matches!(name, [b'_', b'D', b'1'..=b'9' | b'T', ..] | b"_Dmain")
}

pub(super) fn demangle(name: &str, detail: Detail) -> Option<String> {
    if name == "_Dmain" {
        return Some("D main".to_owned());
    }
    let (name, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
    // Each compiler has its own prefix for a thunk, with the offset of `this`.
    let (prefix, name) = match name.strip_prefix("_DT") {
        Some(thunk) => {
            let target = thunk.trim_start_matches(['h', 'i', 'n']).split_once('_')?.1;
            ("thunk to ", target.strip_prefix('D').unwrap_or(target))
        }
        None => ("", name.strip_prefix("_D")?),
    };
    let mut parser = Parser { name, at: 0, out: Output::default(), signature_at: None };
    parser.out.push(prefix)?;
    parser.symbol().filter(|()| parser.at == name.len())?;
    if let (Detail::NameOnly, Some(length)) = (detail, parser.signature_at) {
        parser.out.text.truncate(length);
    }
    parser.out.push(suffix).map(|()| parser.out.text)
}

struct Parser<'a> {
    name: &'a str,
    at: usize,
    out: Output,
    /// Where in the output the parameters of the latest symbol start, if it is a function.
    signature_at: Option<usize>,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.name[self.at..]
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest().starts_with(prefix) && self.take(prefix.len()).is_some()
    }

    fn eat_one(&mut self, table: &[(&str, &'static str)]) -> Option<&'static str> {
        table.iter().find(|(code, _)| self.eat(code)).map(|(_, text)| *text)
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        self.rest().get(..length).inspect(|_| self.at += length)
    }

    fn take_while(&mut self, fits: fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest().bytes().take_while(fits).count()).filter(|it| !it.is_empty())
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse().ok()
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.out.descend()?;
        let parsed = parse(self);
        self.out.ascend().and(parsed)
    }

    /// What `parse` writes, taken back out of the output.
    fn captured(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<String> {
        let length = self.out.text.len();
        parse(self).map(|()| self.out.text.split_off(length))
    }

    /// If a back-reference follows, where it leads and where it ends. It counts in base 26.
    fn back_reference(&self) -> Option<(usize, usize)> {
        let mut distance = 0;
        for (index, digit) in self.rest().strip_prefix('Q')?.bytes().take(5).enumerate() {
            let value = char::from(digit).to_digit(36)?.checked_sub(10)?;
            distance = distance * 26 + value as usize;
            if digit.is_ascii_lowercase() {
                let target = self.at.checked_sub(distance).filter(|_| distance > 0)?;
                return self.name.is_char_boundary(target).then_some((target, self.at + index + 2));
            }
        }
        None
    }

    /// Runs `parse` here, or where the back-reference that is here leads.
    fn following(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let Some((target, end)) = self.back_reference() else { return self.nested(parse) };
        self.at = target;
        self.nested(parse).map(|()| self.at = end)
    }

    /// The text from here, or from where the back-reference that is here leads.
    fn referred(&self) -> &'a str {
        &self.name[self.back_reference().map_or(self.at, |(target, _)| target)..]
    }

    /// A name after its `_D`, and its type, which is not written.
    fn symbol(&mut self) -> Option<()> {
        let mut signature_at = self.qualified_name(true)?;
        // The runtime spells a few names out by hand, without a type.
        if signature_at.is_none() && !self.eat("Z") && !self.rest().is_empty() {
            let modifiers = if self.eat("M") { self.modifiers() } else { String::new() };
            let is_function = self.is_at_function();
            signature_at = is_function.then_some(self.out.text.len());
            self.following(|this| {
                if is_function {
                    this.signature()?;
                    this.out.push(&modifiers)?;
                }
                this.captured(Self::any_type).map(drop)
            })?;
        } else if signature_at.is_some() && !self.eat("Z") {
            self.captured(Self::any_type)?;
        }
        self.signature_at = signature_at;
        Some(())
    }

    /// Writes names with dots between them. If the last has parameters, tells where they start.
    fn qualified_name(&mut self, with_modifiers: bool) -> Option<Option<usize>> {
        loop {
            while self.eat("0") {}
            self.symbol_name()?;
            // What looks like the parameters of a function may be what follows a type's name.
            let (at, length) = (self.at, self.out.text.len());
            let modifiers = if self.eat("M") { self.modifiers() } else { String::new() };
            let is_function = self.nested(|this| this.signature().map(drop)).is_some()
                && (with_modifiers || self.is_at_name());
            if !is_function {
                self.at = at;
                self.out.text.truncate(length);
            } else if with_modifiers {
                self.out.push(&modifiers)?;
            }
            if !self.is_at_name() {
                return Some(is_function.then_some(length));
            }
            self.out.push(".")?;
        }
    }

    fn is_at_name(&self) -> bool {
        matches!(self.referred().as_bytes(), [b'0'..=b'9', ..] | [b'_', b'_', b'T' | b'U', ..])
    }

    fn symbol_name(&mut self) -> Option<()> {
        self.following(|this| {
            let length = this.number();
            if this.eat("__T") || this.eat("__U") {
                this.symbol_name()?;
                return this.template_arguments();
            }
            match this.take(length?)? {
                "__ctor" => this.out.push("this"),
                "__dtor" => this.out.push("~this"),
                // This is no scope, and only tells local names apart.
                name if name.strip_prefix("__S").is_some_and(|it| it.parse::<u32>().is_ok()) => {
                    this.symbol_name()
                }
                name => this.out.push(name),
            }
        })
    }

    fn template_arguments(&mut self) -> Option<()> {
        let mut separator = "";
        self.out.push("!(")?;
        while !self.eat("Z") {
            self.out.push(std::mem::replace(&mut separator, ", "))?;
            self.eat("H");
            match self.take(1)? {
                "T" => self.any_type()?,
                "V" => {
                    let kind = self.referred().bytes().next()?;
                    let name = self.captured(Self::any_type)?;
                    self.value(kind, &name)?;
                }
                "S" if self.eat("_D") => self.nested(Self::symbol)?,
                "S" => self.nested(|this| this.qualified_name(false).map(drop))?,
                "X" => {
                    self.number().and_then(|it| self.take(it)).and_then(|it| self.out.push(it))?
                }
                _ => return None,
            }
        }
        self.out.push(")")
    }
}
