//! Joins an image to its symbols, debug info and Go tables.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::code::Accesses;
use crate::dwarf::Dwarf;
use crate::frames::FrameIndexes;
use crate::go::Go;
use crate::image::{Image, ImageError, unpack_xz};
use crate::search::{DebugFile, DebugSearch, Finder};
use crate::symbols::Symbols;
use crate::{GoFrame, LinkAddress, Names, SourceLocation, Symbol};

/// A program or library together with its debug info. Nothing is read until it is asked for.
pub struct Binary {
    pub(crate) image: Arc<Image>,
    finder: Arc<Finder>,
    separate: OnceLock<Option<DebugFile>>,
    symbols: OnceLock<Symbols>,
    dwarf: OnceLock<Option<Dwarf>>,
    go: OnceLock<Option<Go>>,
    pub(crate) frame_indexes: FrameIndexes,
    pub(crate) accesses: Accesses,
}

impl Binary {
    /// `path` is where the profiled system had `image`; debug files may lie beside it.
    pub fn new(image: Image, path: &Path, search: Arc<DebugSearch>) -> Self {
        Self::of_shared(Arc::new(image), path, search)
    }

    fn of_shared(image: Arc<Image>, path: &Path, search: Arc<DebugSearch>) -> Self {
        Self {
            image,
            finder: Arc::new(Finder::new(path, search)),
            separate: OnceLock::new(),
            symbols: OnceLock::new(),
            dwarf: OnceLock::new(),
            go: OnceLock::new(),
            frame_indexes: FrameIndexes::default(),
            accesses: Accesses::default(),
        }
    }

    /// The same file, whose debug info is looked for anew with `search`.
    pub fn with_search(&self, search: Arc<DebugSearch>) -> Self {
        Self::of_shared(Arc::clone(&self.image), self.finder.binary(), search)
    }

    /// Offers a debug file of any kind that came with the recording. It is used if it matches,
    /// and if it arrives before the first lookup that needs it.
    #[doc(hidden)]
    pub fn add_debug_file(&self, path: &Path, image: Image) {
        self.finder.give(path, image);
    }

    /// The file that ran.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The separate debug file of a stripped binary, if there is one.
    #[doc(hidden)]
    pub fn debug_image(&self) -> Option<&Image> {
        self.separate().map(|file| &*file.image)
    }

    /// The function that covers `address`, by the symbol tables alone.
    pub fn symbol(&self, address: LinkAddress) -> Option<Symbol> {
        let LinkAddress(address) = address;
        self.go()
            .and_then(|go| go.symbol(&self.image, address))
            .or_else(|| self.symbols().bounded(address))
            .or_else(|| self.symbols().unsized_label(address))
    }

    /// The address of the symbol that the linker knows as `name`.
    pub fn symbol_address(&self, name: &str) -> Option<LinkAddress> {
        let in_go = || self.go()?.symbols(&self.image).find(|symbol| symbol.name == name);
        self.symbols().address_of(name).map(LinkAddress).or_else(|| Some(in_go()?.start))
    }

    /// The function, file and line at `address`, and with `inline` the calls inlined there.
    pub fn names(&self, address: LinkAddress, inline: bool) -> Option<Names> {
        let LinkAddress(address) = address;
        if let Some(names) = self.go().and_then(|go| go.names(&self.image, address, inline)) {
            return Some(names);
        }
        if let Some((start, twins)) = self.symbols().twins(address) {
            let locations = vec![SourceLocation { function: list(&twins), file: None, line: 0 }];
            return Some(Names { start, locations, is_merged: true });
        }
        let symbol = self.symbols().bounded(address);
        let source = self.dwarf().and_then(|it| it.source(address, inline, symbol.is_none()));
        let unknown = || vec![SourceLocation { function: String::new(), file: None, line: 0 }];
        let (start, mut locations) =
            source.map_or_else(|| (None, unknown()), |it| (it.start, it.locations));
        let real = locations.first_mut()?;
        if let Some(start) = start.filter(|_| !real.function.is_empty()) {
            return Some(Names { start: LinkAddress(start), locations, is_merged: false });
        }
        let symbol = symbol.or_else(|| self.symbols().unsized_label(address))?;
        real.function = symbol.name;
        Some(Names { start: symbol.start, locations, is_merged: false })
    }

