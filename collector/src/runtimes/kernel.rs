//! Has BPF follow the recipes.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use perf_event_open_sys::bindings::{PERF_TYPE_TRACEPOINT, perf_event_attr};

use super::recipe::Recipe;
use crate::bpf::{Builder, Programs, Unavailable};
use crate::sys::bpf::{Map, Program};
use crate::sys::perf::EventFd;
use crate::sys::subject::Subject;

/// The most builds of interpreters, and the most processes that run them at one time.
const RECIPES: u32 = 64;
const PROCESSES: u32 = 8192;
/// A uprobe's program can be preempted by another thread's, and interrupted by a counter's.
const MACHINES_WITH_PROBES: u32 = 4;

/// A tracepoint, or a probe that is defined like one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TraceEvent {
    pub(crate) id: u64,
    pub(crate) is_probe: bool,
}

/// The maps from which the programs take their recipes.
pub(crate) struct KernelRecipes {
    recipes: Map,
    interpreters: Map,
    /// What `recipes` holds.
    loaded: Vec<Vec<u8>>,
    /// The events whose stacks the kernel copies, each with the program that is yet to be put on it.
    waiting: Vec<(u64, Arc<Program>)>,
    twins: Vec<EventFd>,
}

impl KernelRecipes {
    /// Sizes the maps for CPUs below `cpus`.
    pub(crate) fn configure(builder: &mut Builder, cpus: u32, has_probes: bool) {
        let per_cpu = if has_probes { MACHINES_WITH_PROBES } else { 1 };
        builder.set("machines_per_cpu", per_cpu);
        builder.set("hash_seed", RandomState::new().hash_one(0) as u32);
        builder.map("machines").set_max_entries(cpus * per_cpu);
        builder.map("recipes").set_max_entries(RECIPES);
        builder.map("interpreters").set_max_entries(PROCESSES);
    }

    /// The program that copies stacks follows recipes too. `events` need a program of their own.
    pub(crate) fn new(programs: &Programs, events: &[TraceEvent]) -> Result<Self, Unavailable> {
        let mut waiting = Vec::new();
        for (is_probe, name) in [(false, "tracepoint_script"), (true, "probe_script")] {
            let mut events = events.iter().filter(|event| event.is_probe == is_probe).peekable();
            if events.peek().is_some() {
                let program = Arc::new(programs.load(name)?);
                waiting.extend(events.map(|event| (event.id, Arc::clone(&program))));
            }
        }
        let [recipes, interpreters] =
            ["recipes", "interpreters"].map(|name| programs.map(name).try_clone());
        let (loaded, twins) = Default::default();
        Ok(Self { recipes: recipes?, interpreters: interpreters?, loaded, waiting, twins })
    }

    /// Makes the samples of `pid` follow `recipe`.
    pub(super) fn set(&mut self, pid: u32, recipe: &Recipe, bias: u64) -> io::Result<()> {
        let bytes = recipe.to_bytes();
        let index = self.loaded.iter().position(|known| *known == bytes);
        let index = index.unwrap_or(self.loaded.len());
        if index == self.loaded.len() {
            self.recipes.set(index as u32, &bytes)?;
            self.loaded.push(bytes);
        }
        self.interpreters.set(pid, [index as u64, bias].map(u64::to_ne_bytes).as_flattened())?;
        self.attach_to_trace_events(pid)
    }

    pub(super) fn remove(&self, pid: u32) {
        // This fails only for a process that the map had no room for.
        let _ = self.interpreters.remove(pid);
    }

    /// A program on a tracepoint runs in every process, and the kernel drops the hits that interrupt
    /// it, so it is put there only once there is an interpreter. An idle event holds it.
    fn attach_to_trace_events(&mut self, pid: u32) -> io::Result<()> {
        while let Some(&(config, ref program)) = self.waiting.last() {
            let mut idle =
                perf_event_attr { type_: PERF_TYPE_TRACEPOINT, config, ..Default::default() };
            idle.set_disabled(1);
            let twin = EventFd::open(&idle, &Subject::Thread(pid), None, None)?;
            program.attach(twin.as_fd())?;
            self.twins.push(twin);
            self.waiting.pop();
        }
        Ok(())
    }
}
