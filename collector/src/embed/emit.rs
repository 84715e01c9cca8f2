//! Where the parts of the embedder send their records.

use std::io;

use perfpipe_formats::raw::Record;

/// Takes the records that go into the stream.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Record) -> io::Result<()>;
