//! The virtual machines of the live processes.
//!
//! What is known of one changes with nearly every sample, so its samples are unwound at once, and
//! never by a worker.

use perfpipe_formats::raw::Record;
use rustc_hash::FxHashMap;

use crate::chunk::Entry;
use crate::runtimes::{Vm, VmFunctions};
use crate::space::ProcessKey;

#[derive(Default)]
pub(super) struct Machines {
    by_process: FxHashMap<ProcessKey, Box<Vm>>,
    functions: VmFunctions,
}

impl Machines {
    /// Takes a record about the machine of `process`, and adds what the last stage must know.
    pub(super) fn apply(&mut self, process: ProcessKey, record: Record, entries: &mut Vec<Entry>) {
        let functions = &mut self.functions;
        match (record, self.by_process.get_mut(&process)) {
            (Record::VmStart(start), _) => {
                self.by_process.insert(process, Box::new(Vm::new(start)));
                entries.push(Entry::VmStart(process));
            }
            (Record::VmCode(code), Some(vm)) => vm.add_code(code, functions),
            (Record::VmSite(site), Some(vm)) => vm.add_site(site, functions),
            (Record::VmBytecodes(bytecodes), Some(vm)) => vm.add_bytecodes(bytecodes, functions),
            _ => {}
        }
        functions.release_unused();
        entries.extend(functions.news.drain(..).map(|record| Entry::Other(Box::new(record))));
    }

    pub(super) fn lend(&mut self, process: ProcessKey) -> Option<Box<Vm>> {
        self.by_process.remove(&process)
    }

    pub(super) fn take_back(&mut self, process: ProcessKey, vm: Option<Box<Vm>>) {
        self.by_process.extend(vm.map(|vm| (process, vm)));
    }

    pub(super) fn retire(&mut self, process: &ProcessKey) {
        self.by_process.remove(process);
    }
}
