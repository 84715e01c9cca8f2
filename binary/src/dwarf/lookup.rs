//! Looks up the unit, function, inlined calls and line at an address.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_sites;
use super::functions::{Calls, Function, Functions, Instance};
use super::intervals::{Intervals, Unsorted};
use super::lines::{Lines, Position};
use super::split::{Package, Split};
use super::unit::{Cache, FOR_NAMES, File, Need, Node, Unit};
use crate::image::Image;
use crate::search::{DebugFile, Finder};
use crate::{SourceLocation, lock};

/// A compressed section of this size is worth a thread.
const PARALLEL_BYTES: u64 = 32 << 10;
/// Units that are tried at one address. More than one claims it when functions were merged.
const UNITS_AT_ADDRESS: usize = 16;

/// What has been read of one unit that has code.
pub(super) struct Code {
    pub(super) offset: usize,
    lines: OnceLock<Lines>,
    functions: OnceLock<Functions>,
    split: OnceLock<Option<Split>>,
}

/// What DWARF says about an address.
pub(crate) struct SourceLines {
    /// Where the function's code starts, if DWARF knows the function.
    pub(crate) start: Option<u64>,
    /// As in [`crate::Names`], but the first has no function's name unless it was asked for.
    pub(crate) locations: Vec<SourceLocation>,
}

pub(crate) struct Dwarf {
    file: DebugFile,
    finder: Arc<Finder>,
    cache: Cache,
    shared: OnceLock<Option<(DebugFile, Cache)>>,
    package: Package,
    /// Units by address, from `.debug_aranges`.
    listed: OnceLock<Intervals<usize>>,
    /// The units that it leaves out. clang writes no such section.
    unlisted: OnceLock<Intervals<usize>>,
    units: Mutex<FxHashMap<usize, Arc<Code>>>,
    has_warned: AtomicBool,
}

impl Dwarf {
    pub(crate) fn new(file: DebugFile, finder: Arc<Finder>) -> Self {
        Self {
            file,
            finder,
            cache: Cache::default(),
            shared: OnceLock::new(),
            package: Package::new(),
            listed: OnceLock::new(),
            unlisted: OnceLock::new(),
            units: Mutex::default(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// The lines at `address`, with the real function's name only if `needs_name`.
    pub(crate) fn source(
        &self,
        address: u64,
        inline: bool,
        needs_name: bool,
    ) -> Option<SourceLines> {
        let code = self.code_at(address)?;
        let lines = self.lines(&code);
        let location = |function: Option<&Instance>, position: Position| SourceLocation {
            function: function.map_or_else(String::new, |it| self.name(&code, it).to_owned()),
            file: lines.path(position.file).map(str::to_owned),
            line: position.line,
        };
        let mut position = lines.at(address).unwrap_or(Position::new(u64::MAX, 0));
        let Some((function, start)) = self.functions(&code).at(address) else {
            return Some(SourceLines { start: None, locations: vec![location(None, position)] });
        };
        let mut locations = Vec::new();
        for call in self.calls(&code, function).at(address) {
            if inline {
                // A call whose name is lost gets no frame; its caller keeps the time.
                let named = location(Some(&call.instance), position);
                locations.extend(Some(named).filter(|it| !it.function.is_empty()));
            }
            position = call.site;
        }
        locations.push(location(needs_name.then_some(&function.instance), position));
        locations.reverse();
        Some(SourceLines { start: Some(start), locations })
    }

    /// The function that the call whose last byte is at `call` names in the source.
    pub(crate) fn callee_name(&self, call: u64) -> Option<String> {
        let code = self.code_at(call)?;
        let caller = self.functions(&code).at(call)?.0.instance.entry;
        self.with_unit(&code, Need::Names, |unit| {
            call_sites::callee_name(unit, caller, call.wrapping_add(1))
        })?
    }

    /// dwz's shared file, and the files of split DWARF.
    pub(crate) fn other_files(&self) -> Vec<DebugFile> {
        let mut files: Vec<_> = self.shared().map(|(file, _)| file.clone()).into_iter().collect();
        // Every skeleton unit refers to this section.
        if self.file.image.has_section(".debug_addr") {
            self.with_file(Need::Names, |file| {
                for unit in file.unit_offsets().iter().filter_map(|&it| file.unit(it).ok()) {
                    let split = Split::find(&unit, &self.package, &self.finder);
                    files.extend(split.map(|split| split.file));
                }
                Ok(())
            });
        }
        files
    }

    pub(super) fn code_at(&self, address: u64) -> Option<Arc<Code>> {
        let in_list = |list: &Intervals<usize>| {
            let offsets = list.covering(address).take(UNITS_AT_ADDRESS);
            let units: Vec<_> = offsets.map(|it| self.code(it.value)).collect();
            let has_function = |code: &&Arc<Code>| self.functions(code).at(address).is_some();
            let has_line = |code: &&Arc<Code>| self.lines(code).at(address).is_some();
            units.iter().find(has_function).or_else(|| units.iter().find(has_line)).cloned()
        };
        in_list(self.listed.get_or_init(|| self.read_listed()))
            .or_else(|| in_list(self.unlisted.get_or_init(|| self.read_unlisted())))
    }

    fn code(&self, offset: usize) -> Arc<Code> {
        let new = || {
            let (lines, functions, split) = Default::default();
            Arc::new(Code { offset, lines, functions, split })
        };
        lock(&self.units).entry(offset).or_insert_with(new).clone()
    }

    fn address_lists(&self) -> gimli::ArangeHeaderIter<super::unit::Slice<'_>> {
        let bytes = self.file.image.contents(".debug_aranges");
        gimli::DebugAranges::new(bytes, gimli::LittleEndian).headers()
    }

    fn read_listed(&self) -> Intervals<usize> {
        let mut ranges = Unsorted::new();
        for list in self.address_lists().map_while(Result::ok) {
            for range in list.entries().map_while(Result::ok).map(|entry| entry.range()) {
                ranges.add(range.begin..range.end, list.debug_info_offset().0);
            }
        }
        ranges.sort()
    }

    fn read_unlisted(&self) -> Intervals<usize> {
        let lists = self.address_lists().map_while(Result::ok);
        let listed: FxHashSet<_> = lists.map(|list| list.debug_info_offset().0).collect();
        let mut ranges = Unsorted::new();
        self.with_file(Need::Names, |file| {
            for header in file.sections.units() {
                let header = header?;
                let offset = header.offset().0;
                if !listed.contains(&offset) {
                    self.check(file.code_of(header).and_then(|code| ranges.add_all(code, offset)));
                }
            }
            Ok(())
        });
        ranges.sort()
    }

    pub(super) fn lines<'a>(&self, code: &'a Code) -> &'a Lines {
        code.lines.get_or_init(|| {
            let read =
                |file: File<'_>| Ok(Lines::read(file.sections, file.whole_unit(code.offset)?));
            self.salvage(self.with_file(Need::Names, read)).unwrap_or_else(Lines::empty)
        })
    }

