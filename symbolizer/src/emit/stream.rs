//! The named stream being written, which rotation replaces with the next.

use std::cell::RefCell;
use std::io::{self, Write};

use perfpipe_binary::Names;
use perfpipe_formats::named::{Frame, Location, Module, ModuleId, ModuleKind, Writer};
use perfpipe_formats::{End, Header, Ledger, Notice};
use rustc_hash::FxHashSet;

use crate::options::Sink;

/// Warnings past this many distinct ones are not remembered, and may repeat.
const REMEMBERED_WARNINGS: usize = 4096;

type SharedSink<'a, 'sink> = &'a RefCell<&'sink mut dyn Sink>;

/// Writes to the sink's current output, or nowhere for the stand-in during a rotation.
pub(super) struct ToSink<'a, 'sink>(Option<SharedSink<'a, 'sink>>);

impl Write for ToSink<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.map_or(Ok(bytes.len()), |sink| sink.borrow_mut().output().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.map_or(Ok(()), |sink| sink.borrow_mut().output().flush())
    }
}

pub(super) struct Stream<'a, 'sink> {
    pub(super) writer: Writer<ToSink<'a, 'sink>>,
    sink: SharedSink<'a, 'sink>,
    /// The totals of the streams that rotation has ended.
    earlier: Ledger,
    warned: FxHashSet<String>,
}

impl<'a, 'sink> Stream<'a, 'sink> {
    pub(super) fn begin(sink: SharedSink<'a, 'sink>, header: &Header) -> io::Result<Self> {
        sink.borrow_mut().begin(header)?;
        let writer = Writer::new(ToSink(Some(sink)), header)?;
        Ok(Self { writer, sink, earlier: Ledger::default(), warned: FxHashSet::default() })
    }

    pub(super) fn header(&self) -> &Header {
        self.writer.tables().header()
    }

    /// The time of day at `time_ns`; 0 if it is unknown.
    pub(super) fn wall_ns(&self, time_ns: u64) -> u64 {
        self.header().wall_ns(time_ns).unwrap_or(0)
    }

    /// See [`Sink::restart_notice`].
    pub(super) fn restart_notice(&self) -> Option<String> {
        self.sink.borrow_mut().restart_notice()
    }

    /// Ends this stream at `seam_ns`, which is `wall_ns` since 1970, and begins one that stands alone.
    pub(super) fn rotate(&mut self, seam_ns: u64, wall_ns: u64) -> io::Result<()> {
        let mut header = self.header().clone();
        header.origin_ns.get_or_insert(header.start_ns);
        header.wall_start_ns = wall_ns;
        header.start_ns = seam_ns;
        let writer = std::mem::replace(&mut self.writer, Writer::new(ToSink(None), &header)?);
        let end = End { time_ns: seam_ns, ..End::default() };
        self.earlier.merge(&writer.finish(&end)?.1);
        self.sink.borrow_mut().end(&end)?;
        self.writer = Self::begin(self.sink, &header)?.writer;
        Ok(())
    }

    pub(super) fn finish(mut self, end: &End) -> io::Result<Ledger> {
        self.earlier.merge(&self.writer.finish(end)?.1);
        self.sink.borrow_mut().end(end)?;
        Ok(self.earlier)
    }

    /// Tells the user, and whoever reads the stream later, once.
    pub(super) fn warn(&mut self, text: String) -> io::Result<()> {
        if self.warned.contains(&text) {
            return Ok(());
        }
        if self.warned.len() < REMEMBERED_WARNINGS {
            self.warned.insert(text.clone());
        }
        self.sink.borrow_mut().warn(&text);
        self.writer.notice(&Notice { text })
    }

    /// A module that has no file.
    pub(super) fn virtual_module(&mut self, name: &str, kind: ModuleKind) -> io::Result<ModuleId> {
        let name = self.writer.string(name)?;
        self.writer.module(&Module { name, kind: kind.into(), ..Module::default() })
    }

    /// A frame with one name and no source.
    pub(super) fn plain_frame(
        &mut self,
        module: ModuleId,
        address: u64,
        start: u64,
        name: &str,
    ) -> io::Result<Frame> {
        let locations = vec![Location { function: self.writer.string(name)?, file: 0, line: 0 }];
        let function_offset = address.saturating_sub(start);
        Ok(Frame { module, address, function_offset, locations, ..Frame::default() })
    }

    /// A frame with what debug info says about it.
    pub(super) fn named_frame(
        &mut self,
        module: ModuleId,
        address: u64,
        names: &Names,
    ) -> io::Result<Frame> {
        let locations = names.locations.iter().take(perfpipe_formats::limits::INLINE_DEPTH);
        let locations = locations.map(|location| {
            let function = self.writer.string(&location.function)?;
            let file = self.writer.string(location.file.as_deref().unwrap_or_default())?;
            Ok(Location { function, file, line: location.line })
        });
        let locations = locations.collect::<io::Result<_>>()?;
        let function_offset = address.saturating_sub(names.start.0);
        Ok(Frame { module, address, function_offset, locations, ..Frame::default() })
    }
}
