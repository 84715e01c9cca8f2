//! What the three ways to name a kernel address have in common.

use std::time::Duration;

use perfpipe_formats::raw::{KernelImage, KernelSymbol};

/// How often the modules and BPF programs that were named are checked for being there still.
pub(super) const RECHECK: Duration = Duration::from_secs(1);

/// Where names come from.
pub(super) trait NameSource: Send {
    /// The function of the kernel proper that covers `address`.
    fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol>;

    /// The function of a module or of generated code that covers `address`.
    fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol>;

    fn module(&self, name: &str) -> Option<KernelImage>;

    /// Takes note of a module that the recording mentions.
    fn add_module(&mut self, _module: KernelImage) {}

    /// Catches up with code that was loaded or unloaded, and tells whether there was any.
    fn reload(&mut self) -> bool {
        false
    }
}

/// `symbol`, cut to the end of its module, if `address` is in that.
pub(super) fn confine(
    module: &KernelImage,
    symbol: KernelSymbol,
    address: u64,
) -> Option<KernelSymbol> {
    let end = module.address.saturating_add(module.length);
    (module.address <= symbol.address && address < end)
        .then(|| KernelSymbol { length: symbol.length.min(end - symbol.address), ..symbol })
}
