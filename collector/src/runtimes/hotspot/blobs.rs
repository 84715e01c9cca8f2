//! Finds and reads the blobs of HotSpot's code cache: compiled methods, stubs and the interpreter.

use bytes::Bytes;
use perfpipe_formats::raw::{CodeKind, VmCode, VmLocation};

use super::layout::{Layout, Pointer};
use crate::runtimes::vm::{Block, Memory};

/// HotSpot's largest blobs have about a megabyte.
const LARGEST: u64 = 4 << 20;
/// In a heap's map of segments.
const FREE_SEGMENT: u64 = 0xff;
/// Each hop goes back up to 254 segments.
const MOST_HOPS: usize = 1024;
/// The state of a compiled method that is still being filled in.
const NOT_INSTALLED: u64 = 0xff;

/// A blob that has been described.
pub(super) struct Blob {
    address: u64,
    pub(super) start: u64,
    /// It holds many stubs, each with a name of its own.
    pub(super) has_routines: bool,
    pub(super) body: Body,
}

pub(super) enum Body {
    Method(Compiled),
    /// The address of its name, and its instructions.
    Stub(u64, Bytes),
}

/// An `nmethod`.
pub(super) struct Compiled {
    id: u64,
    pub(super) method: u64,
    pub(super) length: u32,
    pub(super) prologue_bytes: u32,
    /// Each offset that has debug info, with the offset of its innermost scope, in ascending order.
    pub(super) positions: Vec<[u32; 2]>,
    pub(super) scopes: u64,
    pub(super) metadata: u64,
}

/// The fields of a blob.
struct Header {
    address: u64,
    fields: Block,
}

impl Header {
    fn follow(&self, pointer: Pointer) -> Option<u64> {
        let field = |offset, size| self.fields.field(offset, size);
        let (base, distance) = match pointer {
            Pointer::Absolute(at) => (field(at, 8)?, 0),
            Pointer::Relative(at) => (self.address, field(at, 4)?),
            Pointer::Beyond(base, at) => (field(base, 8)?, field(at, 4)?),
            Pointer::InData(data, at) => (self.address, field(data, 4)? + field(at, 2)?),
        };
        base.checked_add(distance)
    }
}

impl Blob {
    /// The blob that holds `address`. The record of a compiled method still lacks its function.
    pub(super) fn at(
        memory: &impl Memory,
        layout: &Layout,
        address: u64,
    ) -> Option<(VmCode, Self)> {
        let at = &layout.blob;
        let address = find(memory, layout, address)?;
        let header = Header { address, fields: memory.block(address, at.bytes, 1024)? };
        let name_address = header.fields.field(at.name, 8)?;
        let name = memory.c_string(name_address)?;
        let (start, end) = (header.follow(at.code[0])?, header.follow(at.code[1])?);
        let length = end.checked_sub(start).filter(|&length| length <= LARGEST)?;
        let frame_words = header.fields.field(at.frame_words, 4).filter(|&it| it < 1 << 20);
        let kind = kind_of(&name);
        let mut code = VmCode {
            start,
            length: length as u32,
            kind: kind.into(),
            frame_bytes: 8 * frame_words.unwrap_or(0) as u32,
            ..VmCode::default()
        };
        let compiled = match kind {
            CodeKind::Compiled => Some(Compiled::read(memory, layout, address, &mut code)?),
            _ => None,
        };
        if kind != CodeKind::Frameless {
            code.bytes = memory.block(start, length, LARGEST)?.0.into();
        }
        let has_routines = name.starts_with("StubRoutines");
        if compiled.is_none() {
            code.function = Some(VmLocation { name, ..VmLocation::default() });
        }
        let body = compiled.map_or(Body::Stub(name_address, code.bytes.clone()), Body::Method);
        Some((code, Self { address, start, has_routines, body }))
    }

