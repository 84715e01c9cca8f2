//! Caches what a reader has worked out from a stream's numbered definitions.
//!
//! A stream can drop its definitions and start numbering again. A [`Memo`] notices that from the
//! tables that it is given, so no reader has to watch for it.

use perfpipe_formats::named::Tables;

use crate::numbering::slot;

/// A cache that is emptied whenever the numbers of strings, modules, frames, stacks and threads
/// lose their meaning. A clone is empty too.
#[derive(Debug, Default)]
pub struct Memo<T> {
    generation: u64,
    cache: T,
}

impl<T: Default> Memo<T> {
    /// The cache for the definitions in `tables`.
    #[inline]
    pub fn of(&mut self, tables: &Tables) -> &mut T {
        if self.generation != tables.generation() {
            *self = Self { generation: tables.generation(), cache: T::default() };
        }
        &mut self.cache
    }
}

impl<T: Default> Memo<Vec<T>> {
    /// The entry for the definition with the number `id`.
    #[inline]
    pub fn entry(&mut self, id: u32, tables: &Tables) -> &mut T {
        slot(self.of(tables), id)
    }
}

impl<T: Default> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}
