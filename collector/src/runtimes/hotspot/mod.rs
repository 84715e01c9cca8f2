//! Describes the methods and stubs of HotSpot, OpenJDK's virtual machine.

mod blobs;
mod compressed;
mod inspector;
mod layout;
mod methods;
mod pauses;
mod positions;
mod tables;

use std::sync::Arc;

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::Arch;
use perfpipe_formats::raw::{self, RuntimeKind, VmStart};

use super::runtime::{Reader, Runtime};
use super::vm::{Memory, Metered, Startup, VmReader};
use crate::Clock;
use crate::sys::memory::ProcessMemory;
use inspector::HotSpot;
use layout::{INTERPRETER, Layout, VERSIONS};
use tables::{SYMBOLS, Tables};

/// One libjvm.so.
#[derive(Clone, Copy)]
struct Library {
    arch: Arch,
    landmark: LinkAddress,
    symbols: [u64; SYMBOLS.len()],
    stub_list: Option<u64>,
}

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let address = |name| image.defined_symbol(name).map(|range| range.start.0);
    let exports: Vec<_> = image.exports_starting_with("gHotSpotVM").collect();
    let exported = |name: &str| Some(exports.iter().find(|it| it.0 == name.as_bytes())?.1.start.0);
    let symbols: Option<Vec<_>> = SYMBOLS.into_iter().map(exported).collect();
    Some(Arc::new(Library {
        symbols: symbols?.try_into().ok()?,
        arch: image.arch()?,
        landmark: LinkAddress(address("JNI_CreateJavaVM")?),
        stub_list: address("_ZN12StubCodeDesc5_listE"),
    }))
}

impl Runtime for Library {
    fn landmark(&self) -> LinkAddress {
        self.landmark
    }

    fn describe(&self, _bias: u64) -> raw::Runtime {
        raw::Runtime { kind: RuntimeKind::HotSpot.into(), ..raw::Runtime::default() }
    }

    fn reads_after_samples(&self) -> bool {
        true
    }

    fn reader(&self, memory: ProcessMemory, bias: u64, clock: Clock) -> Option<Box<dyn Reader>> {
        let (library, mut flag) = (*self, None);
        let start = move |memory: Metered| {
            library.start(memory, bias, clock, &mut flag).unwrap_or(Startup::NotYet)
        };
        let landmark = self.landmark.0.wrapping_add(bias);
        Some(Box::new(VmReader::new((memory, clock), landmark, "Java", start)))
    }
}

impl Library {
    /// `flag` remembers the address of the variable that says whether the machine has started.
    fn start<M: Memory>(
        &self,
        memory: M,
        bias: u64,
        clock: Clock,
        flag: &mut Option<u64>,
    ) -> Option<Startup<HotSpot<M>>> {
        let symbols = self.symbols.map(|address| address.wrapping_add(bias));
        if flag.is_none() {
            *flag = Tables::read(&memory, &symbols)?.get(INTERPRETER).filter(|&it| it != 0);
        }
        memory.word((*flag)?, 0).filter(|&interpreter| interpreter != 0)?;
        // The library's constructors fill in the tables, and may not have finished before.
        let tables = Tables::read(&memory, &symbols)?;
        let Some(layout) = Layout::read(&memory, &tables) else {
            let (first, last) = VERSIONS.into_inner();
            return memory.word(symbols[0], 0).map(|_| {
                Startup::Refused(format!(
                    "only HotSpot {first} to {last} can be read without flags"
                ))
            });
        };
        let start = VmStart {
            kind: RuntimeKind::HotSpot.into(),
            version: layout.version as u32,
            code_start: layout.code_cache.start,
            code_end: layout.code_cache.end,
            call_stub_return: layout.call_stub_return,
            ..VmStart::default()
        };
        let stub_list = self.stub_list.map(|address| address.wrapping_add(bias));
        Some(Startup::Running(start, HotSpot::new(memory, layout, self.arch, stub_list, clock)))
    }
}