    /// Whether the blob is still in its place. A stub may have been read before it was written, so
    /// its instructions at `address` are compared too.
    pub(super) fn is_there(&self, memory: &impl Memory, layout: &Layout, address: u64) -> bool {
        let at = &layout.blob;
        let used = self.address - at.block_bytes;
        let (size, offset, length, expected) = match &self.body {
            Body::Method(compiled) => (at.nmethod_bytes, at.compile_id, 4, compiled.id),
            Body::Stub(name, _) => (at.bytes, at.name, 8, *name),
        };
        let block = memory.block(used, size.saturating_add(at.block_bytes), 2048);
        let is_same = block.is_some_and(|block| {
            block.field(at.block_used, 1) == Some(1)
                && block.number(at.block_bytes, offset, length) == Some(expected)
        });
        let known = match &self.body {
            Body::Stub(_, bytes) => bytes.get(address.wrapping_sub(self.start) as usize..),
            Body::Method(_) => None,
        };
        is_same
            && (known.and_then(<[u8]>::first_chunk))
                .is_none_or(|&word| memory.word(address, 0) == Some(u64::from_le_bytes(word)))
    }
}

impl Compiled {
    fn read(
        memory: &impl Memory,
        layout: &Layout,
        address: u64,
        code: &mut VmCode,
    ) -> Option<Self> {
        let at = &layout.blob;
        let header = Header { address, fields: memory.block(address, at.nmethod_bytes, 1024)? };
        let field = |offset, size| header.fields.field(offset, size);
        field(at.state, 1).filter(|&state| state != NOT_INSTALLED)?;
        let (first, end) = (header.follow(at.positions[0])?, header.follow(at.positions[1])?);
        let table = memory.block(first, end.checked_sub(first)?, LARGEST)?;
        let position = |entry: u64| {
            let [pc, scope] =
                [at.position_pc, at.position_scope].map(|it| table.number(entry, it, 4));
            Some([pc? as u32, scope? as u32]).filter(|&[pc, _]| pc <= code.length)
        };
        let entries = (0..table.0.len() as u64).step_by(at.position_bytes as usize);
        let positions: Vec<_> = entries.filter_map(position).collect();
        positions.is_sorted_by_key(|[pc, _]| pc).then_some(())?;
        let range = code.start..code.start + u64::from(code.length);
        let inside = |pointer| header.follow(pointer).filter(|it| range.contains(it));
        code.positions = positions.iter().map(|[pc, _]| *pc).collect();
        code.deopt_handlers = at.deopt_handlers.into_iter().filter_map(inside).collect();
        code.original_pc_offset = field(at.original_pc, 4)? as u32;
        code.stubs_offset = inside(at.stubs).map_or(code.length, |it| (it - code.start) as u32);
        Some(Self {
            id: field(at.compile_id, 4)?,
            method: field(at.method, 8)?,
            length: code.length,
            prologue_bytes: u32::try_from(field(at.prologue_bytes, 2)? as i16).unwrap_or(0),
            positions,
            scopes: header.follow(at.scopes)?,
            metadata: header.follow(at.metadata)?,
        })
    }
}

/// The address of the blob whose block holds `address`.
fn find(memory: &impl Memory, layout: &Layout, address: u64) -> Option<u64> {
    let heap = layout.heaps.iter().find(|heap| heap.range.contains(&address))?;
    let mut segment = (address - heap.range.start) >> heap.segment_bits;
    for _ in 0..MOST_HOPS {
        match memory.number(heap.segment_map, segment, 1)? {
            0 => {
                let block = heap.range.start + (segment << heap.segment_bits);
                memory.number(block, layout.blob.block_used, 1).filter(|&used| used == 1)?;
                return block.checked_add(layout.blob.block_bytes);
            }
            FREE_SEGMENT => return None,
            back => segment = segment.checked_sub(back)?,
        }
    }
    None
}

fn kind_of(name: &str) -> CodeKind {
    match name {
        "nmethod" | "native nmethod" => CodeKind::Compiled,
        "Interpreter" => CodeKind::Interpreter,
        // These blobs also get new routines all the time.
        "vtable chunks" | "InlineCacheBuffer" | "native signature handlers" => CodeKind::Frameless,
        "I2C/C2I adapters" | "MethodHandles adapters" => CodeKind::Adapter,
        "DeoptimizationBlob" | "UncommonTrapBlob" | "ExceptionBlob" => CodeKind::Rewriting,
        _ if name.starts_with("StubRoutines (continuation") => CodeKind::Continuation,
        _ => CodeKind::Stub,
    }
}
