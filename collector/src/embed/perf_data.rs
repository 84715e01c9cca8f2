//! Does for a recording of perf's what the embedder does for a live one, as far as
//! this machine can still vouch for it.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use perfpipe_binary::{archive, build_id, file_io, open_regular};
use perfpipe_formats::raw::{DeferredStack, JitFormat, KernelImage, Mapping, Record, Source, Step};
use perfpipe_formats::{End, Error, Header};
use rustc_hash::FxHashMap;

use super::emit::Emit;
use super::jit::{self, JitProcesses, PerfMapLocation, Tail};
use super::ksyms::{self, KernelSymbols};
use super::{files, vdso};
use crate::sys::vdso::own_vdso;

/// Adds kernel names, the vDSO, perf maps and jitdumps to the records of a perf.data.
pub struct PerfDataEnricher<S> {
    source: S,
    file: Option<Metadata>,
    additions: Option<Additions>,
    ready: VecDeque<Record>,
    end: Option<End>,
}

/// What is known about the open recording.
struct Additions {
    header: Header,
    /// The folder in which perf saves files by build id.
    cache: Option<PathBuf>,
    image: KernelImage,
    /// Made when it is first needed, since that reads `/proc/kallsyms`.
    kernel: Option<KernelSymbols>,
    /// The number of each vDSO, or 0, by its build id and whether it is 32-bit.
    vdsos: FxHashMap<(Vec<u8>, bool), u64>,
    /// What the mapped files without a build id are, by their inode, path and offset.
    contents: FxHashMap<(u64, Vec<u8>, u64), Contents>,
    last_number: u64,
    location: PerfMapLocation,
    /// When the recording was last written to.
    ended: Option<SystemTime>,
    jit: JitProcesses,
}

#[derive(Clone, Copy)]
enum Contents {
    /// An ELF file, or else one that is not there to be looked at. `psym` judges it.
    Image,
    Generated,
    /// A library at this offset of an archive, which has been sent with this number.
    Member {
        start: u64,
        number: u64,
    },
}

impl<S: Source> PerfDataEnricher<S> {
    /// Perf maps are believed if they belong to root, to this user, or to the owner of `file`, the
    /// perf.data. A binary without a build id is not believed if it is newer than that.
    pub fn new(source: S, file: Option<Metadata>) -> Self {
        Self { source, file, additions: None, ready: VecDeque::new(), end: None }
    }
}

impl<S: Source> Source for PerfDataEnricher<S> {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        let header = self.source.open()?;
        self.additions = header.clone().map(|header| Additions::new(header, self.file.as_ref()));
        Ok(header)
    }

    fn step(&mut self) -> Step {
        loop {
            if let Some(record) = self.ready.pop_front() {
                return Step::Record(record);
            }
            if let Some(end) = self.end.take() {
                return Step::End(end);
            }
            let may_wait = self.source.is_drained();
            let step = self.source.step();
            let Some(additions) = &mut self.additions else { return step };
            let emit = &mut |record| {
                self.ready.push_back(record);
                Ok(())
            };
            // Only `emit` can fail, and this one does not.
            let _ = match step {
                Step::Record(record) if may_wait => {
                    additions.jit.poll_all(emit).and_then(|()| additions.pass(record, emit))
                }
                Step::Record(record) => additions.pass(record, emit),
                Step::End(end) => {
                    self.end = Some(end);
                    additions.jit.poll_all(emit)
                }
            };
        }
    }

    fn is_drained(&self) -> bool {
        self.ready.is_empty() && self.end.is_none() && self.source.is_drained()
    }

    fn take_deferred(&mut self) -> Option<DeferredStack> {
        self.source.take_deferred()
    }
}

impl Additions {
    fn new(header: Header, file: Option<&Metadata>) -> Self {
        let named = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        Self {
            jit: JitProcesses::recorded(&header),
            header,
            cache: named.or_else(|| Some(std::env::home_dir()?.join(".debug"))),
            image: KernelImage::default(),
            kernel: None,
            vdsos: FxHashMap::default(),
            contents: FxHashMap::default(),
            last_number: 0,
            location: PerfMapLocation::shared(file.map(Metadata::uid)),
            ended: file.and_then(|file| file.modified().ok()),
        }
    }

    fn pass(&mut self, mut record: Record, emit: Emit<'_>) -> io::Result<()> {
        self.jit.before(&record, emit)?;
        match record {
            Record::KernelImage(image) if image.module.is_empty() => {
                self.image = image;
                return Ok(());
            }
            Record::KernelImage(module) => {
                self.kernel().add_module(module);
                return Ok(());
            }
            Record::KernelSymbol(symbol) => return self.kernel().announce(symbol, emit),
            Record::Sample(ref sample) if ksyms::is_needed_by(sample) => {
                self.kernel().before(sample, emit)?;
            }
            Record::Mapping(ref mut mapping) if !mapping.data => self.map(mapping, emit)?,
            Record::Exit(exit) if exit.pid == exit.tid => self.jit.forget_if_sampled(exit.pid),
            _ => {}
        }
        emit(record)
    }

