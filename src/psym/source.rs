//! Chooses the reader for an input: a raw stream, or perf.data.

use perfpipe_collector::embed::PerfDataEnricher;
use perfpipe_formats::raw::{self, DeferredStack, Record, Source, Step};
use perfpipe_formats::{Error, Header, InputKind, perf_data};

use crate::shell::{Input, Messages};

pub(super) fn open(input: Input, messages: &Messages) -> Result<Box<dyn Source>, Error> {
    if input.kind != InputKind::PerfData {
        return Ok(Box::new(raw::Reader::new(input)));
    }
    let (reader, metadata) = match input.regular_file() {
        Some(file) => (perf_data::Reader::from_file(file.try_clone()?), Some(file.metadata()?)),
        None => (perf_data::Reader::from_pipe(input), None),
    };
    Ok(Box::new(Announcing(PerfDataEnricher::new(reader, metadata), messages.clone())))
}

/// Says a translation's notices aloud. Those of a raw stream, `pcollect` has said.
struct Announcing<S>(S, Messages);

impl<S: Source> Source for Announcing<S> {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        self.0.open()
    }

    fn step(&mut self) -> Step {
        let step = self.0.step();
        if let Step::Record(Record::Notice(notice)) = &step {
            self.1.warn(&notice.text);
        }
        step
    }

    fn is_drained(&self) -> bool {
        self.0.is_drained()
    }

    fn take_deferred(&mut self) -> Option<DeferredStack> {
        self.0.take_deferred()
    }
}
