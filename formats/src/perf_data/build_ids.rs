//! perf's table of build ids, which it keeps apart from the mappings, by path.

use rustc_hash::FxHashMap;

use super::fields::{Fields, text, unpadded};
use crate::kernel::Head;
use crate::raw::{KernelImage, Mapping, Record};

const KERNEL: &[u8] = b"[kernel.kallsyms]";
const KERNEL_PID: u32 = u32::MAX;

const MODE_MASK: u16 = 7;
const MODE_KERNEL: u16 = 1;
const MODE_USER: u16 = 2;
const MISC_HAS_LENGTH: u16 = 1 << 15;

const ID_BYTES: usize = 20;
const MOST_ENTRIES: usize = 1 << 18;

/// `None` stands for a path that had several files, as it can with containers.
#[derive(Default)]
pub(super) struct BuildIds(FxHashMap<Vec<u8>, Option<Vec<u8>>>);

impl BuildIds {
    /// Adds the entries of a table, up to any damage. A pipe has them as single records.
    pub(super) fn add(&mut self, table: &[u8]) -> Option<()> {
        let mut entries = Fields(table);
        while self.0.len() < MOST_ENTRIES {
            let head = Head::of(entries.0)?;
            let mut entry = Fields(entries.bytes(head.size)?);
            let _head_and_pid = entry.bytes(Head::BYTES + 4)?;
            let id = without_padding(entry.bytes(ID_BYTES + 4)?, head).to_vec();
            let path = match (head.misc & MODE_MASK, unpadded(entry.0)) {
                // Where perf has found a vmlinux, that is the path of the kernel.
                (MODE_KERNEL, path @ [b'/', ..]) if module_name(path).is_none() => KERNEL,
                (MODE_KERNEL | MODE_USER, path) => path,
                _ => continue,
            };
            let known = self.0.entry(path.to_vec()).or_insert_with(|| Some(id.clone()));
            known.take_if(|known| *known != id);
        }
        None
    }

    /// Gives `mapping` its build id. One of the kernel's becomes an image, or is of no use.
    pub(super) fn complete(&self, mut mapping: Mapping) -> Option<Record> {
        let path = match &mapping.path[..] {
            b"[vdso]" if mapping.start < 1 << 32 => b"[vdso32]",
            path if path.starts_with(KERNEL) => KERNEL,
            path => path,
        };
        match self.0.get(path).filter(|_| mapping.build_id.is_empty()) {
            Some(Some(id)) => mapping.build_id.clone_from(id),
            Some(None) => mapping.missed = true,
            None => {}
        }
        if mapping.pid != KERNEL_PID {
            return Some(Record::Mapping(mapping));
        }
        let image = KernelImage { build_id: mapping.build_id, ..KernelImage::default() };
        Some(Record::KernelImage(match mapping.path.strip_prefix(KERNEL) {
            Some(anchor) => KernelImage { address: mapping.offset, anchor: text(anchor), ..image },
            None => {
                let module = module_name(&mapping.path)?;
                KernelImage { module, address: mapping.start, length: mapping.length, ..image }
            }
        }))
    }
}

fn without_padding(field: &[u8], head: Head) -> &[u8] {
    if head.misc & MISC_HAS_LENGTH != 0 {
        return &field[..usize::from(field[ID_BYTES]).min(ID_BYTES)];
    }
    let used = field[..ID_BYTES].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    &field[..used.next_multiple_of(4)]
}

/// The kernel's name for the module that perf calls `[name]` or `/folder/name.ko.xz`.
fn module_name(path: &[u8]) -> Option<String> {
    let path = text(path);
    let name = match path.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None => path.rsplit('/').next()?.split_once(".ko")?.0,
    };
    Some(name.replace('-', "_")).filter(|name| !name.is_empty())
}
