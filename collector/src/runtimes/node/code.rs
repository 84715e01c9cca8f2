//! Finds and reads V8's compiled code, starting from the address of an instruction.

use perfpipe_formats::raw::{CodeKind, VmCode, VmLocation, VmSite};

use super::functions::{Functions, Identity};
use super::heap::small;
use super::positions::{Position, bytecode_starts, positions};
use crate::runtimes::vm::{Hints, MOST_INLINED, Memory};

/// Instructions start at a multiple of this.
const ALIGNMENT: u64 = 32;
/// Longer code is not found from its later addresses.
const LONGEST: u64 = 1 << 20;
const REGULAR_EXPRESSION: u64 = 3;

/// Code that has been described.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Code {
    start: u64,
    length: u64,
    tier: Tier,
}

impl Code {
    /// The bytecodes and the function, if this is baseline code.
    pub(super) fn baseline_of(&self) -> Option<(u64, Identity)> {
        if let Tier::Baseline(bytecodes, owner) = self.tier {
            Some((bytecodes, owner))
        } else {
            None
        }
    }
}

/// It also tells the code from any other that gets its address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tier {
    /// With the address of its bytecodes.
    Baseline(u64, Identity),
    /// With the number of its compilation. Freed code keeps that, but leads to whatever function has
    /// taken the place of its own.
    Optimised(u64, Identity),
    RegularExpression,
}

/// Whether an offset in optimised code is among the exits at its end.
enum Exit {
    /// No: they start at this offset.
    None(u32),
    /// It stands for the call at this offset.
    Of(u32),
}

/// The fields of a `Code` object. The garbage collector may change the pointers at any time.
struct Header {
    kind: u64,
    length: u64,
    data: u64,
    table: u64,
}

impl<M: Memory> Functions<M> {
    /// The start of the nearest instructions at or below `address`. Nothing points from an
    /// instruction to its object, so this looks for the map with which such an object begins.
    /// The error is how many bytes it has searched.
    pub(super) fn find_code(&mut self, address: u64) -> Result<u64, u64> {
        let (header, wanted) = (self.layout.code_header, Some(self.layout.types.instructions));
        let mut map = (address & !(ALIGNMENT - 1)).checked_sub(header).ok_or(0u64)?;
        while address - map < LONGEST {
            let page = map & !4095;
            let Some(bytes) = self.heap.memory.block(page, map - page + 8, 4096) else { break };
            while let Some(word) = map.checked_sub(page).and_then(|at| bytes.field(at, 8)) {
                if self.heap.type_by(word) == wanted && self.header(map + header).is_some() {
                    return Ok(map + header);
                }
                map = map.checked_sub(ALIGNMENT).ok_or(0u64)?;
            }
        }
        Err(address - map)
    }

    fn header(&mut self, start: u64) -> Option<Header> {
        const STREAM_CODE: u64 = 8;
        const CODE_START: u64 = 40;
        let (heap, layout) = (&mut self.heap, &*self.layout);
        let (version, mut code) = (layout.version, start - layout.code_header + 1);
        if version.has_streams {
            code = heap.field(code, STREAM_CODE)?;
        }
        let fields = heap.fields(code, 64)?;
        let is_sound = heap.type_by(fields.field(0, 8)?)? == layout.types.code
            && (!version.has_streams || fields.field(CODE_START, 8)? == start);
        is_sound.then_some(Header {
            kind: fields.field(version.code_flags, 1)? & 15,
            length: fields.field(version.code_length, 4)?,
            data: fields.field(version.code_data, 8)?,
            table: fields.field(version.code_data + 8, 8)?,
        })
    }

    fn tier(&mut self, header: &Header, hints: Hints) -> Option<Tier> {
        if header.kind == self.layout.baseline_kind {
            let bytecodes = self.bytecodes_in(header.data)?;
            self.owner(bytecodes, hints).map(|owner| Tier::Baseline(bytecodes, owner))
        } else if header.kind > self.layout.baseline_kind {
            let shared = self.optimised_function(header)?;
            Some(Tier::Optimised(self.compilation(header)?, self.identity(shared)?))
        } else {
            (header.kind == REGULAR_EXPRESSION).then_some(Tier::RegularExpression)
        }
    }

    fn compilation(&mut self, header: &Header) -> Option<u64> {
        let is_optimised = header.kind > self.layout.baseline_kind;
        self.heap.element(header.data, self.layout.version.number_index).filter(|_| is_optimised)
    }

    /// The function that optimised code was compiled from. Newer versions wrap it in another object.
    fn optimised_function(&mut self, header: &Header) -> Option<u64> {
        let held = self.heap.element(header.data, self.layout.version.number_index + 1)?;
        self.heap.typed(held, self.layout.types.shared).or_else(|| self.heap.field(held, 8))
    }

    pub(super) fn read_code(
        &mut self,
        start: u64,
        address: u64,
        hints: Hints,
    ) -> Option<(VmCode, Code)> {
        let header = self.header(start).filter(|header| address - start < header.length)?;
        let tier = self.tier(&header, hints)?;
        let (kind, function) = match tier {
            Tier::Baseline(_, owner) => {
                (CodeKind::Compiled, self.read(owner.address)?.locate(None))
            }
            Tier::Optimised(_, owner) => {
                self.is_borne_out(owner.address, hints).then_some(())?;
                (CodeKind::Compiled, self.read(owner.address)?.locate(None))
            }
            // Its pattern may have been made from the program's data, so it is no part of the name.
            Tier::RegularExpression => {
                (CodeKind::Stub, VmLocation { name: "RegExp".to_owned(), ..VmLocation::default() })
            }
        };
        let (length, kind, function) = (header.length, kind.into(), Some(function));
        let record = VmCode { start, length: length as u32, kind, function, ..VmCode::default() };
        Some((record, Code { start, length, tier }))
    }

