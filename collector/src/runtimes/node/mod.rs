//! Describes the JavaScript functions of Node, whose virtual machine is V8.

mod code;
mod collections;
mod functions;
mod heap;
mod inspector;
mod layout;
mod positions;
mod scripts;

use std::sync::Arc;

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::Arch;
use perfpipe_formats::raw::{self, RuntimeKind, VmStart};

use super::runtime::{Reader, Runtime};
use super::vm::{Metered, Startup, VmReader};
use crate::Clock;
use crate::sys::memory::ProcessMemory;
use functions::Functions;
use inspector::V8;
use layout::Layout;

/// The program `node`, or its library.
struct Node {
    arch: Arch,
    landmark: LinkAddress,
    /// Without one, `psym` names the flags that make Node write a perf map.
    layout: Option<Arc<Layout>>,
}

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    image.exports_starting_with("v8dbg_").next()?;
    Some(Arc::new(Node {
        arch: image.arch()?,
        landmark: image.exports_starting_with("_ZN2v82V810GetVersionEv").next()?.1.start,
        layout: Layout::of(image).map(Arc::new),
    }))
}

impl Runtime for Node {
    fn landmark(&self) -> LinkAddress {
        self.landmark
    }

    fn describe(&self, _bias: u64) -> raw::Runtime {
        raw::Runtime { kind: RuntimeKind::Node.into(), ..raw::Runtime::default() }
    }

    fn reads_after_samples(&self) -> bool {
        self.layout.is_some()
    }

    fn reader(&self, memory: ProcessMemory, bias: u64, clock: Clock) -> Option<Box<dyn Reader>> {
        let (layout, arch) = (self.layout.clone(), self.arch);
        let landmark = self.landmark.0.wrapping_add(bias);
        let start = move |memory: Metered| {
            let Some(layout) = &layout else {
                let versions = layout::VERSIONS.map(|it| it.node.to_string()).join(", ");
                return Startup::Refused(format!("only Node {versions} can be read without flags"));
            };
            let (kind, version) = (RuntimeKind::Node.into(), layout.version.node);
            let inspector =
                V8::new(Functions::new(memory, Arc::clone(layout)), landmark, arch, clock);
            Startup::Running(VmStart { kind, version, ..VmStart::default() }, inspector)
        };
        Some(Box::new(VmReader::new((memory, clock), landmark, "JavaScript", start)))
    }
}
