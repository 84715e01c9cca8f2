//! Reads BTF, the kernel's description of its own structures and functions.

use std::ops::Range;
use std::{fs, io};

const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
/// Every type starts with its name, its kind and count of items, and a size or another type.
const TYPE_BYTES: usize = 12;
/// Longer chains of typedefs come only from a damaged file.
const DEPTH: usize = 32;
/// So do more nameless structures within one, which can contain each other.
const NAMELESS: usize = 1024;

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const VOLATILE: u32 = 9;
const CONST: u32 = 10;
const RESTRICT: u32 = 11;
const FUNCTION: u32 = 12;
const PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const DECLARATION_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

const INT_SIGNED: u32 = 1 << 24;

/// A set of types.
pub(crate) struct Btf {
    bytes: Vec<u8>,
    /// Where each type starts. Ids count from 1, since 0 is `void`.
    starts: Vec<usize>,
    strings: usize,
}

/// What a function takes and gives.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Function<'a> {
    pub(crate) parameters: Vec<(&'a str, Shape)>,
    pub(crate) result: Option<Shape>,
}

/// As much of a type as it takes to show a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Integer {
        bytes: u32,
        signed: bool,
    },
    Pointer,
    /// A pointer to `char`.
    String,
    /// A structure or a floating-point number.
    Other {
        bytes: u32,
    },
}

#[derive(Clone, Copy)]
struct Type {
    name: u32,
    kind: u32,
    items: usize,
    flag: bool,
    size_or_type: u32,
    /// Where its items start.
    rest: usize,
}

impl Type {
    fn rest_bytes(self) -> usize {
        match self.kind {
            INT | VARIABLE | DECLARATION_TAG => 4,
            ARRAY => 12,
            ENUM | PROTOTYPE => 8 * self.items,
            STRUCT | UNION | SECTION | ENUM64 => 12 * self.items,
            _ => 0,
        }
    }
}