    pub(super) fn has_code(&mut self, code: &Code) -> bool {
        let header = self.header(code.start).filter(|header| header.length == code.length);
        header.is_some_and(|header| match code.tier {
            Tier::Baseline(bytecodes, owner) => {
                self.bytecodes_in(header.data) == Some(bytecodes) && self.owns(owner, bytecodes)
            }
            Tier::Optimised(number, _) => self.compilation(&header) == Some(number),
            Tier::RegularExpression => header.kind == REGULAR_EXPRESSION,
        })
    }

    pub(super) fn owns(&mut self, owner: Identity, bytecodes: u64) -> bool {
        self.bytecodes_of(owner.address) == Some(bytecodes)
            && self.identity(owner.address) == Some(owner)
    }

    pub(super) fn site(&mut self, code: &Code, address: u64) -> Option<VmSite> {
        let header = self.header(code.start)?;
        let (offset, table) = ((address - code.start) as u32, self.heap.contents(header.table, 1)?);
        let (range, locations) = match code.tier {
            Tier::Baseline(bytecodes, owner) => {
                let (first, length) =
                    (bytecodes - 1 + self.layout.bytecodes_header, self.heap.length(bytecodes)?);
                let bytes = self.heap.memory.block(first, length, LONGEST)?;
                let starts = bytecode_starts(&table.0, &bytes.0, &self.layout.bytecode_sizes);
                let (range, bytecode) = covering(starts, offset, code.length);
                let characters = self.characters(bytecodes).into_iter();
                let character = bytecode.and_then(|it| covering(characters, it, length).1?);
                (range, vec![self.read(owner.address)?.locate(character)])
            }
            Tier::Optimised(_, owner) => {
                let (range, position) = match self.before_deoptimising(&header, offset)? {
                    Exit::None(first) => {
                        let ((start, end), position) =
                            covering(positions(&table.0), offset, code.length);
                        ((start, end.min(first)), position)
                    }
                    Exit::Of(call) => {
                        ((offset, offset + 1), covering(positions(&table.0), call, code.length).1)
                    }
                };
                let locations = self.inlined_at(&header, position.unwrap_or_default())?;
                let shared = self.optimised_function(&header)?;
                self.identity(shared).filter(|it| it.is_same_function(owner))?;
                (range, locations)
            }
            Tier::RegularExpression => return None,
        };
        let (start, length) = (code.start + u64::from(range.0), range.1.checked_sub(range.0)?);
        Some(VmSite { pid: 0, start, length, locations })
    }

    /// Optimised code ends with an exit for each place at which it can be deoptimised. V8 diverts a
    /// frame that is waiting for a call to return to the start of that call's exit.
    fn before_deoptimising(&self, header: &Header, offset: u32) -> Option<Exit> {
        const EXIT_BYTES: u32 = 4;
        let number = |index| {
            let index = self.layout.version.number_index + index;
            u32::try_from(small(self.heap.element(header.data, index)?)?).ok()
        };
        // Code without exits has no start for them.
        let Some(first) = number(3).and_then(|start| start.checked_sub(1)) else {
            return Some(Exit::None(u32::MAX));
        };
        let Some(into) = offset.checked_sub(first) else { return Some(Exit::None(first)) };
        // Each exit has three entries, of which the last is the offset that its call returns to.
        let returns_to = number(8 + 3 * u64::from(into / EXIT_BYTES))?;
        (returns_to <= first + 1).then_some(Exit::Of(returns_to.checked_sub(1)?))
    }

    /// The functions at `position` of optimised code, outermost first.
    fn inlined_at(&mut self, header: &Header, mut position: Position) -> Option<Vec<VmLocation>> {
        const WEAK: u64 = 2;
        let (version, outermost) = (self.layout.version, self.optimised_function(header)?);
        let mut locations = Vec::new();
        while let Some(call) = position.call() {
            (locations.len() < MOST_INLINED).then_some(())?;
            // After an array's header, each call has its position and the index of its function.
            let calls = self.heap.element(header.data, version.number_index + 2)?;
            self.heap.length(calls).filter(|&length| 16 * call < length)?;
            let shared = match self.heap.number(calls, 24 + 16 * call, 4)? as i32 {
                ..0 => outermost,
                index => {
                    let literals = self.heap.element(header.data, version.literals_index)?;
                    self.heap.element(literals, index as u64)? & !WEAK
                }
            };
            locations.push(self.read(shared)?.locate(position.character()));
            position = Position(self.heap.field(calls, 16 + 16 * call)?);
        }
        locations.push(self.read(outermost)?.locate(position.character()));
        locations.reverse();
        Some(locations)
    }
}

/// The last of the ascending `rows` that starts at or below `offset`, with the offsets that it covers.
fn covering<T>(
    rows: impl Iterator<Item = (u32, T)>,
    offset: u32,
    length: u64,
) -> ((u32, u32), Option<T>) {
    let (mut start, mut last) = (0, None);
    for (from, value) in rows {
        if from > offset {
            return ((start, from), last);
        }
        (start, last) = (from, Some(value));
    }
    ((start, length as u32), last)
}
