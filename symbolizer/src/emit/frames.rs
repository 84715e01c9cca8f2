//! Gives each address its frame in the named stream.

use std::io;

use perfpipe_binary::{LinkAddress, Names};
use perfpipe_formats::Header;
use perfpipe_formats::named::{self, Frame, FrameId, ModuleId};
use rustc_hash::FxHashMap;

use super::downloads::Downloads;
use super::generated::Generated;
use super::kernel::Kernel;
use super::script;
use super::stream::Stream;
use crate::address::{ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};
use crate::module::{Content, Module, Naming};
use crate::options::Options;
use crate::runtimes::ScriptFunctions;
use crate::space::AddressSpace;

pub(super) struct Frames {
    pub(super) kernel: Kernel,
    pub(super) generated: Generated,
    pub(super) scripts: ScriptFunctions,
    ids: FxHashMap<ModuleAddress, FrameId>,
    /// The frames in merged functions, whose names depend on their caller.
    merged_ids: FxHashMap<(ModuleAddress, Option<ModuleAddress>), FrameId>,
    /// What the worker of the current chunk has looked up.
    offered: FxHashMap<ModuleAddress, Naming>,
    downloads: Downloads,
    inline: bool,
}

impl Frames {
    pub(super) fn new(header: &Header, options: &Options) -> Self {
        let (generated, scripts, ids, merged_ids, offered) = Default::default();
        Self {
            kernel: Kernel::new(header, options),
            generated,
            scripts,
            ids,
            merged_ids,
            offered,
            downloads: Downloads::default(),
            inline: options.inline,
        }
    }

    pub(super) fn offer(&mut self, names: &mut FxHashMap<ModuleAddress, Naming>) {
        self.offered = std::mem::take(names);
    }

    pub(super) fn forget_definitions(&mut self) {
        self.ids.clear();
        self.merged_ids.clear();
        self.kernel.forget_definitions();
        self.generated.forget_definitions();
        self.downloads.forget_definitions();
    }

    /// Renames the frames whose debug info has been downloaded. At the end, it waits for the rest.
    pub(super) fn apply_downloads(
        &mut self,
        stream: &mut Stream<'_, '_>,
        is_end: bool,
    ) -> io::Result<()> {
        for (module, frames) in self.downloads.take(is_end) {
            if is_end {
                stream.writer.flush()?;
            }
            for (address, id) in frames {
                let (address, naming) = module.downloaded_naming(address, self.inline);
                let frame = in_module(stream, &module, address, naming)?;
                stream.writer.rename(id, frame)?;
            }
        }
        Ok(())
    }

    /// The frame of `unwound`, in a process whose memory at `time_ns` was `space`.
    #[inline]
    pub(super) fn user(
        &mut self,
        stream: &mut Stream<'_, '_>,
        unwound: UnwoundFrame,
        caller: Option<&UnwoundFrame>,
        space: &AddressSpace,
        time_ns: u64,
    ) -> io::Result<FrameId> {
        match (self.ids.get(&unwound.instruction), unwound.instruction.module) {
            (Some(&id), _) => Ok(id),
            (None, ModuleKey::Generated) => {
                self.generated.frame(stream, space, unwound.instruction.address, time_ns)
            }
            (None, ModuleKey::File(_) | ModuleKey::Unmapped) => {
                self.define(stream, unwound, caller, space)
            }
            (None, ModuleKey::Interpreter(serial)) => {
                let mut plain = unwound;
                plain.instruction.module = ModuleKey::File(serial);
                let id = self.user(stream, plain, None, space, time_ns)?;
                let frame = Frame { interpreter: true, ..stream.writer.tables().frame(id).clone() };
                let id = stream.writer.frame(frame)?;
                Ok(*self.ids.entry(unwound.instruction).or_insert(id))
            }
            (None, ModuleKey::Stub { is_hidden }) => {
                let routine = self.scripts.get(unwound.instruction.address);
                let frame = script::stub(stream, routine.map(|it| it.name.as_str()))?;
                let id = stream.writer.frame(Frame { interpreter: is_hidden, ..frame })?;
                Ok(*self.ids.entry(unwound.instruction).or_insert(id))
            }
            (None, ModuleKey::RegExp) => {
                let frame = script::stub(stream, Some("RegExp"))?;
                let id = stream.writer.frame(frame)?;
                Ok(*self.ids.entry(unwound.instruction).or_insert(id))
            }
            (None, ModuleKey::Script(position)) => {
                let function = self.scripts.get(unwound.instruction.address);
                let frame = script::frame(stream, function, position)?;
                let id = stream.writer.frame(frame)?;
                Ok(*self.ids.entry(unwound.instruction).or_insert(id))
            }
        }
    }