impl Btf {
    /// The types of the running kernel, without its modules.
    pub(crate) fn kernel() -> io::Result<Self> {
        Self::parse(fs::read("/sys/kernel/btf/vmlinux")?)
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "its BTF is malformed"))
    }

    pub(crate) fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut btf = Self { bytes, starts: Vec::new(), strings: 0 };
        btf.word(0).filter(|word| word & 0xff_ffff == MAGIC_AND_VERSION)?;
        let field = |index: usize| btf.word(4 * index).map(|word| word as usize);
        let (mut next, strings) = (field(1)? + field(2)?, field(1)? + field(4)?);
        let end = next + field(3)?;
        while next < end {
            let found = btf.type_at(next)?;
            btf.starts.push(next);
            next = found.rest + found.rest_bytes();
        }
        Some(Self { strings, ..btf })
    }

    /// The offset in bytes of a member of a structure. `path` may lead into inner structures, as
    /// in `thread.fsbase`.
    pub(crate) fn offset(&self, structure: &str, path: &str) -> Option<u32> {
        let (mut outer, mut bits) = (self.find(STRUCT, structure)?, 0u32);
        for name in path.split('.') {
            let (offset, inner) = self.member(outer, name, &mut (0..NAMELESS))?;
            (outer, bits) = (inner, bits.checked_add(offset)?);
        }
        Some(bits / 8)
    }

    /// The signature of the function `name`.
    pub(crate) fn function(&self, name: &str) -> Option<Function<'_>> {
        let prototype = self.plain(self.find(FUNCTION, name)?.size_or_type)?;
        // The `...` of a variadic function has the type `void`, and so no shape.
        let parameters = (0..prototype.items).filter_map(|index| {
            let item = prototype.rest + 8 * index;
            let name = str::from_utf8(self.string(self.word(item)?)).ok()?;
            Some((name, self.shape(self.word(item + 4)?)?))
        });
        Some(Function {
            parameters: parameters.collect(),
            result: self.shape(prototype.size_or_type),
        })
    }

    /// Whether a program can be put on the raw tracepoint `name`.
    pub(crate) fn has_tracepoint(&self, name: &std::ffi::CStr) -> bool {
        self.find(TYPEDEF, &format!("btf_trace_{}", name.to_string_lossy())).is_some()
    }

    /// The id of the function `name`.
    pub(crate) fn function_id(&self, name: &str) -> Option<u32> {
        let start = self.find(FUNCTION, name)?.rest - TYPE_BYTES;
        Some(self.starts.binary_search(&start).ok()? as u32 + 1)
    }

    fn shape(&self, id: u32) -> Option<Shape> {
        let found = self.plain(id)?;
        let bytes = found.size_or_type;
        Some(match found.kind {
            INT => Shape::Integer { bytes, signed: self.word(found.rest)? & INT_SIGNED != 0 },
            ENUM | ENUM64 => Shape::Integer { bytes, signed: found.flag },
            POINTER => match self.plain(found.size_or_type) {
                Some(target) if self.string(target.name) == b"char" => Shape::String,
                _ => Shape::Pointer,
            },
            _ => Shape::Other { bytes },
        })
    }

    /// The offset in bits and the type of a member, which may lie in a nameless inner structure.
    fn member(&self, outer: Type, name: &str, left: &mut Range<usize>) -> Option<(u32, Type)> {
        if !matches!(outer.kind, STRUCT | UNION) {
            return None;
        }
        (0..outer.items).find_map(|index| {
            let item = outer.rest + 12 * index;
            let inner = self.plain(self.word(item + 4)?)?;
            // With the flag, the top byte is a bit field's width.
            let bits = self.word(item + 8)? & if outer.flag { 0xff_ffff } else { u32::MAX };
            match self.string(self.word(item)?) {
                b"" => {
                    left.next()?;
                    let (offset, found) = self.member(inner, name, left)?;
                    Some((bits.checked_add(offset)?, found))
                }
                other => (other == name.as_bytes()).then_some((bits, inner)),
            }
        })
    }

    fn find(&self, kind: u32, name: &str) -> Option<Type> {
        let mut types = self.starts.iter().filter_map(|&start| self.type_at(start));
        types.find(|found| found.kind == kind && self.string(found.name) == name.as_bytes())
    }

    /// The type `id` without its typedefs and qualifiers; `None` for `void`.
    fn plain(&self, mut id: u32) -> Option<Type> {
        for _ in 0..DEPTH {
            let found = self.type_at(*self.starts.get(id.checked_sub(1)? as usize)?)?;
            if !matches!(found.kind, TYPEDEF | VOLATILE | CONST | RESTRICT | TYPE_TAG) {
                return Some(found);
            }
            id = found.size_or_type;
        }
        None
    }

    fn type_at(&self, start: usize) -> Option<Type> {
        let info = self.word(start + 4)?;
        Some(Type {
            name: self.word(start)?,
            kind: info >> 24 & 0x7f,
            items: (info & 0xff_ffff) as usize,
            flag: info >> 31 == 1,
            size_or_type: self.word(start + 8)?,
            rest: start + TYPE_BYTES,
        })
    }

    fn word(&self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    fn string(&self, offset: u32) -> &[u8] {
        let rest = self.bytes.get(self.strings + offset as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn assemble(types: &[u32], strings: &str) -> Vec<u8> {
        let type_bytes = size_of_val(types) as u32;
        let header = [MAGIC_AND_VERSION, 24, 0, type_bytes, type_bytes, strings.len() as u32];
        header
            .iter()
            .chain(types)
            .flat_map(|word| word.to_le_bytes())
            .chain(strings.bytes())
            .collect()
    }

    #[test]
    #[ignore = "needs a kernel with BTF"]
    fn offsets_agree_with_the_kernel_abi() {
        let btf = Btf::kernel().unwrap();
        // `wakeup_events` lies in a nameless union.
        assert_eq!(btf.offset("perf_event_attr", "wakeup_events"), Some(48));
        assert_eq!(btf.offset("itimerspec64", "it_value.tv_nsec"), Some(24));
        assert_eq!(btf.offset("perf_event_attr", "wakeup"), None);
    }

    #[test]
    #[ignore = "needs a kernel with BTF"]
    fn a_kernel_function_has_named_parameters() {
        let btf = Btf::kernel().unwrap();
        let function = btf.function("ksys_write").unwrap();
        let integer = |bytes, signed| Shape::Integer { bytes, signed };
        let expected =
            [("fd", integer(4, false)), ("buf", Shape::String), ("count", integer(8, false))];
        assert_eq!(function.parameters, expected);
        assert_eq!(function.result, Some(integer(8, true)));
        assert_eq!(btf.function("schedule").unwrap().result, None);
    }

    #[test]
    fn a_structure_that_contains_itself_many_times_is_searched_quickly() {
        let words = [&[1, STRUCT << 24 | 4, 8][..], &[0, 1, 0].repeat(4)].concat();
        assert_eq!(Btf::parse(assemble(&words, "\0a\0")).unwrap().offset("a", "missing"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn types_that_refer_to_each_other_at_random_are_survived(
            types in prop::collection::vec((0..4u32, 0..20u32, 0..6u32, any::<u32>()), 0..6),
        ) {
            let encode = |&(name, kind, target, offset): &(u32, u32, u32, u32)| match kind {
                STRUCT | UNION => vec![name, kind << 24 | 1, 8, name / 2, target, offset],
                _ => vec![name, kind << 24, target],
            };
            let words: Vec<u32> = types.iter().flat_map(encode).collect();
            if let Some(btf) = Btf::parse(assemble(&words, "\0a\0")) {
                btf.function("a");
                prop_assert_eq!(btf.offset("a", "a.missing"), None);
            }
        }
    }
}
