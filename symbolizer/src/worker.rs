//! The middle stage: unwinds the stacks that the first has left, and looks up the names of
//! addresses that are new.

use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use perfpipe_binary::LinkAddress;
use rustc_hash::FxHashSet;

use crate::address::ModuleAddress;
use crate::chunk::{Chunk, Entry};
use crate::module::{Module, Naming};
use crate::unwind::Unwinder;

/// How many modules' debug info one worker loads at once.
const PARALLEL_LOADS: usize = 4;

pub(crate) struct Worker {
    inline: bool,
    /// Made for the first stack.
    unwinder: Option<Unwinder>,
    /// Memory for the stack that is read from a file.
    room: Bytes,
    /// The modules in which this worker has looked up a name.
    warm: FxHashSet<u32>,
}

impl Worker {
    pub(crate) fn new(inline: bool) -> Self {
        Self { inline, unwinder: None, room: Bytes::new(), warm: FxHashSet::default() }
    }

    pub(crate) fn process(&mut self, chunk: &mut Chunk) {
        for (index, deferred) in &chunk.unwalked {
            if let Entry::Sample(tracked) = &mut chunk.entries[*index] {
                if let Some(stack) = deferred
                    && let Err(error) = stack.fetch(&mut tracked.sample, &mut self.room)
                {
                    chunk.damage = Some(format!("a stack copy can no longer be read ({error})"));
                }
                let unwinder = self.unwinder.get_or_insert_with(Unwinder::new);
                unwinder.unwind(tracked, &chunk.header, &mut chunk.frames);
                chunk.unnamed.extend(unwinder.new_addresses());
            }
        }
        self.name_new_addresses(chunk);
    }

    /// The first lookup in a module reads its debug info, so those run side by side.
    fn name_new_addresses(&mut self, chunk: &mut Chunk) {
        let mut unnamed = std::mem::take(&mut chunk.unnamed);
        unnamed.sort_unstable_by_key(|(module, address)| (module.serial, *address));
        let (cold, warm): (Vec<_>, Vec<_>) = unnamed
            .chunk_by(|(a, _), (b, _)| a.serial == b.serial)
            .partition(|batch| self.warm.insert(batch[0].0.serial));
        let inline = self.inline;
        for batches in cold.chunks(PARALLEL_LOADS) {
            thread::scope(|scope| {
                let start = |batch| {
                    let builder = thread::Builder::new().name("psym-load".to_owned());
                    builder.spawn_scoped(scope, move || name(batch, inline).collect::<Vec<_>>())
                };
                // The last stage looks up whatever a thread that cannot start leaves out.
                let threads: Vec<_> = batches[1..].iter().flat_map(|batch| start(batch)).collect();
                chunk.names.extend(name(batches[0], inline));
                chunk.names.extend(threads.into_iter().flat_map(|it| it.join()).flatten());
            });
        }
        chunk.names.extend(warm.into_iter().flat_map(|batch| name(batch, inline)));
    }
}

fn name(
    batch: &[(Arc<Module>, u64)],
    inline: bool,
) -> impl Iterator<Item = (ModuleAddress, Naming)> {
    batch.iter().map(move |&(ref module, address)| {
        (
            ModuleAddress { module: module.key(), address },
            module.naming(LinkAddress(address), inline),
        )
    })
}