    /// The frame of an instruction that no walk has come to, such as the end of a branch.
    pub(super) fn instruction(
        &mut self,
        stream: &mut Stream<'_, '_>,
        address: RunAddress,
        space: &AddressSpace,
        time_ns: u64,
    ) -> io::Result<FrameId> {
        let instruction = match space.area(address) {
            None if (address.0 as i64) < 0 => return self.kernel.frame(stream, address.0),
            None => ModuleAddress { module: ModuleKey::Unmapped, address: address.0 },
            Some(area) => area.module().map_or(
                ModuleAddress { module: ModuleKey::Generated, address: address.0 },
                |it| {
                    let offset = area.file_offset(address);
                    let link = it.binary().and_then(|binary| binary.image().link_address(offset));
                    ModuleAddress {
                        module: it.key(),
                        address: link.map_or(offset.0, |link| link.0),
                    }
                },
            ),
        };
        self.user(stream, UnwoundFrame::at(instruction, address), None, space, time_ns)
    }

    fn define(
        &mut self,
        stream: &mut Stream<'_, '_>,
        unwound: UnwoundFrame,
        caller: Option<&UnwoundFrame>,
        space: &AddressSpace,
    ) -> io::Result<FrameId> {
        let merged_key = (unwound.instruction, caller.map(|caller| caller.instruction));
        if let Some(&id) = self.merged_ids.get(&merged_key) {
            return Ok(id);
        }
        let address = unwound.instruction.address;
        // A frame that was returned to at the first byte of a mapping lies one byte before it.
        let module = [0, 1]
            .into_iter()
            .filter_map(|past| space.module(RunAddress(unwound.address.0.wrapping_add(past))))
            .find(|module| module.key() == unwound.instruction.module);
        let frame = match module {
            Some(module) => {
                let naming = self.offered.remove(&unwound.instruction);
                let naming =
                    naming.unwrap_or_else(|| module.naming(LinkAddress(address), self.inline));
                if let Naming::Known(all @ Names { is_merged: true, .. }) = &naming {
                    let called = caller.and_then(|it| self.as_called(module, address, it, space));
                    let module = define_module(stream, module)?;
                    let frame =
                        stream.named_frame(module, address, called.as_ref().unwrap_or(all))?;
                    let id = stream.writer.frame(frame)?;
                    self.merged_ids.insert(merged_key, id);
                    return Ok(id);
                }
                if !module.has_put_off_download() {
                    in_module(stream, module, address, naming)?
                } else if module.is_downloaded() {
                    let (address, naming) = module.downloaded_naming(address, self.inline);
                    in_module(stream, module, address, naming)?
                } else {
                    let frame = in_module(stream, module, address, naming)?;
                    let id = stream.writer.frame(Frame { provisional: true, ..frame })?;
                    self.downloads.add(module, address, id);
                    self.ids.insert(unwound.instruction, id);
                    return Ok(id);
                }
            }
            None => {
                Frame { unnamed: true, ..stream.plain_frame(0, address, address, "[unknown]")? }
            }
        };
        let id = stream.writer.frame(frame)?;
        self.ids.insert(unwound.instruction, id);
        Ok(id)
    }

    /// The names at `address` in merged functions, if debug info says which of them `caller` calls.
    fn as_called(
        &self,
        module: &Module,
        address: u64,
        caller: &UnwoundFrame,
        space: &AddressSpace,
    ) -> Option<Names> {
        let call = LinkAddress(caller.instruction.address);
        let callee = space.module(caller.address)?.binary()?.callee_name(call)?;
        module.binary()?.names_as(LinkAddress(address), self.inline, &callee)
    }
}

fn in_module(
    stream: &mut Stream<'_, '_>,
    module: &Module,
    address: u64,
    naming: Naming,
) -> io::Result<Frame> {
    let id = define_module(stream, module)?;
    if let Content::KernelPage = module.content() {
        return stream.plain_frame(id, address, address, &module.name());
    }
    match naming {
        Naming::Known(names) => stream.named_frame(id, address, &names),
        Naming::Unnamed(start) => {
            if let Some(trouble) = module.trouble() {
                stream.warn(format!(
                    "{} {trouble}, so its frames have no names; `pcollect --self-contained` \
                         keeps such files, and --sysroot or --debug-dir finds copies",
                    module.path().display()
                ))?;
            }
            let start = start.map_or(address, |start| start.0);
            let name = format!("{}+{start:#x}", module.name());
            Ok(Frame { unnamed: true, ..stream.plain_frame(id, address, start, &name)? })
        }
    }
}

pub(super) fn define_module(stream: &mut Stream<'_, '_>, module: &Module) -> io::Result<ModuleId> {
    let name = stream.writer.string(&module.name())?;
    let (path, build_id) = (module.path.clone(), module.build_id.clone());
    stream.writer.module(&named::Module { name, path, build_id, ..named::Module::default() })
}
