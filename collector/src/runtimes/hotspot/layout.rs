//! Where one running HotSpot keeps what the collector reads. Only the few facts that its tables do
//! not state depend on the version.

use std::ops::{Range, RangeInclusive};

use super::tables::Tables;
use crate::runtimes::vm::Memory;

pub(super) const VERSIONS: RangeInclusive<u64> = 11..=25;
pub(super) const VERSION: &str = "Abstract_VM_Version::_vm_major_version";
/// This variable is set early in the machine's start, before any Java code runs.
pub(super) const INTERPRETER: &str = "AbstractInterpreter::_code";

pub(super) struct Layout {
    pub(super) version: u64,
    pub(super) code_cache: Range<u64>,
    pub(super) interpreter: Range<u64>,
    pub(super) call_stub_return: u64,
    /// The variables that have the start and the end of the performance counters.
    pub(super) counters: [u64; 2],
    pub(super) heaps: Vec<Heap>,
    pub(super) blob: Blob,
    pub(super) method: Method,
}

/// One part of the code cache.
pub(super) struct Heap {
    pub(super) range: Range<u64>,
    /// A byte for each segment, which says how far back its block starts.
    pub(super) segment_map: u64,
    pub(super) segment_bits: u32,
}

/// An address that a blob states, in the field at this offset.
#[derive(Clone, Copy)]
pub(super) enum Pointer {
    Absolute(u64),
    /// As a distance from the blob's start.
    Relative(u64),
    /// As a distance, in the second field, from the address in the first.
    Beyond(u64, u64),
    /// As a distance of 16 bits, in the second field, beyond a distance from the blob's start.
    InData(u64, u64),
}

/// The offsets of fields in a `CodeBlob`, and in the `nmethod` that extends it.
pub(super) struct Blob {
    /// The size of the `HeapBlock` that precedes it, and the offset of that block's flag.
    pub(super) block_bytes: u64,
    pub(super) block_used: u64,
    pub(super) bytes: u64,
    pub(super) nmethod_bytes: u64,
    pub(super) name: u64,
    pub(super) code: [Pointer; 2],
    pub(super) frame_words: u64,
    /// A field of 16 bits or more.
    pub(super) prologue_bytes: u64,
    pub(super) method: u64,
    pub(super) compile_id: u64,
    pub(super) state: u64,
    pub(super) stubs: Pointer,
    pub(super) deopt_handlers: [Pointer; 2],
    pub(super) original_pc: u64,
    pub(super) positions: [Pointer; 2],
    pub(super) position_bytes: u64,
    pub(super) position_pc: u64,
    pub(super) position_scope: u64,
    pub(super) scopes: Pointer,
    pub(super) metadata: Pointer,
}

/// The offsets on the way from a `Method` to its names.
pub(super) struct Method {
    pub(super) const_method: u64,
    /// The bytecodes follow a `ConstMethod`, and the line table follows them.
    pub(super) const_method_bytes: u64,
    pub(super) total_words: u64,
    pub(super) flags: u64,
    pub(super) code_size: u64,
    pub(super) name_index: u64,
    pub(super) constants: u64,
    /// The constants follow a `ConstantPool`.
    pub(super) pool_bytes: u64,
    pub(super) pool_holder: u64,
    pub(super) file_index: FileIndex,
    pub(super) class_name: u64,
    pub(super) symbol_length: u64,
    pub(super) symbol_body: u64,
}

#[derive(Clone, Copy)]
pub(super) enum FileIndex {
    InPool(u64),
    InClass(u64),
}

impl Layout {
    pub(super) fn read(memory: &impl Memory, tables: &Tables) -> Option<Self> {
        let variable = |name| memory.word(tables.get(name)?, 0);
        let version = memory.number(tables.get(VERSION)?, 0, 4)?;
        let list = variable("CodeCache::_heaps")?;
        let length = tables.get("GrowableArrayBase::_len GenericGrowableArray::_len")?;
        let items = memory.word(list, tables.get("GrowableArray<int>::_data")?)?;
        let count = memory.number(list, length, 4)?.min(8);
        let heaps =
            (0..count).map(|index| Heap::read(memory, tables, memory.word(items, 8 * index)?));
        let queue = variable(INTERPRETER)?;
        let start = memory.word(queue, tables.get("StubQueue::_stub_buffer")?)?;
        let length = memory.number(queue, tables.get("StubQueue::_buffer_limit")?, 4)?;
        Some(Self {
            interpreter: start..start.checked_add(length)?,
            version: VERSIONS.contains(&version).then_some(version)?,
            code_cache: variable("CodeCache::_low_bound")?..variable("CodeCache::_high_bound")?,
            call_stub_return: variable("StubRoutines::_call_stub_return_address")?,
            counters: ["PerfMemory::_start", "PerfMemory::_top"]
                .map(|it| tables.get(it).unwrap_or(0)),
            heaps: heaps.collect::<Option<_>>()?,
            blob: Blob::of(tables)?,
            method: Method::of(tables)?,
        })
    }
}

