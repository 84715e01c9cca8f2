//! Keeps what recipes have copied until a sample needs it, and then defines it in the stream.
//!
//! Each machine remembers a fixed number of ids, and says which one a new object replaces. An object
//! is dropped a while after no machine remembers it, so memory stays flat however many there are.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfpipe_formats::raw::{Record, ScriptFunction, ScriptRelease};
use rustc_hash::FxHashMap;

use super::recipe::Object;
use super::runtime::Runtime;

/// An id that was replaced may be in samples that are still on their way, so this many are kept.
const KEPT_REPLACED: usize = 1 << 14;
const RELEASED_AT_ONCE: usize = 1 << 10;
/// Past this many bytes that no sample has needed, further functions have no names.
const MOST_WAITING_BYTES: usize = 64 << 20;

/// Clones share the objects.
#[derive(Clone, Default)]
pub(crate) struct Objects(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    by_id: FxHashMap<u64, Entry>,
    replaced: VecDeque<u64>,
    waiting_bytes: usize,
}

struct Entry {
    /// How many machines remember it.
    copies: u32,
    /// Until it is in the stream.
    waiting: Option<Box<Object>>,
}

impl Objects {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, object: Object) {
        let Table { by_id, replaced, waiting_bytes } = &mut *self.table();
        replaced.extend(Some(object.replaces).filter(|&id| id != 0));
        let entry = by_id.entry(object.id).or_insert_with(|| {
            let waiting = (*waiting_bytes < MOST_WAITING_BYTES).then(|| Box::new(object));
            *waiting_bytes += waiting.as_ref().map_or(0, |object| object.bytes.len());
            Entry { copies: 0, waiting }
        });
        entry.copies += 1;
    }

    /// Says that a machine has gone, which remembered `ids`.
    pub(super) fn forget(&self, ids: impl Iterator<Item = u64>) {
        self.table().replaced.extend(ids);
    }

    /// The functions in `script` that the stream lacks so far.
    pub(super) fn define(&self, script: &[u64], runtime: &dyn Runtime) -> Vec<Record> {
        let Table { by_id, waiting_bytes, .. } = &mut *self.table();
        let define = |&id: &u64| {
            let object = by_id.get_mut(&id)?.waiting.take()?;
            *waiting_bytes -= object.bytes.len();
            Some(Record::ScriptFunction(ScriptFunction { id, ..runtime.function(&object)? }))
        };
        script.iter().step_by(2).filter_map(define).collect()
    }

    /// Drops the objects that were replaced long ago, and says so if the stream has any of them.
    pub(super) fn release(&self) -> Option<Record> {
        let Table { by_id, replaced, waiting_bytes } = &mut *self.table();
        let due = replaced.len().checked_sub(KEPT_REPLACED).filter(|&it| it >= RELEASED_AT_ONCE)?;
        let mut ids = Vec::new();
        for id in replaced.drain(..due) {
            let Some(entry) = by_id.get_mut(&id) else { continue };
            entry.copies -= 1;
            if entry.copies == 0 {
                match by_id.remove(&id).and_then(|entry| entry.waiting) {
                    Some(object) => *waiting_bytes -= object.bytes.len(),
                    None => ids.push(id),
                }
            }
        }
        (!ids.is_empty()).then_some(Record::ScriptRelease(ScriptRelease { ids }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_outlives_its_replacement_only_for_a_while_or_on_another_machine() {
        let objects = Objects::default();
        let add = |id, replaces| objects.add(Object { id, replaces, ..Object::default() });
        [7, 7, 8].into_iter().for_each(|id| add(id, 0));
        [7, 8].into_iter().for_each(|replaces| add(9, replaces));
        for id in 10..200_000 {
            add(id, id - 1);
            objects.release();
            assert!(id > 10_000 || objects.table().by_id.contains_key(&8));
        }
        let table = objects.table();
        assert!(table.by_id.contains_key(&7) && !table.by_id.contains_key(&8));
        assert!(table.by_id.len() <= KEPT_REPLACED + RELEASED_AT_ONCE + 3);
    }
}
