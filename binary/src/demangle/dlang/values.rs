//! Parses the values among a template's arguments.

use super::Parser;

impl Parser<'_> {
    /// A value of the type that starts with the letter `kind` and is called `name`.
    pub(super) fn value(&mut self, kind: u8, name: &str) -> Option<()> {
        self.nested(|this| {
            let text = match this.take(1)? {
                "n" => "null".to_owned(),
                code @ ("i" | "N") => {
                    let digits = this.take_while(u8::is_ascii_digit)?;
                    integer(kind, if code == "N" { "-" } else { "" }, digits)
                }
                "e" => this.float()?,
                "c" => format!("{}+{}i", this.float()?, this.take(1).and(this.float())?),
                code @ ("a" | "w" | "d") => {
                    let length = this.number().filter(|_| this.eat("_"))?;
                    let digits = this.take(length.checked_mul(2)?)?;
                    let byte = |at| u8::from_str_radix(digits.get(2 * at..2 * at + 2)?, 16).ok();
                    let bytes = (0..length).map(byte).collect::<Option<Vec<_>>>()?;
                    let text: String = bytes.into_iter().map(escaped).collect();
                    format!("\"{text}\"{}", code.trim_matches('a'))
                }
                "A" if kind == b'H' => return this.values("[", true, "]"),
                "A" => return this.values("[", false, "]"),
                "S" => return this.values(&format!("{name}("), false, ")"),
                "f" if this.eat("_D") => return this.symbol(),
                _ => return None,
            };
            this.out.push(&text)
        })
    }

    fn values(&mut self, open: &str, has_keys: bool, close: &str) -> Option<()> {
        self.out.push(open)?;
        for index in 0..self.number()? {
            self.out.push(if index == 0 { "" } else { ", " })?;
            if has_keys {
                self.value(0, "").and_then(|()| self.out.push(":"))?;
            }
            self.value(0, "")?;
        }
        self.out.push(close)
    }

    fn float(&mut self) -> Option<String> {
        if let Some(special) = self.eat_one(&[("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]) {
            return Some(special.to_owned());
        }
        let sign = self.eat_one(&[("N", "-")]).unwrap_or("");
        let (whole, fraction) = self.take_while(u8::is_ascii_hexdigit)?.split_at(1);
        let exponent = self.eat_one(&[("PN", "p-"), ("P", "p")])?;
        Some(format!("{sign}0x{whole}.{fraction}{exponent}{}", self.number()?))
    }
}

/// A byte of a string, as c++filt shows it.
fn escaped(byte: u8) -> String {
    match byte {
        b'"' | b'\'' | b'\\' => char::from(byte).into(),
        0x0b => r"\v".to_owned(),
        0x0c => r"\f".to_owned(),
        _ => byte.escape_ascii().to_string(),
    }
}

/// An integer as a literal of the type that starts with the letter `kind`.
fn integer(kind: u8, sign: &str, digits: &str) -> String {
    match (kind, digits.parse::<u32>()) {
        (b'b', _) => (digits != "0").to_string(),
        (b'a', Ok(code @ 0x20..0x7f)) => format!("'{}'", char::from(code as u8)),
        (b'a', Ok(code)) => format!("'\\x{code:02x}'"),
        (b'u', Ok(code)) => format!("'\\u{code:04x}'"),
        (b'w', Ok(code)) => format!("'\\U{code:08x}'"),
        (b'h' | b't' | b'k', _) => format!("{sign}{digits}u"),
        (b'l', _) => format!("{sign}{digits}L"),
        (b'm', _) => format!("{sign}{digits}uL"),
        _ => format!("{sign}{digits}"),
    }
}
