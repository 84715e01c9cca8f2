//! Where `psym` writes: one output, or a new file for each stream when it rotates.

use std::io::{self, Write};
use std::path::Path;

use perfpipe_formats::{End, Header};
use perfpipe_symbolizer::Sink;

use super::parts::{Parts, RotationArgs};
use super::stream_file::{CONTENT, StreamFile};
use crate::shell::{Messages, Output, Status};

pub(super) struct Files {
    outputs: Outputs,
    messages: Messages,
}

enum Outputs {
    One(StreamFile),
    Parts(Box<Parts>),
}

impl Files {
    pub(super) fn new(
        path: Option<&Path>,
        rotation: &RotationArgs,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let outputs = match path {
            Some(pattern) if rotation.rotate.is_some() && pattern.as_os_str() != "-" => {
                Outputs::Parts(Parts::new(pattern, rotation, messages)?.into())
            }
            path => {
                anyhow::ensure!(
                    !rotation.needs_files(),
                    "--keep and --on-rotate need files, not -o -"
                );
                Outputs::One(StreamFile::new(Output::new(path, CONTENT, messages)?, path)?)
            }
        };
        Ok(Self { outputs, messages: messages.clone() })
    }

    pub(super) fn finish(self, status: Status) -> anyhow::Result<Status> {
        match self.outputs {
            Outputs::One(file) => file.finish(status),
            Outputs::Parts(parts) => Ok(parts.finish(status)),
        }
    }
}

impl Sink for Files {
    fn begin(&mut self, header: &Header) -> io::Result<()> {
        if let Outputs::Parts(parts) = &mut self.outputs {
            parts.begin_part(header);
        }
        Ok(())
    }

    fn output(&mut self) -> &mut dyn Write {
        match &mut self.outputs {
            Outputs::One(file) => file,
            Outputs::Parts(parts) => parts,
        }
    }

    fn end(&mut self, end: &End) -> io::Result<()> {
        if let Outputs::Parts(parts) = &mut self.outputs {
            parts.end_part(end);
        }
        Ok(())
    }

    fn restart_notice(&mut self) -> Option<String> {
        match &mut self.outputs {
            Outputs::One(_) => None,
            Outputs::Parts(parts) => parts.notice_for_retry(),
        }
    }

    fn warn(&mut self, text: &str) {
        self.messages.warn(text);
    }
}
