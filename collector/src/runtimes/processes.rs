//! Follows, in time order, which process has which runtimes, and prepares their samples.

use std::io;

use perfpipe_formats::Notice;
use perfpipe_formats::raw::{self, Record, Sample, ScriptEnd, ScriptFunction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::interpreter::language;
use super::runtime::{Emit, IsGenerated, Loaded, Reader};
use super::scripts::Scripts;
use crate::Clock;
use crate::sys::memory::ProcessMemory;

/// An interpreter whose frames are not read is worth a line after this many samples in its code.
const SAMPLES_BEFORE_NOTICE: u32 = 10;

/// The stage of the embedder that deals with runtimes.
pub(crate) struct Runtimes {
    scripts: Scripts,
    by_pid: FxHashMap<u32, Vec<Instance>>,
    said: FxHashSet<String>,
    clock: Clock,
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
    pub(crate) fn new(scripts: Scripts, clock: Clock) -> Self {
        Self { scripts, by_pid: FxHashMap::default(), said: FxHashSet::default(), clock }
    }

    /// Notes that a process has loaded a runtime, and gives the record that says so if it is news.
    pub(crate) fn load(&mut self, pid: u32, time_ns: u64, loaded: Loaded) -> Option<Record> {
        let instances = self.by_pid.entry(pid).or_default();
        let landmark = |it: &Loaded| it.runtime.landmark().0.wrapping_add(it.bias);
        let address = landmark(&loaded);
        if instances.iter().any(|known| landmark(&known.loaded) == address) {
            return None;
        }
        self.scripts.load(pid, time_ns, &loaded);
        let has_script_frames =
            loaded.runtime.recipe().is_some() && self.scripts.availability().is_ok();
        let described = loaded.runtime.describe(loaded.bias);
        let record = raw::Runtime { pid, address, has_script_frames, ..described };
        instances.push(Instance::new(loaded));
        Some(Record::Runtime(record))
    }

    /// Emits what has to precede `record`.
    pub(crate) fn before(
        &mut self,
        record: &mut Record,
        is_generated: IsGenerated<'_>,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        match record {
            Record::Sample(sample) => return self.sample(sample, is_generated, emit),
            Record::Fork(fork) if fork.pid != fork.parent_pid => {
                self.by_pid.remove(&fork.pid);
                if let Some(parent) = self.by_pid.get(&fork.parent_pid).filter(|_| fork.pid != 0) {
                    let copies = parent.iter().map(|it| Instance::new(it.loaded.clone())).collect();
                    // The child may have been seen before its parent's runtime was.
                    let inherited = interpreter(parent).cloned();
                    self.scripts.set(fork.pid, fork.time_ns, inherited, true);
                    self.by_pid.insert(fork.pid, copies);
                }
            }
            Record::Comm(comm) if comm.exec => drop(self.by_pid.remove(&comm.pid)),
            _ => {}
        }
        Ok(())
    }

    /// See [`Reader::sends_code`].
    pub(crate) fn sends_code_of(&self, pid: u32) -> bool {
        let instances = self.by_pid.get(&pid).into_iter().flatten();
        instances.filter_map(|it| it.reader.as_ref()).any(|reader| reader.sends_code())
    }

    /// Drops a process of which no record can follow.
    pub(crate) fn forget(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
        self.scripts.forget(pid);
    }

    /// Emits what has come up since the last call.
    pub(crate) fn tick(&mut self, emit: Emit<'_>) -> io::Result<()> {
        for text in self.scripts.take_notices() {
            say(&mut self.said, text, emit)?;
        }
        self.scripts.objects.release().map_or(Ok(()), emit)
    }

    /// A recipe is taken away a moment after its program has gone, and a sample without registers
    /// is another task's.
    fn define_functions(&self, sample: &mut Sample, emit: Emit<'_>) -> io::Result<()> {
        let instances = self.by_pid.get(&sample.pid).filter(|_| !sample.registers.is_empty());
        let Some(loaded) = instances.and_then(|instances| interpreter(instances)) else {
            (sample.script, sample.script_end) = Default::default();
            return Ok(());
        };
        for [id, address] in sample.script.as_chunks_mut().0 {
            // BPF cannot fault a page in, as that of a name in PHP's shared cache. This read does.
            if *id == ScriptFunction::UNREADABLE && *address != 0 {
                let _ = ProcessMemory::new(sample.pid).read(std::mem::take(address), &mut [0; 256]);
            }
        }
        self.scripts.objects.define(&sample.script, &*loaded.runtime).into_iter().try_for_each(emit)
    }

    fn sample(
        &mut self,
        sample: &mut Sample,
        is_generated: IsGenerated<'_>,
        emit: Emit<'_>,
    ) -> io::Result<()> {
        if sample.script_end() != ScriptEnd::Unread {
            self.define_functions(sample, emit)?;
        }
        for instance in self.by_pid.get_mut(&sample.pid).into_iter().flatten() {
            let Loaded { runtime, bias, code } = &instance.loaded;
            if !std::mem::replace(&mut instance.is_sampled, true) {
                instance.reader = runtime.reader(ProcessMemory::new(sample.pid), *bias, self.clock);
            }
            if let Some(reader) = &mut instance.reader {
                reader.before(sample, is_generated, emit)?;
            }
            if instance.samples_in_code < SAMPLES_BEFORE_NOTICE
                && (code.0..code.1).contains(&sample.ip)
            {
                instance.samples_in_code += 1;
                if instance.samples_in_code == SAMPLES_BEFORE_NOTICE
                    && let Some(text) = why_native(&instance.loaded, &self.scripts)
                {
                    say(&mut self.said, text, emit)?;
                }
            }
        }
        Ok(())
    }
}

/// The runtime whose recipe a process's samples follow.
fn interpreter(instances: &[Instance]) -> Option<&Loaded> {
    instances.iter().map(|it| &it.loaded).rfind(|loaded| loaded.runtime.recipe().is_some())
}

/// The line that says why a runtime shows only native frames, if it does.
fn why_native(Loaded { runtime, .. }: &Loaded, scripts: &Scripts) -> Option<String> {
    runtime.unread_because().or_else(|| {
        let cause = runtime.recipe().and(scripts.availability().err())??;
        let language = language(runtime.describe(0).kind());
        Some(format!("{language} shows only its interpreter's native frames: {cause}"))
    })
}

fn say(said: &mut FxHashSet<String>, text: String, emit: Emit<'_>) -> io::Result<()> {
    if said.insert(text.clone()) { emit(Record::Notice(Notice { text })) } else { Ok(()) }
}
