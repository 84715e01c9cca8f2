//! Follows, in time order, which process has which runtimes, and prepares their samples.

use std::io;

use perfpipe_formats::Notice;
use perfpipe_formats::raw::{self, Record, Sample};
use rustc_hash::{FxHashMap, FxHashSet};

use super::recognise::Loaded;
use super::runtime::{Emit, Reader};
use crate::sys::memory::ProcessMemory;

/// An interpreter whose frames are not read is worth a line after this many samples in its code.
const SAMPLES_BEFORE_NOTICE: u32 = 10;

/// The stage of the embedder that deals with runtimes.
#[derive(Default)]
pub(crate) struct Runtimes {
    by_pid: FxHashMap<u32, Vec<Instance>>,
    said: FxHashSet<String>,
}

/// One runtime of one process.
struct Instance {
    loaded: Loaded,
    is_sampled: bool,
    reader: Option<Box<dyn Reader>>,
    samples_in_code: u32,
}

impl Instance {
    fn new(loaded: Loaded) -> Self {
        Self { loaded, is_sampled: false, reader: None, samples_in_code: 0 }
    }
}

impl Runtimes {
    /// Notes that a process has loaded a runtime, and gives the record that says so if it is news.
    pub(crate) fn load(&mut self, pid: u32, loaded: Loaded) -> Option<Record> {
        let instances = self.by_pid.entry(pid).or_default();
        let landmark = |it: &Loaded| it.runtime.landmark().0.wrapping_add(it.bias);
        let address = landmark(&loaded);
        if instances.iter().any(|known| landmark(&known.loaded) == address) {
            return None;
        }
        let record = raw::Runtime { pid, address, ..loaded.runtime.describe(loaded.bias) };
        instances.push(Instance::new(loaded));
        Some(Record::Runtime(record))
    }

    /// Emits what has to precede `record`.
    pub(crate) fn before(&mut self, record: &mut Record, emit: Emit<'_>) -> io::Result<()> {
        match record {
            Record::Sample(sample) => return self.sample(sample, emit),
            Record::Fork(fork) if fork.pid != fork.parent_pid => {
                self.forget(fork.pid);
                if let Some(parent) = self.by_pid.get(&fork.parent_pid).filter(|_| fork.pid != 0) {
                    let copies = parent.iter().map(|it| Instance::new(it.loaded.clone())).collect();
                    self.by_pid.insert(fork.pid, copies);
                }
            }
            Record::Comm(comm) if comm.exec => self.forget(comm.pid),
            _ => {}
        }
        Ok(())
    }

    /// Drops a process of which no record can follow.
    pub(crate) fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }

    fn sample(&mut self, sample: &mut Sample, emit: Emit<'_>) -> io::Result<()> {
        for instance in self.by_pid.get_mut(&sample.pid).into_iter().flatten() {
            let Loaded { runtime, bias, code } = &instance.loaded;
            if !std::mem::replace(&mut instance.is_sampled, true) {
                instance.reader = runtime.reader(ProcessMemory::new(sample.pid), *bias);
            }
            if let Some(reader) = &mut instance.reader {
                reader.before(sample, emit)?;
            }
            if instance.samples_in_code < SAMPLES_BEFORE_NOTICE
                && (code.0..code.1).contains(&sample.ip)
            {
                instance.samples_in_code += 1;
                if instance.samples_in_code == SAMPLES_BEFORE_NOTICE
                    && let Some(text) = runtime.unread_because()
                    && self.said.insert(text.clone())
                {
                    emit(Record::Notice(Notice { text }))?;
                }
            }
        }
        Ok(())
    }
}
