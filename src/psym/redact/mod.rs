//! Takes out of a recording what a named stream must not hold unless the user asks for it: a
//! command's arguments, the contents of buffers, and registers that a system call does not take.

mod command_line;
mod fields;

use perfpipe_formats::raw::{DeferredStack, Record, Source, Step};
use perfpipe_formats::{Error, Header};

use crate::args::private::PrivateArgs;
use crate::shell::Messages;
use fields::FieldRedactor;

pub(super) struct Redacting {
    source: Box<dyn Source>,
    /// What `psym`'s own flags keep. A recording adds what `pcollect`'s flags did.
    kept: PrivateArgs,
    fields: Option<FieldRedactor>,
    messages: Messages,
}

impl Redacting {
    pub(super) fn new(source: Box<dyn Source>, kept: PrivateArgs, messages: &Messages) -> Self {
        Self { source, kept, fields: None, messages: messages.clone() }
    }
}

impl Source for Redacting {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        let Some(mut header) = self.source.open()? else { return Ok(None) };
        let (public_words, recorded_with) = command_line::parse(&header);
        if !(self.kept.args || recorded_with.args) {
            header.command_line.truncate(public_words);
        }
        self.fields = None;
        if !(self.kept.data || recorded_with.data) {
            let left_out = fields::remove_private(&mut header.events).join(", ");
            if !left_out.is_empty() {
                self.messages.note(format_args!(
                    "these fields can hold private data, and are left out without --data: {left_out}"
                ));
            }
            self.fields = Some(FieldRedactor::new(&header));
        }
        Ok(Some(header))
    }

    fn step(&mut self) -> Step {
        let mut step = self.source.step();
        match (&mut step, &mut self.fields) {
            (Step::Record(Record::Sample(sample)), Some(fields)) => fields.redact(sample),
            (Step::Record(record), Some(fields)) => fields.follow(record),
            _ => {}
        }
        step
    }

    fn is_drained(&self) -> bool {
        self.source.is_drained()
    }

    fn take_deferred(&mut self) -> Option<DeferredStack> {
        self.source.take_deferred()
    }
}