    /// The names at `address` in merged functions, given that the one called is `function`.
    pub fn names_as(&self, address: LinkAddress, inline: bool, function: &str) -> Option<Names> {
        let (start, twins) = self.symbols().twins(address.0)?;
        let function = twins.into_iter().find(|twin| twin == function)?;
        // A linker keeps the inlined calls of one twin, and the lines of them all.
        let source = self.dwarf().and_then(|dwarf| dwarf.source(address.0, inline, true));
        let own = source.map(|it| it.locations).filter(|it| it[0].function == function);
        let mut locations = own.unwrap_or(vec![SourceLocation { function, file: None, line: 0 }]);
        let innermost = locations.last_mut()?;
        (innermost.file, innermost.line) = (None, 0);
        Some(Names { start, locations, is_merged: false })
    }

    /// The function that the source calls in the call whose last byte is at `call`, if debug info
    /// says. In merged functions it says so for only one of them, and is not asked.
    pub fn callee_name(&self, LinkAddress(call): LinkAddress) -> Option<String> {
        self.dwarf().filter(|_| self.symbols().twins(call).is_none())?.callee_name(call)
    }

    /// The paths of the debug files that this binary uses: separate, dwz's, `.dwp` and `.dwo`.
    pub fn debug_files(&self) -> Vec<PathBuf> {
        let others = self.dwarf().map(Dwarf::other_files).unwrap_or_default();
        let mut paths: Vec<_> =
            self.separate().into_iter().chain(&others).map(|it| it.path.clone()).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// The static variable that covers `address`.
    pub fn variable(&self, address: LinkAddress) -> Option<Symbol> {
        self.symbols().variable(address.0)
    }

    /// How to find the caller of the Go code at `address`.
    #[doc(hidden)]
    pub fn go_frame(&self, address: LinkAddress) -> Option<GoFrame> {
        self.go()?.frame(&self.image, address.0)
    }

    pub(crate) fn separate(&self) -> Option<&DebugFile> {
        let is_stripped = || !self.image.has_section(".debug_info");
        self.separate
            .get_or_init(|| is_stripped().then(|| self.finder.separate(&self.image))?)
            .as_ref()
    }

    pub(crate) fn go(&self) -> Option<&Go> {
        self.go.get_or_init(|| Go::find(&self.image)).as_ref()
    }

    pub(crate) fn dwarf(&self) -> Option<&Dwarf> {
        let find = || {
            let own =
                DebugFile { path: self.finder.binary().to_owned(), image: self.image.clone() };
            let file = self.separate().cloned().unwrap_or(own);
            file.image.has_section(".debug_info").then(|| Dwarf::new(file, self.finder.clone()))
        };
        self.dwarf.get_or_init(find).as_ref()
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let separate = self.separate().map(|file| &file.image);
            let mut images = separate.into_iter().chain([&self.image]);
            let full = images.find(|image| image.has_section(".symtab")).cloned();
            let rest = full.is_none().then(|| self.mini_debug_info()).flatten();
            Symbols::new(self.image.clone(), full, rest)
        })
    }

    /// The small ELF file with a symbol table that Fedora and others leave in stripped binaries.
    fn mini_debug_info(&self) -> Option<Image> {
        let packed = self.image.section(".gnu_debugdata")?.bytes;
        let unpacked = unpack_xz(packed).map_err(ImageError::from);
        let warn = |error| {
            let binary = self.finder.binary().display();
            self.finder.warn(&format!("ignoring the MiniDebugInfo of {binary}: {error}"));
        };
        unpacked.and_then(|bytes| Image::from_bytes(bytes.into())).map_err(warn).ok()
    }
}

/// One name for merged functions, of which there can be thousands.
fn list(twins: &[String]) -> String {
    const LISTED: usize = 8;
    match twins.split_at_checked(LISTED) {
        Some((listed, rest @ [_, _, ..])) => format!("{}|[{} more]", listed.join("|"), rest.len()),
        _ => twins.join("|"),
    }
}
