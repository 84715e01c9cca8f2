//! Reads the tables in which HotSpot lists its own fields and types, for debuggers.

use rustc_hash::FxHashMap;

use crate::runtimes::vm::Memory;

/// HotSpot has about a thousand fields, and half as many types.
const MOST_ENTRIES: u64 = 8192;

/// The exported variables that lead to the tables, and say how their entries are laid out.
pub(super) const SYMBOLS: [&str; 11] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

/// By `Type::_field`, the offset of a field or the address of a static one; by `Type`, its size.
pub(super) struct Tables(pub(super) FxHashMap<String, u64>);

impl Tables {
    /// `symbols` are the addresses of [`SYMBOLS`].
    pub(super) fn read(memory: &impl Memory, symbols: &[u64; SYMBOLS.len()]) -> Option<Self> {
        let values: Option<Vec<_>> = symbols.iter().map(|&at| memory.word(at, 0)).collect();
        let [fields, stride, owner, name, is_static, offset, address, types, step, kind, size] =
            values?.try_into().ok()?;
        let mut texts = FxHashMap::default();
        let mut text = |at| texts.entry(at).or_insert_with(|| memory.c_string(at)).clone();
        let entries = |start: u64, stride: u64| {
            (0..MOST_ENTRIES).map_while(move |index| {
                memory.block(start.checked_add(index.checked_mul(stride)?)?, stride, 256)
            })
        };
        let mut tables = FxHashMap::default();
        for entry in entries(fields, stride) {
            let Some(owner) = text(entry.field(owner, 8)?) else { break };
            let value = if entry.field(is_static, 4)? == 0 { offset } else { address };
            let name = text(entry.field(name, 8)?).unwrap_or_default();
            tables.insert(format!("{owner}::{name}"), entry.field(value, 8)?);
        }
        for entry in entries(types, step) {
            let Some(name) = text(entry.field(kind, 8)?) else { break };
            tables.insert(name, entry.field(size, 8)?);
        }
        Some(Self(tables))
    }

    /// The value of the first of `names`, which are separated by spaces, that this version has.
    pub(super) fn get(&self, names: &str) -> Option<u64> {
        names.split(' ').find_map(|name| self.0.get(name).copied())
    }
}
