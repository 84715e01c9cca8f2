//! Gets hold of what a mapping refers to the moment that it is seen, ahead of the sorter.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use perfpipe_formats::raw::Mapping;
use rustc_hash::FxHashMap;

use super::clock::{self, SECOND};
use super::files::{self, Held, Miss, Policy};
use super::jit::{self, Home};
use super::vdso;
use crate::record::Clock;

/// What a mapping turned out to be.
pub(super) enum Caught {
    /// A program, a library or the vDSO.
    File(Arc<Held>),
    /// A file that was gone or changed already.
    Missed,
    /// Code that no image holds.
    Generated(Arc<Home>),
    /// The marker by which a JIT compiler points at its jitdump.
    Jitdump(File, Arc<Home>),
    /// Nothing that the stream has to carry.
    Nothing,
}

/// Gets hold of mapped files while their processes live. Each thread that drains a ring has a clone.
#[derive(Clone)]
pub(crate) struct Catcher {
    policy: Policy,
    clock: Clock,
    tables: Arc<Mutex<Tables>>,
}

#[derive(Default)]
struct Tables {
    /// What was caught for the mappings that are still in the sorter.
    in_flight: BTreeMap<Flight, Caught>,
    files: FxHashMap<Identity, Weak<Held>>,
    /// The 64-bit and the 32-bit one.
    vdsos: [Option<Arc<Held>>; 2],
    /// A JIT compiler maps code all the time, so that a process's home is reused for a second.
    homes: FxHashMap<u32, (u64, Arc<Home>)>,
    last_number: u64,
    tidied_ns: u64,
}

/// A mapping's process, address, inode and time.
type Flight = (u32, u64, u64, u64);

fn flight(mapping: &Mapping, time_ns: u64) -> Flight {
    (mapping.pid, mapping.start, mapping.inode, time_ns)
}

/// A file's device, inode, build id and path, as far as the kernel gave them.
type Identity = (u64, u64, Vec<u8>, Vec<u8>);

impl Catcher {
    pub(super) fn new(policy: Policy, clock: Clock) -> Self {
        Self { policy, clock, tables: Arc::default() }
    }

    /// Opens the file of `mapping`, which later goes through [`Keeper::pass`](super::Keeper::pass).
    pub(crate) fn catch(&self, mapping: &Mapping) {
        if !mapping.data {
            let caught = self.examine(mapping);
            self.tables().in_flight.insert(flight(mapping, mapping.time_ns), caught);
        }
    }

    /// What was caught for `mapping`, or else what can be caught now.
    pub(super) fn claim(&self, mapping: &Mapping) -> Caught {
        // The sorter moves a record that comes late to a later time.
        let flights = flight(mapping, 0)..=flight(mapping, mapping.time_ns);
        let caught = self.tables().in_flight.extract_if(flights, |_, _| true).next();
        caught.map_or_else(|| self.examine(mapping), |(_, caught)| caught)
    }

    /// Drops what belongs to records that were lost on the way, and to files that were released.
    pub(super) fn tidy(&self, stream_ns: u64) {
        let mut tables = self.tables();
        let past_ns = stream_ns.saturating_sub(SECOND);
        if tables.tidied_ns < past_ns {
            tables.tidied_ns = stream_ns;
            tables.in_flight.retain(|&(.., time_ns), _| time_ns >= past_ns);
            tables.homes.retain(|_, (time_ns, _)| *time_ns >= past_ns);
            tables.files.retain(|_, held| held.strong_count() > 0);
        }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn examine(&self, mapping: &Mapping) -> Caught {
        match &mapping.path[..] {
            // Data files are never opened, but the data of a known program belongs to it.
            _ if mapping.data => {
                self.known(&identity(mapping)).map_or(Caught::Nothing, Caught::File)
            }
            vdso::NAME => self.vdso(mapping).map_or(Caught::Missed, Caught::File),
            _ if mapping.is_anonymous() => Caught::Generated(self.home(mapping)),
            path if jit::is_dump(path) => match files::find_growing(mapping) {
                Some(dump) => Caught::Jitdump(dump, self.home(mapping)),
                None => Caught::Nothing,
            },
            [b'/', ..] => self.file(mapping),
            _ => Caught::Nothing,
        }
    }

    fn known(&self, identity: &Identity) -> Option<Arc<Held>> {
        let held = self.tables().files.get(identity)?.upgrade()?;
        held.is_untouched().then_some(held)
    }

    fn file(&self, mapping: &Mapping) -> Caught {
        let identity = identity(mapping);
        if let Some(held) = self.known(&identity) {
            return Caught::File(held);
        }
        let mapped_ns = clock::wall_ns(self.clock, mapping.time_ns);
        match Held::catch(mapping, mapped_ns, self.next_number(), self.policy) {
            Ok(held) => {
                let held = Arc::new(held);
                self.tables().files.insert(identity, Arc::downgrade(&held));
                Caught::File(held)
            }
            Err(Miss::Gone) => Caught::Missed,
            Err(Miss::NotElf) => Caught::Generated(self.home(mapping)),
            Err(Miss::OutOfDescriptors) => Caught::Nothing,
        }
    }

    fn vdso(&self, mapping: &Mapping) -> Option<Arc<Held>> {
        let kind = usize::from(vdso::is_32_bit(mapping));
        if let Some(held) = &self.tables().vdsos[kind] {
            return Some(held.clone());
        }
        let held = Held::in_memory(vdso::read(mapping)?, self.next_number());
        Some(self.tables().vdsos[kind].get_or_insert(Arc::new(held)).clone())
    }

    fn home(&self, mapping: &Mapping) -> Arc<Home> {
        if let Some((time_ns, home)) = self.tables().homes.get(&mapping.pid)
            && time_ns.abs_diff(mapping.time_ns) < SECOND
        {
            return home.clone();
        }
        let home = Arc::new(Home::of(mapping.pid, clock::wall_ns(self.clock, mapping.time_ns)));
        self.tables().homes.insert(mapping.pid, (mapping.time_ns, home.clone()));
        home
    }

    fn next_number(&self) -> u64 {
        let mut tables = self.tables();
        tables.last_number += 1;
        tables.last_number
    }
}

fn identity(mapping: &Mapping) -> Identity {
    (
        files::own_device(mapping).unwrap_or(mapping.device),
        mapping.inode,
        mapping.build_id.clone(),
        mapping.path.clone(),
    )
}
