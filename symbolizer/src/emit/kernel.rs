//! Names kernel addresses from the symbols in the stream, and from a vmlinux if one matches.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use perfpipe_binary::{Binary, LinkAddress};
use perfpipe_formats::Header;
use perfpipe_formats::named::{Frame, FrameId, Module, ModuleId, ModuleKind};
use perfpipe_formats::raw::{KernelImage, KernelSymbol};
use rustc_hash::FxHashMap;

use super::ranges::Ranges;
use super::stream::Stream;
use crate::options::Options;

/// While a thread is in one of these, its old program is gone or going, and has no stack to show.
const WITHOUT_PROGRAM: [&str; 4] =
    ["do_exit", "begin_new_exec", "load_elf_binary", "schedule_tail"];

struct Vmlinux {
    binary: Arc<Binary>,
    path: PathBuf,
    /// The run-time address of an instruction, less its link-time address.
    displacement: u64,
}

pub(super) struct Kernel {
    options: Options,
    release: String,
    image: KernelImage,
    modules: Ranges<KernelImage>,
    symbols: Ranges<KernelSymbol>,
    /// Looked for when the first kernel frame is named.
    vmlinux: Option<Option<Vmlinux>>,
    /// By address, and whether it is a return address.
    ids: FxHashMap<(u64, bool), FrameId>,
}

impl Kernel {
    pub(super) fn new(header: &Header, options: &Options) -> Self {
        let (image, modules, symbols, ids) = Default::default();
        let (options, release) = (options.clone(), header.kernel.clone());
        Self { options, release, image, modules, symbols, vmlinux: None, ids }
    }

    pub(super) fn add_image(&mut self, image: KernelImage) {
        if image.module.is_empty() {
            (self.image, self.vmlinux) = (image, None);
        } else {
            let range = image.address..image.address.saturating_add(image.length);
            self.modules.clear(range.clone());
            self.modules.insert(range, image);
        }
    }

    pub(super) fn add_symbol(&mut self, symbol: KernelSymbol) {
        let range = symbol.address..symbol.address.saturating_add(symbol.length);
        if self.symbols.get(range.start).is_some()
            || self.symbols.get(range.end.wrapping_sub(1)).is_some()
        {
            self.ids.clear();
        }
        self.symbols.clear(range.clone());
        if !symbol.name.is_empty() {
            self.symbols.insert(range, symbol);
        }
    }

    pub(super) fn forget_definitions(&mut self) {
        self.ids.clear();
    }

    /// Whether a thread with this kernel stack is between two programs, or past its last.
    pub(super) fn has_no_program(&self, chain: &[u64]) -> bool {
        let mut symbols = chain.iter().filter_map(|&at| self.symbols.get(at.wrapping_sub(1)));
        symbols.any(|(_, symbol)| WITHOUT_PROGRAM.contains(&symbol.name.as_str()))
    }

    /// The frame of the instruction at `address`.
    pub(super) fn frame(
        &mut self,
        stream: &mut Stream<'_, '_>,
        address: u64,
    ) -> io::Result<FrameId> {
        self.cached(stream, address, false)
    }

    /// The frame of a caller in the kernel's chain.
    pub(super) fn caller(
        &mut self,
        stream: &mut Stream<'_, '_>,
        address: u64,
    ) -> io::Result<FrameId> {
        self.cached(stream, address, true)
    }

    fn cached(
        &mut self,
        stream: &mut Stream<'_, '_>,
        pc: u64,
        is_caller: bool,
    ) -> io::Result<FrameId> {
        if let Some(&id) = self.ids.get(&(pc, is_caller)) {
            return Ok(id);
        }
        // A chain does not mark the code that an interrupt stopped. It shows only at a function's
        // first instruction, which no call returns to.
        let is_stopped = !is_caller || self.symbols.get(pc).is_some_and(|(start, _)| start == pc);
        let frame = self.describe(stream, pc.wrapping_sub(u64::from(!is_stopped)))?;
        let id = stream.writer.frame(frame)?;
        self.ids.insert((pc, is_caller), id);
        Ok(id)
    }

    fn describe(&mut self, stream: &mut Stream<'_, '_>, address: u64) -> io::Result<Frame> {
        if self.vmlinux.is_none() {
            self.vmlinux = Some(self.find_vmlinux(stream)?);
        }
        let symbol = self.symbols.get(address).map(|(_, symbol)| symbol);
        let loaded = self.modules.get(address).map(|(_, image)| image);
        let module_name = symbol.map(|it| &it.module).or(loaded.map(|it| &it.module));
        let vmlinux = self.vmlinux.as_ref().and_then(Option::as_ref);
        let (module, displacement) = match module_name.filter(|name| !name.is_empty()) {
            Some(name) => {
                let build_id = loaded.map_or(&[][..], |image| &image.build_id);
                (define_module(stream, name, &[], build_id)?, 0)
            }
            None => {
                let path = vmlinux.map_or(&[][..], |it| it.path.as_os_str().as_bytes());
                let module = define_module(stream, "kernel", path, &self.image.build_id)?;
                let displacement = vmlinux.map_or(0, |it| it.displacement);
                let link = LinkAddress(address.wrapping_sub(displacement));
                if let Some(names) =
                    vmlinux.and_then(|it| it.binary.names(link, self.options.inline))
                {
                    return stream.named_frame(module, link.0, &names);
                }
                (module, displacement)
            }
        };
        let link = address.wrapping_sub(displacement);
        if let Some(symbol) = symbol {
            let start = symbol.address.wrapping_sub(displacement);
            return stream.plain_frame(module, link, start, &symbol.name);
        }
        if !self.image.unnamed_because.is_empty() {
            stream.warn(format!("kernel frames have no names: {}", self.image.unnamed_because))?;
        }
        // Without symbols nothing tells one function from the next, so all share a name.
        let name = stream.writer.tables().module_name(module).to_owned();
        Ok(Frame { unnamed: true, ..stream.plain_frame(module, link, link, &name)? })
    }

    fn find_vmlinux(&self, stream: &mut Stream<'_, '_>) -> io::Result<Option<Vmlinux>> {
        let KernelImage { build_id, address, anchor, .. } = &self.image;
        let search = &self.options.search;
        let (path, binary) = match &self.options.vmlinux {
            Some((path, binary))
                if build_id.is_empty() || build_id == binary.image().build_id() =>
            {
                (path.clone(), Arc::clone(binary))
            }
            Some((path, _)) => {
                let path = path.display();
                stream.warn(format!(
                    "{path} is not used: its build id is not the recorded kernel's"
                ))?;
                return Ok(None);
            }
            None => match search.vmlinux(build_id, &self.release) {
                Some((path, image)) => {
                    let binary = Arc::new(Binary::new(image, &path, Arc::clone(search)));
                    (path, binary)
                }
                None => return Ok(None),
            },
        };
        let Some(link) = binary.symbol_address(anchor).filter(|_| *address != 0) else {
            let path = path.display();
            stream.warn(format!("{path} is not used: where the kernel was loaded is not known"))?;
            return Ok(None);
        };
        Ok(Some(Vmlinux { binary, path, displacement: address.wrapping_sub(link.0) }))
    }
}

fn define_module(
    stream: &mut Stream<'_, '_>,
    name: &str,
    path: &[u8],
    build_id: &[u8],
) -> io::Result<ModuleId> {
    let name = stream.writer.string(&format!("[{name}]"))?;
    let (path, build_id) = (path.to_vec(), build_id.to_vec());
    stream.writer.module(&Module { name, path, build_id, kind: ModuleKind::Kernel.into() })
}