    fn kernel(&mut self) -> &mut KernelSymbols {
        self.kernel.get_or_insert_with(|| {
            KernelSymbols::recorded(self.image.clone(), &self.header, self.cache.as_deref())
        })
    }

    fn map(&mut self, mapping: &mut Mapping, emit: Emit<'_>) -> io::Result<()> {
        let location = || Arc::new(self.location.for_child(mapping.pid));
        if mapping.is_anonymous() || mapping.path.starts_with(b"/memfd:") {
            self.jit.add_code(mapping.pid, location());
        } else if jit::is_dump(&mapping.path) {
            let path = files::path_of(mapping).to_owned();
            let open = move || Tail::new(&open_regular(&path)?, JitFormat::Jitdump);
            if let Ok(Ok(dump)) = file_io::run(files::path_of(mapping), open) {
                self.jit.add_dump(mapping, dump, location());
            }
        } else if mapping.path == vdso::NAME {
            mapping.file = self.send_vdso(mapping, emit)?;
        } else if mapping.build_id.is_empty() {
            mapping.modified_ns = self.time_before_rewrite(mapping).unwrap_or_default();
            match self.contents_of(mapping, emit)? {
                Contents::Image => {}
                Contents::Generated => {
                    mapping.generated = true;
                    self.jit.add_code(mapping.pid, Arc::new(self.location.for_child(mapping.pid)));
                }
                Contents::Member { start, number } => {
                    files::move_to_member(mapping, start);
                    mapping.file = number;
                }
            }
        }
        Ok(())
    }

    fn contents_of(&mut self, mapping: &Mapping, emit: Emit<'_>) -> io::Result<Contents> {
        let key = (mapping.inode, mapping.path.clone(), mapping.offset);
        if let Some(&contents) = self.contents.get(&key) {
            return Ok(contents);
        }
        let (path, &Mapping { inode, offset, .. }) = (files::path_of(mapping).to_owned(), mapping);
        let unless_elf = file_io::run(files::path_of(mapping), move || {
            let file = open_regular(&path).ok()?;
            let is_other =
                file.metadata().ok()?.ino() == inode && build_id::of_file(&file).is_none();
            is_other.then(|| archive::member_at(&file, offset))
        });
        let contents = match unless_elf.ok().flatten().filter(|_| mapping.modified_ns == 0) {
            None => Contents::Image,
            Some(None) => Contents::Generated,
            Some(Some((start, image))) => {
                Contents::Member { start, number: self.send(&image, emit)? }
            }
        };
        self.contents.insert(key, contents);
        Ok(contents)
    }

    /// Sends `image`, and returns its number.
    fn send(&mut self, image: &Bytes, emit: Emit<'_>) -> io::Result<u64> {
        self.last_number += 1;
        files::send_bytes(self.last_number, image, emit).map(|()| self.last_number)
    }

    /// If the mapped file is newer than the recording, the latest time that it can have had then.
    /// Its inode would not tell, since a rebuilt file often gets the same.
    fn time_before_rewrite(&self, mapping: &Mapping) -> Option<u64> {
        let path = files::path_of(mapping).to_owned();
        let metadata = file_io::run(files::path_of(mapping), move || fs::metadata(path));
        let modified = metadata.ok()?.ok()?.modified().ok()?;
        let ended = self.ended.filter(|&ended| modified > ended)?;
        Some(ended.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
    }

    /// Sends the image the first time, and returns its number, or 0 if it is nowhere to be had.
    fn send_vdso(&mut self, mapping: &Mapping, emit: Emit<'_>) -> io::Result<u64> {
        let key = (mapping.build_id.clone(), vdso::is_32_bit(mapping));
        if let Some(&number) = self.vdsos.get(&key) {
            return Ok(number);
        }
        let image = self.own_vdso(mapping).or_else(|| self.saved_vdso(&mapping.build_id));
        let number = image.map_or(Ok(0), |image| self.send(&image, emit))?;
        self.vdsos.insert(key, number);
        Ok(number)
    }

    fn own_vdso(&self, mapping: &Mapping) -> Option<Bytes> {
        let image = own_vdso().filter(|_| !vdso::is_32_bit(mapping))?;
        let is_the_one = if mapping.build_id.is_empty() {
            ksyms::is_running_image(&self.image, &self.header)
        } else {
            build_id::of_bytes(image)? == mapping.build_id
        };
        is_the_one.then(|| Bytes::from_static(image))
    }

    fn saved_vdso(&self, build_id: &[u8]) -> Option<Bytes> {
        let folder = self.cache.as_ref()?.join(build_id::link(build_id)?);
        let mut image = Vec::new();
        open_regular(&folder.join("vdso"))
            .ok()?
            .take(vdso::MOST_BYTES)
            .read_to_end(&mut image)
            .ok()?;
        (build_id::of_bytes(&image)? == build_id).then(|| image.into())
    }
}
