//! The names of the kernel on which a perf.data was recorded, if this machine has them.

use std::io::BufReader;
use std::path::Path;

use perfpipe_binary::open_regular;
use perfpipe_formats::Header;
use perfpipe_formats::raw::{KernelImage, KernelSymbol};
use perfpipe_formats::text::hex;
use rustc_hash::FxHashMap;

use super::bpf::BpfNames;
use super::kallsyms::Kallsyms;
use super::name_source::{NameSource, confine};
use super::running;

const PAGE: u64 = 4096;

const HIDDEN: &str = "perf could not see kernel addresses: record as root, or run `sudo sysctl \
                      kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`";
const UNDESCRIBED: &str = "perf.data has lost the part that says which kernel it is from";
const NOT_THIS_BOOT: &str = "perf.data is not from the kernel that this user sees running, and \
                             ~/.debug has no copy of its names: run psym as the user who recorded \
                             it, on that machine, or unpack the output of `perf archive` there";

pub(in crate::embed) struct SavedNames {
    symbols: Kallsyms,
    /// What to add to a listed address to get the recorded one. Only a saved list can have any.
    displacement: u64,
    is_running: bool,
    /// A quicker way to the same names, if the kernel is running.
    by_bpf: Option<BpfNames>,
    /// Each recorded module, and whether the list has it in the same place, once that is known.
    modules: FxHashMap<String, (KernelImage, Option<bool>)>,
}

impl SavedNames {
    /// Looks for the names of `kernel`, and otherwise says in it why there are none.
    pub(super) fn find(kernel: &mut KernelImage, header: &Header, cache: Option<&Path>) -> Self {
        let found = Self::running(kernel, header).or_else(|| Self::saved(kernel, cache?));
        found.unwrap_or_else(|| {
            let cause = match kernel.address {
                0 => HIDDEN,
                _ if kernel.build_id.is_empty() && header.kernel.is_empty() => UNDESCRIBED,
                _ => NOT_THIS_BOOT,
            };
            kernel.unnamed_because = cause.to_owned();
            Self::new(Kallsyms::empty(), 0, false)
        })
    }

    fn new(symbols: Kallsyms, displacement: u64, is_running: bool) -> Self {
        Self { symbols, displacement, is_running, by_bpf: None, modules: FxHashMap::default() }
    }

    fn running(kernel: &KernelImage, header: &Header) -> Option<Self> {
        if !is_running_image(kernel, header) || kernel.address == 0 {
            return None;
        }
        let mut symbols = running::kallsyms();
        let (_, address) = symbols.first_of(&[&kernel.anchor])?;
        (address == kernel.address)
            .then(|| Self { by_bpf: BpfNames::new(address), ..Self::new(symbols, 0, true) })
    }

    /// perf saves the list once for each build id, so that it can be that of another boot.
    fn saved(kernel: &KernelImage, cache: &Path) -> Option<Self> {
        if kernel.build_id.is_empty() || kernel.address == 0 {
            return None;
        }
        let folder = cache.join("[kernel.kallsyms]").join(hex(&kernel.build_id));
        let mut symbols =
            Kallsyms::new(BufReader::new(open_regular(&folder.join("kallsyms")).ok()?));
        let (_, address) = symbols.first_of(&[&kernel.anchor])?;
        (address != 0).then(|| Self::new(symbols, kernel.address.wrapping_sub(address), false))
    }
}

/// Whether `kernel` is the build that runs here. A pipe from perf carries no build id, so that
/// there the host's name and the kernel's release have to do.
pub(in crate::embed) fn is_running_image(kernel: &KernelImage, header: &Header) -> bool {
    if !kernel.build_id.is_empty() {
        return kernel.build_id == running::build_id();
    }
    let system = rustix::system::uname();
    system.nodename().to_bytes() == header.host.as_bytes()
        && system.release().to_bytes() == header.kernel.as_bytes()
}

impl NameSource for SavedNames {
    fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        if let Some(by_bpf) = &mut self.by_bpf {
            return by_bpf.core_symbol(address);
        }
        let symbol = self.symbols.core_symbol(address.wrapping_sub(self.displacement))?;
        Some(KernelSymbol { address: symbol.address.wrapping_add(self.displacement), ..symbol })
    }

    fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        if self.displacement != 0 || self.modules.is_empty() {
            return None;
        }
        let symbol = self.symbols.loaded_symbol(address)?;
        let (module, is_listed) = self.modules.get_mut(&symbol.module)?;
        let is_listed = *is_listed.get_or_insert_with(|| {
            let start = self.symbols.start_of(&module.module).unwrap_or(0);
            let is_rebuilt = self.is_running
                && !module.build_id.is_empty()
                && module.build_id != running::module_build_id(&module.module);
            start.wrapping_sub(module.address) < PAGE && !is_rebuilt
        });
        confine(module, symbol, address).filter(|_| is_listed)
    }

    fn module(&self, name: &str) -> Option<KernelImage> {
        self.modules.get(name).map(|(module, _)| module.clone())
    }

    fn add_module(&mut self, module: KernelImage) {
        self.modules.insert(module.module.clone(), (module, None));
    }
}