impl Heap {
    fn read(memory: &impl Memory, tables: &Tables, heap: u64) -> Option<Self> {
        let bound =
            |space, end| memory.word(heap.checked_add(tables.get(space)?)?, tables.get(end)?);
        let (low, high) = ("VirtualSpace::_low_boundary", "VirtualSpace::_high_boundary");
        let bits = memory.number(heap, tables.get("CodeHeap::_log2_segment_size")?, 4)?;
        Some(Self {
            range: bound("CodeHeap::_memory", low)?..bound("CodeHeap::_memory", high)?,
            segment_map: bound("CodeHeap::_segmap", low)?,
            segment_bits: (bits < 16).then_some(bits as u32)?,
        })
    }
}

impl Blob {
    fn of(tables: &Tables) -> Option<Self> {
        let get = |names| tables.get(names);
        let either = |absolute, relative| {
            get(absolute).map(Pointer::Absolute).or_else(|| get(relative).map(Pointer::Relative))
        };
        let pcs = get("nmethod::_scopes_pcs_offset")?;
        // From 23 on, debug info lies outside the code cache, and from 25 on metadata does too.
        let (positions, scopes, metadata) = match get("nmethod::_immutable_data") {
            Some(data) => {
                let scopes = Pointer::Beyond(data, get("nmethod::_scopes_data_offset")?);
                let metadata = match get("CodeBlob::_mutable_data") {
                    Some(data) => Pointer::Beyond(data, get("CodeBlob::_relocation_size")?),
                    None => Pointer::InData(
                        get("CodeBlob::_data_offset")?,
                        get("nmethod::_metadata_offset")?,
                    ),
                };
                ([Pointer::Beyond(data, pcs), scopes], scopes, metadata)
            }
            None => (
                [pcs, get("nmethod::_dependencies_offset")?].map(Pointer::Relative),
                Pointer::Absolute(get("CompiledMethod::_scopes_data_begin")?),
                Pointer::Relative(get("nmethod::_metadata_offset")?),
            ),
        };
        Some(Self {
            block_bytes: get("HeapBlock")?,
            block_used: get("HeapBlock::Header::_used")?,
            bytes: get("CodeBlob")?,
            nmethod_bytes: get("nmethod")?,
            name: get("CodeBlob::_name")?,
            code: [
                either("CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
                either("CodeBlob::_code_end", "CodeBlob::_data_offset")?,
            ],
            frame_words: get("CodeBlob::_frame_size")?,
            prologue_bytes: get("CodeBlob::_frame_complete_offset")?,
            method: get("CompiledMethod::_method nmethod::_method")?,
            compile_id: get("nmethod::_compile_id")?,
            state: get("nmethod::_state")?,
            stubs: Pointer::Relative(get("nmethod::_stub_offset")?),
            deopt_handlers: [
                either("CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset")?,
                either(
                    "CompiledMethod::_deopt_mh_handler_begin",
                    "nmethod::_deopt_mh_handler_offset",
                )?,
            ],
            original_pc: get("nmethod::_orig_pc_offset")?,
            positions,
            position_bytes: get("PcDesc").filter(|size| (8..=64).contains(size))?,
            position_pc: get("PcDesc::_pc_offset")?,
            position_scope: get("PcDesc::_scope_decode_offset")?,
            scopes,
            metadata,
        })
    }
}

impl Method {
    fn of(tables: &Tables) -> Option<Self> {
        let get = |names| tables.get(names);
        let in_pool = get("ConstantPool::_source_file_name_index").map(FileIndex::InPool);
        let in_class = get("InstanceKlass::_source_file_name_index").map(FileIndex::InClass);
        Some(Self {
            const_method: get("Method::_constMethod")?,
            const_method_bytes: get("ConstMethod")?,
            total_words: get("ConstMethod::_constMethod_size")?,
            flags: get("ConstMethod::_flags ConstMethod::_flags._flags")?,
            code_size: get("ConstMethod::_code_size")?,
            name_index: get("ConstMethod::_name_index")?,
            constants: get("ConstMethod::_constants")?,
            pool_bytes: get("ConstantPool")?,
            pool_holder: get("ConstantPool::_pool_holder")?,
            file_index: in_pool.or(in_class)?,
            class_name: get("Klass::_name")?,
            symbol_length: get("Symbol::_length")?,
            symbol_body: get("Symbol::_body")?,
        })
    }
}
