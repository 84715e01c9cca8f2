//! What the nodes of a call tree stand for, each distinct label once.

use perfpipe_formats::named::{ModuleId, ModuleKind, Tables};
use perfpipe_formats::text::hex;
use rustc_hash::FxHashMap;

use super::shape::Detail;
use crate::frames::{DisplayFrame, FrameKind, Marker};
use crate::memo::Memo;
use crate::numbering::{Numbering, Strings, slot};

/// The number of a [`Label`] in a tree. That of the root is 0.
pub type LabelId = u32;

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label<'a> {
    /// The empty stack.
    Root,
    /// A part of the profile that a reader keeps apart and numbers itself, such as one event's.
    Partition(u32),
    /// Something known by its name alone: a frame of folded text, a thread, or a function under
    /// [`Detail::NAME`].
    Name(&'a str),
    /// A marker.
    Marker(Marker),
    /// A function. What the tree's [`Detail`] leaves out is empty or 0.
    Code(DisplayFrame<'a>),
}

impl<'a> Label<'a> {
    /// The function's or the marker's name; empty for the root and for a partition.
    pub fn name(self) -> &'a str {
        match self {
            Self::Root | Self::Partition(_) => "",
            Self::Name(name) => name,
            Self::Marker(marker) => marker.name(),
            Self::Code(frame) => frame.function,
        }
    }

    /// The label as a frame. A bare name is taken for a function of a program.
    pub fn frame(self) -> DisplayFrame<'a> {
        match self {
            Self::Root | Self::Partition(_) | Self::Name(_) => {
                DisplayFrame::bare(self.name(), FrameKind::Code(ModuleKind::User))
            }
            Self::Marker(marker) => marker.into(),
            Self::Code(frame) => frame,
        }
    }
}

/// A file of code, or something that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    /// The module's name.
    pub name: String,
    /// The path on the profiled machine, or empty.
    pub path: String,
    /// The build id in hexadecimal, or empty.
    pub build_id: String,
    /// The kind of code.
    pub kind: ModuleKind,
}

