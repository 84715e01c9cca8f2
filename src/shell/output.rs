//! A tool's `-o FILE`, or its standard output.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, bail};

use super::output_file::OutputFile;
use super::{Messages, Status, expand_pattern};

/// What is written, which decides where it may go and what a failure leaves behind.
#[derive(Clone, Copy, Debug)]
pub enum Content<'a> {
    /// Text or a picture. A half-written file is removed.
    Document,
    /// A binary file that is of use only when whole. A terminal is refused with this example.
    Binary(&'a str),
    /// A named stream. A terminal is refused with this example, and a half-written file is kept.
    NamedStream(&'a str),
    /// A raw stream: the same, and only its owner may read the file.
    RawStream(&'a str),
}

/// An output that is not buffered. A file is created at the first write.
pub struct Output {
    name: String,
    file: Option<File>,
    /// `None` for stdout, a pipe or a device.
    regular: Option<OutputFile>,
    keeps_incomplete: bool,
    messages: Messages,
}

impl Output {
    /// Checks that `path`, or stdout for `None` and `-`, can take `content`. The path's `%` escapes
    /// are expanded.
    pub fn new(
        path: Option<&Path>,
        content: Content<'_>,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let path = path.filter(|path| path.as_os_str() != "-");
        let path = path.map(|pattern| expand_pattern(pattern, &[])).transpose()?;
        Self::at(path.as_deref(), content, messages)
    }

    /// The same for a path whose escapes are expanded already.
    pub fn at(
        path: Option<&Path>,
        content: Content<'_>,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let name = path.map_or("standard output".to_owned(), |path| path.display().to_string());
        let (file, regular) =
            locate(path, content).with_context(|| format!("cannot write to {name}"))?;
        if let Content::Binary(example)
        | Content::NamedStream(example)
        | Content::RawStream(example) = content
            && file.as_ref().is_some_and(File::is_terminal)
        {
            bail!("the output is binary, and this is a terminal: use -o FILE, or `{example}`");
        }
        let keeps_incomplete = matches!(content, Content::NamedStream(_) | Content::RawStream(_));
        Ok(Self { name, file, regular, keeps_incomplete, messages: messages.clone() })
    }

    /// The open file, once there is one. Stdout, pipes and devices are open from the start.
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Puts the file in its place and passes `status` on. With [`Status::TROUBLE`] the output is
    /// incomplete: it is kept, but beside an earlier file rather than over it.
    pub fn finish(mut self, status: Status) -> anyhow::Result<Status> {
        self.opened()?;
        let (Some(mut regular), Some(file)) = (self.regular.take(), &self.file) else {
            return Ok(status);
        };
        if status == Status::TROUBLE {
            self.keep_incomplete(&mut regular, file);
        } else if let Err(error) = regular.install(file) {
            let kept =
                regular.temporary().map(|path| format!(", so the output is {}", path.display()));
            let failure = format!("cannot replace {}{}", self.name, kept.unwrap_or_default());
            return Err(anyhow::Error::new(error).context(failure));
        }
        Ok(status)
    }

    fn opened(&mut self) -> io::Result<&File> {
        if let (None, Some(regular)) = (&self.file, &mut self.regular) {
            self.file = Some(regular.create().map_err(|error| self.explain(&error))?);
        }
        self.file.as_ref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn explain(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", self.name))
    }

    fn keep_incomplete(&self, regular: &mut OutputFile, file: &File) {
        let name = &self.name;
        self.messages.warn(match (regular.recover(file), regular.temporary()) {
            (Err(error), _) => format!("{name} was replaced, and this output is lost: {error}"),
            (Ok(()), None) => format!("the incomplete output is {name}"),
            (Ok(()), Some(path)) => {
                format!("{name} is unchanged; the incomplete output is {}", path.display())
            }
        });
    }
}

fn locate(
    path: Option<&Path>,
    content: Content<'_>,
) -> io::Result<(Option<File>, Option<OutputFile>)> {
    let Some(path) = path else {
        return Ok((Some(io::stdout().as_fd().try_clone_to_owned()?.into()), None));
    };
    let existing = fs::metadata(path).ok();
    let target = if existing.is_some() { fs::canonicalize(path).ok() } else { Some(path.into()) };
    let is_descriptor = path.starts_with("/proc") || path.starts_with("/dev/fd");
    let is_plain = existing.as_ref().is_none_or(fs::Metadata::is_file)
        && !(is_descriptor || path.parent() == Some(Path::new("/dev")));
    match target.filter(|_| is_plain) {
        Some(target) => {
            let is_private = matches!(content, Content::RawStream(_));
            Ok((None, Some(OutputFile::new(target, is_private)?)))
        }
        None => Ok((Some(OpenOptions::new().append(true).open(path)?), None)),
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.opened()?.write(bytes);
        written.map_err(|error| self.explain(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let (Some(mut regular), Some(file)) = (self.regular.take(), &self.file) else { return };
        if self.keeps_incomplete && file.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            self.keep_incomplete(&mut regular, file);
        } else {
            regular.remove(file);
        }
    }
}
