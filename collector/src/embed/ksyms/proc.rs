//! Takes the running kernel's names from `/proc/kallsyms`, and reads it again when modules change.

use std::time::{Duration, Instant};

use perfpipe_formats::raw::{KernelImage, KernelSymbol};

use super::kallsyms::{Kallsyms, is_generated};
use super::name_source::{NameSource, confine};
use super::running;

/// Looking for new modules may take this long, and a two-hundredth of the time that has passed.
const ALLOWANCE: Duration = Duration::from_millis(300);
const SHARE: u32 = 200;

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct ProcNames {
    symbols: Kallsyms,
    modules: Vec<KernelImage>,
    started: Instant,
    looked: Instant,
    spent: Duration,
}

impl ProcNames {
    pub(super) fn new(symbols: Kallsyms) -> Self {
        let (modules, now) = (running::modules(), Instant::now());
        Self { symbols, modules, started: now, looked: now, spent: Duration::ZERO }
    }
}

impl NameSource for ProcNames {
    fn core_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        self.symbols.core_symbol(address)
    }

    fn loaded_symbol(&mut self, address: u64) -> Option<KernelSymbol> {
        let symbol = self.symbols.loaded_symbol(address)?;
        if is_generated(&symbol.module) {
            return Some(symbol);
        }
        confine(self.modules.iter().find(|module| module.module == symbol.module)?, symbol, address)
    }

    fn module(&self, name: &str) -> Option<KernelImage> {
        running::module(name)
    }

    fn reload(&mut self) -> bool {
        let now = Instant::now();
        if now < self.looked + PAUSE || self.spent > ALLOWANCE + (now - self.started) / SHARE {
            return false;
        }
        let has_changed = std::mem::replace(&mut self.modules, running::modules()) != self.modules;
        if has_changed {
            self.symbols = running::kallsyms();
            self.symbols.read_all();
        }
        self.looked = Instant::now();
        self.spent += self.looked - now;
        has_changed
    }
}
