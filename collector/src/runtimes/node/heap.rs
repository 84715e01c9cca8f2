//! Reads the objects of V8's heap. A pointer to one is tagged, and may be stale or no pointer at all.

use rustc_hash::FxHashMap;

use crate::runtimes::vm::{Block, Memory};

const INSTANCE_TYPE: u64 = 12;
const MOST_MAPS: usize = 1 << 14;
/// The offsets of an array's length and of its first element.
const LENGTH: u64 = 8;
const ELEMENTS: u64 = 16;
const LARGEST_TABLE: u64 = 4 << 20;

/// The instance types below this are strings, and are made of the flags that follow.
pub(super) const FIRST_NON_STRING: u64 = 128;
const REPRESENTATION: u64 = 7;
const SEQUENTIAL: u64 = 0;
const CONCATENATED: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const THIN: u64 = 5;
const ONE_BYTE: u64 = 8;
const UNCACHED: u64 = 16;
const MOST_PIECES: usize = 4096;

pub(super) struct Heap<M> {
    pub(super) memory: M,
    /// The maps of the objects that are read never move.
    types: FxHashMap<u64, Option<u64>>,
}

/// A strong pointer to an object.
pub(super) fn is_pointer(word: u64) -> bool {
    word & 7 == 1 && word >> 48 == 0 && word > 1 << 16
}

/// The value of a small integer.
pub(super) fn small(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl<M: Memory> Heap<M> {
    pub(super) fn new(memory: M) -> Self {
        Self { memory, types: FxHashMap::default() }
    }

    pub(super) fn number(&self, object: u64, offset: u64, size: usize) -> Option<u64> {
        self.memory.number(is_pointer(object).then(|| object - 1)?, offset, size)
    }

    pub(super) fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.number(object, offset, 8)
    }

    /// The first `length` bytes of an object.
    pub(super) fn fields(&self, object: u64, length: u64) -> Option<Block> {
        self.memory.block(is_pointer(object).then(|| object - 1)?, length, LARGEST_TABLE)
    }

    /// The instance type of the objects that start with `map`.
    pub(super) fn type_by(&mut self, map: u64) -> Option<u64> {
        if !is_pointer(map) {
            return None;
        } else if self.types.len() > MOST_MAPS {
            self.types.clear();
        }
        let memory = &self.memory;
        let read = || {
            // The map of a map is its own map.
            let meta = memory.word(map - 1, 0).filter(|&it| is_pointer(it))?;
            memory.word(meta - 1, 0).filter(|&it| it == meta)?;
            memory.number(map - 1, INSTANCE_TYPE, 2)
        };
        *self.types.entry(map).or_insert_with(read)
    }

    pub(super) fn type_of(&mut self, object: u64) -> Option<u64> {
        self.type_by(self.field(object, 0)?)
    }

    /// `object`, if it is of the `wanted` type.
    pub(super) fn typed(&mut self, object: u64, wanted: u64) -> Option<u64> {
        (self.type_of(object)? == wanted).then_some(object)
    }

    pub(super) fn length(&self, array: u64) -> Option<u64> {
        small(self.field(array, LENGTH)?)?.try_into().ok()
    }

    pub(super) fn element(&self, array: u64, index: u64) -> Option<u64> {
        self.field(array, (index < self.length(array)?).then(|| ELEMENTS + 8 * index)?)
    }

    /// The contents of an array whose elements have `size` bytes.
    pub(super) fn contents(&self, array: u64, size: u64) -> Option<Block> {
        let length = self.length(array)?;
        self.memory.block(array - 1 + ELEMENTS, size * length, LARGEST_TABLE)
    }

    /// Gives `take` the UTF-16 units of a string, unless it has more than `limit`.
    pub(super) fn string(
        &mut self,
        string: u64,
        limit: u64,
        take: &mut impl FnMut(u16),
    ) -> Option<()> {
        const AT_ONCE: u64 = 1 << 18;
        let length_of = |heap: &Self, string| heap.number(string, 12, 4);
        let mut pieces = vec![(string, 0..length_of(self, string).filter(|&it| it <= limit)?)];
        for _ in 0..MOST_PIECES {
            let Some((piece, range)) = pieces.pop() else { return Some(()) };
            let kind = self.type_of(piece).filter(|&kind| kind < FIRST_NON_STRING)?;
            let characters = match kind & REPRESENTATION {
                SEQUENTIAL => piece - 1 + 16,
                EXTERNAL if kind & UNCACHED == 0 => self.field(piece, 24)?,
                THIN => {
                    pieces.push((self.field(piece, 16)?, range));
                    continue;
                }
                SLICED => {
                    let skipped = u64::try_from(small(self.field(piece, 24)?)?).ok()?;
                    pieces
                        .push((self.field(piece, 16)?, range.start + skipped..range.end + skipped));
                    continue;
                }
                CONCATENATED => {
                    let (first, second) = (self.field(piece, 16)?, self.field(piece, 24)?);
                    let cut = length_of(self, first)?;
                    let (early, late) = (
                        range.start.min(cut)..range.end.min(cut),
                        range.start.max(cut)..range.end.max(cut),
                    );
                    pieces.extend([(second, late.start - cut..late.end - cut), (first, early)]);
                    continue;
                }
                _ => return None,
            };
            let size = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            for start in range.clone().step_by(AT_ONCE as usize) {
                let (address, length) =
                    (characters.checked_add(size * start)?, AT_ONCE.min(range.end - start));
                let Block(bytes) = self.memory.block(address, size * length, u64::MAX)?;
                match size {
                    1 => bytes.iter().for_each(|&byte| take(byte.into())),
                    _ => {
                        bytes.as_chunks().0.iter().for_each(|&unit| take(u16::from_le_bytes(unit)))
                    }
                }
            }
        }
        None
    }

    /// Whether `object` may be a string whose characters the collector moves.
    pub(super) fn may_be_moving_string(&mut self, object: u64) -> bool {
        self.type_of(object)
            .is_none_or(|kind| kind < FIRST_NON_STRING && kind & REPRESENTATION != EXTERNAL)
    }

    /// A string that is short enough for a name.
    pub(super) fn name(&mut self, string: u64) -> Option<String> {
        let mut units = Vec::new();
        self.string(string, 4096, &mut |unit| units.push(unit))?;
        Some(String::from_utf16_lossy(&units))
    }
}
