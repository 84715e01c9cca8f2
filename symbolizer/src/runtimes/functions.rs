//! The functions of scripts, as the stream has defined them.

use perfpipe_formats::raw::ScriptFunction;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(crate) struct ScriptFunctions {
    by_id: FxHashMap<u64, ScriptFunction>,
    /// The stream has released these, but a wait that is not over yet has them.
    released: FxHashSet<u64>,
}

impl ScriptFunctions {
    pub(crate) fn get(&self, id: u64) -> Option<&ScriptFunction> {
        self.by_id.get(&id)
    }

    pub(crate) fn define(&mut self, function: ScriptFunction) {
        self.released.remove(&function.id);
        self.by_id.insert(function.id, function);
    }

    /// Drops the functions `ids`. Those that are `in_use` wait for a later call.
    pub(crate) fn release(&mut self, ids: &[u64], in_use: &FxHashSet<u64>) {
        self.released.extend(ids);
        for id in self.released.extract_if(|id| !in_use.contains(id)) {
            self.by_id.remove(&id);
        }
    }
}