/// A [`Label`] as it is kept: with numbers for its texts and its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stored {
    Root,
    Partition(u32),
    Name(u32),
    Marker(Marker),
    Code(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Code {
    function: u32,
    module: u32,
    file: u32,
    line: u32,
    kind: ModuleKind,
    unnamed: bool,
    inline_depth: u32,
    address: u64,
    binary: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Labels {
    stored: Vec<Stored>,
    texts: Strings,
    codes: Numbering<Code>,
    binaries: Numbering<Binary>,
    /// The labels of names by their texts, and of code by its numbers; 0 until they have one.
    by_text: Vec<LabelId>,
    by_code: Vec<LabelId>,
    others: FxHashMap<Stored, LabelId>,
    binaries_by_module: Memo<Vec<Option<u32>>>,
    name_bytes: usize,
}

impl Default for Labels {
    fn default() -> Self {
        let (texts, codes, binaries, by_text, by_code, others) = Default::default();
        let (stored, binaries_by_module) = (vec![Stored::Root], Memo::default());
        Self {
            stored,
            texts,
            codes,
            binaries,
            by_text,
            by_code,
            others,
            binaries_by_module,
            name_bytes: 0,
        }
    }
}

impl Labels {
    pub(super) fn count(&self) -> usize {
        self.stored.len()
    }

    pub(super) fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    pub(super) fn binaries(&self) -> &[Binary] {
        self.binaries.values()
    }

    #[inline]
    pub(super) fn get(&self, id: LabelId) -> Label<'_> {
        match self.stored[id as usize] {
            Stored::Root => Label::Root,
            Stored::Partition(number) => Label::Partition(number),
            Stored::Name(text) => Label::Name(self.texts.get(text)),
            Stored::Marker(marker) => Label::Marker(marker),
            Stored::Code(code) => {
                let code = &self.codes[code];
                Label::Code(DisplayFrame {
                    function: self.texts.get(code.function),
                    module: self.texts.get(code.module),
                    file: self.texts.get(code.file),
                    line: code.line,
                    kind: FrameKind::Code(code.kind),
                    inline_depth: code.inline_depth,
                    address: code.address,
                    function_offset: 0,
                    unnamed: code.unnamed,
                })
            }
        }
    }

    pub(super) fn binary_of(&self, id: LabelId) -> Option<u32> {
        match self.stored[id as usize] {
            Stored::Code(code) => self.codes[code].binary,
            Stored::Root | Stored::Partition(_) | Stored::Name(_) | Stored::Marker(_) => None,
        }
    }

    pub(super) fn partition(&mut self, number: u32) -> LabelId {
        self.number(Stored::Partition(number))
    }

    pub(super) fn marker(&mut self, marker: Marker) -> LabelId {
        self.number(Stored::Marker(marker))
    }

    /// The label of `name`, which is a marker if it has a marker's name.
    pub(super) fn named(&mut self, name: &str) -> LabelId {
        let stored = Marker::named(name).map(Stored::Marker);
        let stored = stored.unwrap_or_else(|| Stored::Name(self.texts.number(name)));
        self.number(stored)
    }

    /// The label of `frame`, whose module in `tables` is `module`.
    pub(super) fn of_frame(
        &mut self,
        frame: DisplayFrame<'_>,
        module: ModuleId,
        detail: Detail,
        tables: &Tables,
    ) -> LabelId {
        let kind = match frame.kind {
            FrameKind::Marker(marker) => return self.marker(marker),
            FrameKind::Code(_) if detail == Detail::NAME => return self.named(frame.function),
            FrameKind::Code(kind) => kind,
        };
        let binary = (detail.address && module != 0).then(|| self.binary(module, tables));
        let mut text = |is_kept, text| if is_kept { self.texts.number(text) } else { 0 };
        let deepest = if detail.address { u32::MAX } else { detail.inlining.into() };
        let code = Code {
            function: text(detail.function, frame.function),
            module: text(detail.module, frame.module),
            file: text(detail.file, frame.file),
            line: if detail.line { frame.line } else { 0 },
            kind: if detail.kind { kind } else { ModuleKind::User },
            unnamed: detail.kind && frame.unnamed,
            inline_depth: frame.inline_depth.min(deepest),
            address: if detail.address { frame.address } else { 0 },
            binary,
        };
        let code = self.codes.number(code);
        self.number(Stored::Code(code))
    }

    /// The label here that equals the label `id` of `other`.
    pub(super) fn copy(&mut self, other: &Self, id: LabelId) -> LabelId {
        let mut text = |text| self.texts.number(other.texts.get(text));
        let stored = match other.stored[id as usize] {
            Stored::Name(name) => Stored::Name(text(name)),
            Stored::Code(code) => {
                let code = other.codes[code];
                let [function, module, file] = [code.function, code.module, code.file].map(text);
                let binary = code.binary.map(|id| self.binaries.number_of(&other.binaries[id]));
                Stored::Code(self.codes.number(Code { function, module, file, binary, ..code }))
            }
            stored @ (Stored::Root | Stored::Partition(_) | Stored::Marker(_)) => stored,
        };
        self.number(stored)
    }

    fn binary(&mut self, id: ModuleId, tables: &Tables) -> u32 {
        *self.binaries_by_module.entry(id, tables).get_or_insert_with(|| {
            let module = tables.module(id);
            self.binaries.number(Binary {
                name: tables.string(module.name).to_owned(),
                path: String::from_utf8_lossy(&module.path).into_owned(),
                build_id: hex(&module.build_id),
                kind: module.kind(),
            })
        })
    }

    fn number(&mut self, stored: Stored) -> LabelId {
        let known = match stored {
            Stored::Root => return 0,
            Stored::Name(text) => slot(&mut self.by_text, text),
            Stored::Code(code) => slot(&mut self.by_code, code),
            Stored::Partition(_) | Stored::Marker(_) => self.others.entry(stored).or_default(),
        };
        if *known != 0 {
            return *known;
        }
        let id = self.stored.len() as LabelId;
        *known = id;
        self.stored.push(stored);
        let DisplayFrame { function, module, .. } = self.get(id).frame();
        self.name_bytes += function.len() + module.len();
        id
    }
}
