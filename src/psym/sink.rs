//! Where `psym` writes: one output, or a new file for each stream when it rotates.

use std::io::{self, Write};
use std::path::PathBuf;

use perfpipe_formats::{End, Header};
use perfpipe_symbolizer::Sink;

use crate::shell::{Content, Messages, Output, Status, expand_pattern};

const CONTENT: Content<'_> = Content::NamedStream("psym | pfold | flamegraph > out.svg");

pub(super) struct Files {
    output: Option<Output>,
    /// The name of the files to rotate through.
    pattern: Option<PathBuf>,
    begun: u64,
    nowhere: io::Sink,
    messages: Messages,
}

impl Files {
    pub(super) fn new(
        path: Option<PathBuf>,
        rotates: bool,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let (nowhere, messages) = (io::sink(), messages.clone());
        let mut files = Self { output: None, pattern: None, begun: 0, nowhere, messages };
        match path {
            Some(pattern) if rotates && pattern.as_os_str() != "-" => {
                files.pattern = Some(pattern);
                // A folder that cannot be written is better found now than at the first sample.
                files.next_file(0)?;
            }
            path => files.output = Some(Output::new(path.as_deref(), CONTENT, &files.messages)?),
        }
        Ok(files)
    }

    pub(super) fn finish(self, status: Status) -> anyhow::Result<Status> {
        self.output.map_or(Ok(status), |output| output.finish(status))
    }

    fn next_file(&self, wall_ns: u64) -> anyhow::Result<Option<Output>> {
        let Some(pattern) = &self.pattern else { return Ok(None) };
        let (number, time) = (format!("{:06}", self.begun), (wall_ns / 1_000_000).to_string());
        let fill = |number, time| expand_pattern(pattern, &[(b'n', number), (b't', time)]);
        let mut path = fill(&number, &time)?;
        // Each file needs a name of its own, and perf.data seldom has the time of day.
        if path == fill("next", if wall_ns == 0 { &time } else { "later" })? {
            path.as_mut_os_string().push(format!(".{number}"));
        }
        Output::at(Some(&path), CONTENT, &self.messages).map(Some)
    }
}

impl Sink for Files {
    fn begin(&mut self, header: &Header) -> io::Result<()> {
        if let Some(next) = self.next_file(header.wall_start_ns).map_err(io::Error::other)? {
            self.output = Some(next);
            self.begun += 1;
        }
        Ok(())
    }

    fn output(&mut self) -> &mut dyn Write {
        match &mut self.output {
            Some(output) => output,
            None => &mut self.nowhere,
        }
    }

    fn end(&mut self, end: &End) -> io::Result<()> {
        let status = if end.cut.is_empty() { Status::SUCCESS } else { Status::TROUBLE };
        let rotated = self.output.take_if(|_| self.pattern.is_some());
        rotated.map_or(Ok(()), |it| it.finish(status).map(drop).map_err(io::Error::other))
    }

    fn warn(&mut self, text: &str) {
        self.messages.warn(text);
    }
}
