//! A tool's `-o FILE`, or its standard output.
//!
//! A finished file is never replaced by a failed one: while a file with contents is in the way,
//! the output goes to `FILE.partial`, which takes its place only at the end.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::fs::Access;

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
    place: Option<Place>,
    messages: Messages,
}

struct Place {
    target: PathBuf,
    written: PathBuf,
    mode: u32,
    keeps_partial: bool,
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
        let (file, place) =
            locate(path, content).with_context(|| format!("cannot write to {name}"))?;
        if let Content::Binary(example)
        | Content::NamedStream(example)
        | Content::RawStream(example) = content
            && file.as_ref().is_some_and(File::is_terminal)
        {
            bail!("the output is binary, and this is a terminal: use -o FILE, or `{example}`");
        }
        Ok(Self { name, file, place, messages: messages.clone() })
    }

    /// The open file, once there is one. Stdout, pipes and devices are open from the start.
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Puts the file in its place and passes `status` on. With [`Status::TROUBLE`] the output is
    /// incomplete: it is kept, but beside an earlier file rather than over it.
    pub fn finish(mut self, status: Status) -> anyhow::Result<Status> {
        self.opened()?;
        match self.place.take() {
            Some(place) if status == Status::TROUBLE => self.tell_of_partial(&place),
            Some(place) if place.written != place.target => {
                fs::rename(&place.written, &place.target)
                    .with_context(|| format!("cannot replace {}", self.name))?;
            }
            _ => {}
        }
        Ok(status)
    }

    fn opened(&mut self) -> io::Result<&File> {
        if let (None, Some(place)) = (&self.file, &self.place) {
            self.file = Some(place.create().map_err(|error| self.explain(&error))?);
        }
        self.file.as_ref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn explain(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", self.name))
    }

    fn tell_of_partial(&self, place: &Place) {
        if place.written != place.target {
            let (name, partial) = (&self.name, place.written.display());
            self.messages.warn(format_args!("{name} is unchanged; the new output is {partial}"));
        }
    }
}

fn locate(path: Option<&Path>, content: Content<'_>) -> io::Result<(Option<File>, Option<Place>)> {
    let Some(path) = path else {
        return Ok((Some(io::stdout().as_fd().try_clone_to_owned()?.into()), None));
    };
    let existing = fs::metadata(path).ok();
    let target = if existing.is_some() { fs::canonicalize(path).ok() } else { Some(path.into()) };
    let is_descriptor = path.starts_with("/proc") || path.starts_with("/dev/fd");
    let is_plain = existing.as_ref().is_none_or(fs::Metadata::is_file)
        && !(is_descriptor || path.parent() == Some(Path::new("/dev")));
    let Some(target) = target.filter(|_| is_plain) else {
        return Ok((Some(OpenOptions::new().append(true).open(path)?), None));
    };
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty());
    rustix::fs::access(folder.unwrap_or(Path::new(".")), Access::WRITE_OK)?;
    let mut written = target.clone();
    let mut mode = 0o666;
    if let Some(file) = existing.filter(|file| file.len() > 0) {
        mode = file.mode() & 0o777;
        rustix::fs::access(&target, Access::WRITE_OK)?;
        written.as_mut_os_string().push(".partial");
    }
    let mode = if matches!(content, Content::RawStream(_)) { 0o600 } else { mode };
    let keeps_partial = matches!(content, Content::NamedStream(_) | Content::RawStream(_));
    Ok((None, Some(Place { target, written, mode, keeps_partial })))
}

impl Place {
    fn create(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.write(true).mode(self.mode).custom_flags(libc::O_NOFOLLOW);
        if self.written == self.target && self.mode != 0o600 {
            return options.create(true).truncate(true).open(&self.written);
        }
        // Reusing a file would keep its owner, its mode and whoever has it open.
        match fs::remove_file(&self.written) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => options.create_new(true).open(&self.written),
        }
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
        let (Some(place), Some(file)) = (&self.place, &self.file) else { return };
        if place.keeps_partial && file.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            self.tell_of_partial(place);
        } else {
            // The failure that brought us here is the one to report.
            let _ = fs::remove_file(&place.written);
        }
    }
}
