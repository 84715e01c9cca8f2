//! Downloads debug info beside a live recording, whose frames are renamed when it has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Sender, unbounded};
use perfpipe_formats::named::FrameId;

use crate::module::Module;

const THREADS: usize = 4;

/// A module that is being downloaded, and the address of each of its provisional frames.
pub(super) type Waiting = (Arc<Module>, Vec<(u64, FrameId)>);

#[derive(Default)]
pub(super) struct Downloads {
    /// By the module's serial number.
    waiting: BTreeMap<u32, Waiting>,
    queue: Option<Sender<Arc<Module>>>,
}

impl Downloads {
    /// Notes a provisional frame, and starts the download for its module.
    pub(super) fn add(&mut self, module: &Arc<Module>, address: u64, id: FrameId) {
        let (_, frames) = self.waiting.entry(module.serial).or_insert_with(|| {
            // What no thread can be started for is downloaded at the end.
            let _ = self.queue.get_or_insert_with(start_threads).send(Arc::clone(module));
            (Arc::clone(module), Vec::new())
        });
        frames.push((address, id));
    }

    /// Takes out the modules whose download is over, or `all` of them.
    pub(super) fn take(&mut self, all: bool) -> Vec<Waiting> {
        let taken = self.waiting.extract_if(.., |_, (module, _)| all || module.is_downloaded());
        taken.map(|(_, waiting)| waiting).collect()
    }

    pub(super) fn forget_definitions(&mut self) {
        self.waiting.values_mut().for_each(|(_, frames)| frames.clear());
    }
}

fn start_threads() -> Sender<Arc<Module>> {
    let (queue, modules) = unbounded::<Arc<Module>>();
    for modules in std::iter::repeat_n(modules, THREADS) {
        let work = move || modules.iter().for_each(|module| _ = module.download());
        let _ = thread::Builder::new().name("psym-download".to_owned()).spawn(work);
    }
    queue
}
