//! Sends the name of each kernel function just before the first sample that has it.

mod bpf;
mod kallsyms;
mod name_source;
mod proc;
mod running;
mod saved;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Instant;

use perfpipe_formats::Header;
use perfpipe_formats::raw::{KernelImage, KernelSymbol, Mode, Record, Sample};
use rustc_hash::FxHashSet;

use super::emit::Emit;
use bpf::BpfNames;
use name_source::{NameSource, RECHECK};
use proc::ProcNames;
use saved::SavedNames;
pub(super) use saved::is_running_image;

/// How many addresses are remembered as named already.
const SETTLED_ADDRESSES: usize = 1 << 17;

pub(super) struct KernelSymbols {
    names: Box<dyn NameSource>,
    /// The kernel's own description, until it is sent.
    image: Option<KernelImage>,
    has_names: bool,
    /// What the kernel has reported as generated code, by address.
    announced: BTreeMap<u64, KernelSymbol>,
    /// The length of each function that was sent, by address.
    sent_core: BTreeMap<u64, u64>,
    sent_loaded: BTreeMap<u64, u64>,
    sent_modules: FxHashSet<String>,
    settled: FxHashSet<u64>,
    checked: Instant,
}

/// Whether `sample` has any address in the kernel.
pub(super) fn is_needed_by(sample: &Sample) -> bool {
    sample.mode() != Mode::Guest && addresses(sample).next().is_some()
}

fn addresses(sample: &Sample) -> impl Iterator<Item = u64> {
    let ip = (sample.mode() == Mode::Kernel).then_some(sample.ip);
    let branches = sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
    let in_upper_half = branches.filter(|address| address >> 63 == 1);
    ip.into_iter().chain(sample.kernel_chain.iter().copied()).chain(in_upper_half)
}

fn covers(sent: &BTreeMap<u64, u64>, address: u64) -> bool {
    sent.range(..=address).next_back().is_some_and(|(start, length)| address - start < *length)
}

impl KernelSymbols {
    pub(super) fn running() -> Self {
        let mut symbols = running::kallsyms();
        let image = running::image(&mut symbols);
        match image.unnamed_because.is_empty().then(|| BpfNames::new(image.address)).flatten() {
            Some(by_bpf) => Self::new(image, Box::new(by_bpf)),
            None => Self::new(image, Box::new(ProcNames::new(symbols))),
        }
    }

    /// The kernel of a perf.data. `cache` is the folder in which perf saves files by build id.
    pub(super) fn recorded(mut image: KernelImage, header: &Header, cache: Option<&Path>) -> Self {
        let names = SavedNames::find(&mut image, header, cache);
        Self::new(image, Box::new(names))
    }

    fn new(image: KernelImage, names: Box<dyn NameSource>) -> Self {
        Self {
            names,
            has_names: image.unnamed_because.is_empty(),
            image: Some(image),
            announced: BTreeMap::new(),
            sent_core: BTreeMap::new(),
            sent_loaded: BTreeMap::new(),
            sent_modules: FxHashSet::default(),
            settled: FxHashSet::default(),
            checked: Instant::now(),
        }
    }

    pub(super) fn add_module(&mut self, module: KernelImage) {
        self.names.add_module(module);
    }

    /// Sends the names that `sample` needs and that have not been sent.
    pub(super) fn before(&mut self, sample: &Sample, emit: Emit<'_>) -> io::Result<()> {
        if let Some(image) = self.image.take() {
            emit(Record::KernelImage(image))?;
        }
        for address in addresses(sample) {
            if self.settled.contains(&address) {
                continue;
            }
            // A return address stands for the call before it, which can end another function.
            let is_named =
                self.name(address.saturating_sub(1), emit)? | self.name(address, emit)?;
            if self.settled.len() == SETTLED_ADDRESSES {
                self.settled.clear();
            }
            self.settled.extend(is_named.then_some(address));
        }
        Ok(())
    }

    /// Takes the kernel's word that generated code has come or, with an empty name, gone.
    pub(super) fn announce(&mut self, symbol: KernelSymbol, emit: Emit<'_>) -> io::Result<()> {
        let (start, end) = (symbol.address, symbol.address.saturating_add(symbol.length));
        let overlaps = |(&address, &length): (&u64, &u64)| address.saturating_add(length) > start;
        while let Some((&address, &length)) =
            self.sent_loaded.range(..end).next_back().filter(|&sent| overlaps(sent))
        {
            self.sent_loaded.remove(&address);
            self.retract(address, length, emit)?;
        }
        if symbol.name.is_empty() {
            self.announced.remove(&start);
        } else {
            self.announced.insert(start, symbol);
        }
        Ok(())
    }

    /// Notices when code that was named has gone, since other code can take its place.
    pub(super) fn tick(&mut self, emit: Emit<'_>) -> io::Result<()> {
        if !self.sent_loaded.is_empty() && self.checked.elapsed() > RECHECK {
            self.checked = Instant::now();
            self.reload(emit)?;
        }
        Ok(())
    }

    /// Makes sure that the function at `address` has been sent, and tells whether there is one.
    fn name(&mut self, address: u64, emit: Emit<'_>) -> io::Result<bool> {
        if covers(&self.sent_core, address) || covers(&self.sent_loaded, address) {
            return Ok(true);
        }
        let announced = self.announced.range(..=address).next_back().map(|(_, symbol)| symbol);
        let mut loaded =
            announced.filter(|symbol| address - symbol.address < symbol.length).cloned();
        if loaded.is_none() && self.has_names {
            if let Some(symbol) = self.names.core_symbol(address) {
                self.sent_core.insert(symbol.address, symbol.length);
                return emit(Record::KernelSymbol(symbol)).map(|()| true);
            }
            self.reload(emit)?;
            loaded = self.names.loaded_symbol(address);
        }
        let Some(symbol) = loaded else { return Ok(false) };
        if self.sent_modules.insert(symbol.module.clone())
            && let Some(module) = self.names.module(&symbol.module)
        {
            emit(Record::KernelImage(module))?;
        }
        self.sent_loaded.insert(symbol.address, symbol.length);
        emit(Record::KernelSymbol(symbol)).map(|()| true)
    }

    fn reload(&mut self, emit: Emit<'_>) -> io::Result<()> {
        if !self.names.reload() {
            return Ok(());
        }
        self.sent_modules.clear();
        let mut sent = std::mem::take(&mut self.sent_loaded).into_iter();
        sent.try_for_each(|(address, length)| self.retract(address, length, emit))
    }

    fn retract(&mut self, address: u64, length: u64, emit: Emit<'_>) -> io::Result<()> {
        self.settled.clear();
        emit(Record::KernelSymbol(KernelSymbol { address, length, ..KernelSymbol::default() }))
    }
}