    pub(super) fn functions<'a>(&self, code: &'a Code) -> &'a Functions {
        code.functions.get_or_init(|| {
            let read = self.with_unit(code, Need::Names, |unit| Functions::read(&unit));
            self.salvage(read).unwrap_or_else(Functions::empty)
        })
    }

    pub(super) fn calls<'a>(&self, code: &Code, function: &'a Function) -> &'a Calls {
        function.calls.get_or_init(|| {
            let entry = function.instance.entry;
            let read = self.with_unit(code, Need::Names, |unit| Calls::read(&unit, entry));
            Box::new(self.salvage(read).unwrap_or_else(Calls::empty))
        })
    }

    fn name<'a>(&self, code: &Code, instance: &'a Instance) -> &'a str {
        let name = instance.name.get_or_init(|| {
            self.with_unit(code, Need::Names, |unit| {
                super::spelling::function_name(&Node::new(unit.into(), instance.entry)?)
            })?
        });
        name.as_deref().unwrap_or_default()
    }

    /// Runs `job` on the unit that has the entries of `code`, wherever they are kept.
    pub(super) fn with_unit<T>(
        &self,
        code: &Code,
        need: Need,
        job: impl FnOnce(Unit<'_>) -> T,
    ) -> Option<T> {
        self.with_file(need, |file| {
            let unit = file.unit(code.offset)?;
            match code.split.get_or_init(|| Split::find(&unit, &self.package, &self.finder)) {
                Some(split) => split.with_unit(&unit, need, job),
                None => Ok(job(unit)),
            }
        })
    }

    pub(super) fn with_file<T>(
        &self,
        need: Need,
        job: impl FnOnce(File<'_>) -> gimli::Result<T>,
    ) -> Option<T> {
        let shared = self.shared();
        let mut sections = self.check(need.sections(&self.file.image))?;
        if let Some((file, _)) = shared {
            sections.set_sup(self.check(need.sections(&file.image))?);
        }
        let shared = shared.map(|(_, cache)| cache);
        self.check(job(File { sections: &sections, cache: &self.cache, shared, skeleton: None }))
    }

    /// dwz's shared file. Everything that reads entries comes here first.
    fn shared(&self) -> Option<&(DebugFile, Cache)> {
        let shared = self.shared.get_or_init(|| {
            let shared = self.finder.shared(&self.file);
            self.decompress([&self.file].into_iter().chain(&shared).map(|file| &*file.image));
            Some((shared?, Cache::default()))
        });
        shared.as_ref()
    }

    /// Decompresses the sections that naming needs, side by side.
    fn decompress<'a>(&self, images: impl Iterator<Item = &'a Image>) {
        let sections: Vec<_> = images.flat_map(|it| FOR_NAMES.map(|id| (it, id.name()))).collect();
        std::thread::scope(|scope| {
            let large = sections.iter().filter(|(it, name)| it.packed_size(name) > PARALLEL_BYTES);
            for (image, name) in large.skip(1) {
                // If no thread can start, the loop below does the work.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || image.section(name));
            }
            for (image, name) in &sections {
                self.check(image.try_section(name));
            }
        });
    }

    /// What could be read before any damage, which is reported.
    fn salvage<T>(&self, read: Option<(T, gimli::Result<()>)>) -> Option<T> {
        let (sound, outcome) = read?;
        self.check(outcome);
        Some(sound)
    }

    /// Warns of the first damage that is found.
    pub(super) fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &result
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            self.finder.warn(&format!(
                "the debug info in {} is damaged, so some lines and inlined calls are missing \
                 ({error}); rebuild or reinstall it",
                self.file.path.display()
            ));
        }
        result.ok()
    }
}
