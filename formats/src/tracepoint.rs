//! Reads the text in which the kernel describes a tracepoint's record, tracefs's `format` file.

use crate::{Field, FieldKind, FieldPlace};

/// One tracepoint's description.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// Its name, without the subsystem.
    pub name: String,
    /// The `config` with which `perf_event_open` selects it.
    pub id: u64,
    /// Its own fields. The `common_*` ones are left out, but offsets still count their bytes.
    pub fields: Vec<Field>,
}

/// The text is no tracepoint format.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tracepoint format is damaged: {0}")]
pub struct FormatError(String);

impl Format {
    /// Parses the contents of a `format` file.
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let lines = || text.lines().map(str::trim).take_while(|l| !l.starts_with("print fmt:"));
        let value = |key: &str| lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let name = value("name:").ok_or_else(|| FormatError("it has no name".into()))?;
        let id = value("ID:").and_then(|id| id.parse().ok());
        let id = id.ok_or_else(|| FormatError("it has no ID".into()))?;
        let mut fields = Vec::new();
        for line in lines().filter(|line| line.starts_with("field:")) {
            let field = field(line).ok_or_else(|| FormatError(format!("{line:.100}")))?;
            if !field.name.starts_with("common_") {
                fields.push(field);
            }
        }
        Ok(Self { name: name.to_owned(), id, fields })
    }
}

fn field(line: &str) -> Option<Field> {
    let part = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
    let number = |key: &str| part(key)?.trim().parse::<u32>().ok();
    let declaration = Declaration::parse(part("field:")?)?;
    let (size, signed) = match (number("size:")?, declaration.bare_element()) {
        // A system call's arguments all claim to be unsigned words, whose upper half may hold anything.
        (8, "int" | "pid_t" | "clockid_t") if !declaration.is_array() => (4, true),
        (8, "unsigned int") if !declaration.is_array() => (4, false),
        (size, _) => (size, number("signed:") == Some(1)),
    };
    let kind = declaration.kind(signed, size);
    let is_numbers = kind != FieldKind::Text && declaration.is_array();
    Some(Field {
        name: declaration.name.to_owned(),
        offset: number("offset:")?,
        size,
        kind: kind.into(),
        place: declaration.place.into(),
        element_size: if is_numbers { declaration.element_size(size) } else { 0 },
        declared_type: declaration.declared_type(),
    })
}

/// A C declaration: `pid_t pid`, `char comm[16]` or `__data_loc u8[] bytes`.
struct Declaration<'a> {
    name: &'a str,
    element: &'a str,
    /// What stands between the brackets.
    length: Option<&'a str>,
    place: FieldPlace,
}

impl<'a> Declaration<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (place, text) = match text.trim().split_once(' ') {
            Some(("__data_loc", rest)) => (FieldPlace::Absolute, rest),
            Some(("__rel_loc", rest)) => (FieldPlace::Relative, rest),
            _ => (FieldPlace::Inline, text.trim()),
        };
        let (text, length) = match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
            Some((text, length)) => (text.trim_end(), Some(length)),
            None => (text, None),
        };
        let (element, name) = text.split_at(text.rfind([' ', '*'])? + 1);
        let (element, length) = match element.trim().strip_suffix("[]") {
            Some(element) => (element.trim(), Some("")),
            None => (element.trim(), length),
        };
        (!name.is_empty()).then_some(Self { name, element, length, place })
    }

    fn is_array(&self) -> bool {
        self.length.is_some() || self.place != FieldPlace::Inline
    }

    fn bare_element(&self) -> &str {
        self.element.trim_start_matches("const ")
    }

    fn kind(&self, signed: bool, size: u32) -> FieldKind {
        if self.element.contains('*') {
            FieldKind::Pointer
        } else if self.bare_element() == "char" && (self.is_array() || size == 0) {
            FieldKind::Text
        } else if signed {
            FieldKind::Signed
        } else {
            FieldKind::Unsigned
        }
    }

    /// The format gives no size for the elements of a dynamic array, only their type's name.
    fn element_size(&self, size: u32) -> u32 {
        let length = self.length.and_then(|length| length.parse::<u32>().ok());
        if let Some(each @ 1..=8) = length.and_then(|length| size.checked_div(length)) {
            return each;
        }
        let element = self.bare_element();
        let has = |words: &[&str]| words.iter().any(|word| element.contains(word));
        if has(&["*", "64", "long", "size_t", "cpumask_t"]) {
            8
        } else if has(&["16", "short"]) {
            2
        } else if has(&["32", "pid_t"]) || element == "int" || element == "unsigned int" {
            4
        } else {
            1
        }
    }

    fn declared_type(&self) -> String {
        match self.length {
            Some(length) => format!("{}[{length}]", self.element),
            None => self.element.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FORMAT: &str = "name: example\nID: 42\nformat:
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char comm[4];\toffset:8;\tsize:4;\tsigned:0;
\tfield:short delta;\toffset:12;\tsize:2;\tsigned:1;
\tfield:unsigned char pair[2];\toffset:14;\tsize:2;\tsigned:0;
\tfield:const char *const * argv;\toffset:16;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:24;\tsize:4;\tsigned:0;
\tfield:__rel_loc u16[] ports;\toffset:28;\tsize:4;\tsigned:0;

print fmt: \"field:%d\", REC->delta\n";

    #[test]
    fn every_kind_of_field_decodes() {
        let format = Format::parse(FORMAT).unwrap();
        assert_eq!((format.name.as_str(), format.id), ("example", 42));
        let record = b"........cat\0\xfe\xff\x01\x02\x10\0\0\0\0\0\0\0\x20\0\x03\0\x03\0\x04\0/a\0\x50\0\xbb\x01";
        let shown =
            |f: &Field| format!("{} {}={}", f.declared_type, f.name, f.read(record).unwrap());
        assert_eq!(
            format.fields.iter().map(shown).collect::<Vec<_>>(),
            [
                "char[4] comm=cat",
                "short delta=-2",
                "unsigned char[2] pair=[1,2]",
                "const char *const * argv=0x10",
                "char[] path=/a",
                "u16[] ports=[80,443]"
            ]
        );
    }

    #[test]
    fn a_system_call_s_int_keeps_its_sign() {
        let text = "name: a\nID: 1\nfield:int dfd;\toffset:0;\tsize:8;\tsigned:0;";
        let value = Format::parse(text).unwrap().fields[0].read(b"\x9c\xff\xff\xff\0\0\0\0");
        assert_eq!(value, Some(crate::Value::Signed(-100)));
    }

    #[test]
    fn a_damaged_field_is_quoted() {
        let error = Format::parse(&FORMAT.replace("offset:12", "offset:x")).unwrap_err();
        assert!(error.to_string().contains("short delta"), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]
        #[test]
        fn edited_formats_never_panic(at in 0..FORMAT.len(), cut in 0..9usize, new in "[]\\[ *;:09é\n]{0,4}") {
            let rest = FORMAT.get(at + cut..).unwrap_or("");
            if let Ok(format) = Format::parse(&format!("{}{new}{rest}", &FORMAT[..at])) {
                format.fields.iter().for_each(|field| drop(field.read(&[3; 40])));
            }
        }
    }
}
