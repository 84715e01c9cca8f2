//! The regular file behind `-o`. No run removes an input, or harms another run's output.
//!
//! While a file with contents is in the way, or another run is writing it, the output goes to a new
//! `FILE.XXXXXX.partial`, which takes its place only at the end.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::input_file::is_input;

pub(super) struct OutputFile {
    target: PathBuf,
    temporary: Option<PathBuf>,
    /// Only its owner may read it.
    is_private: bool,
}

impl OutputFile {
    /// Checks that `target` can be written, and creates nothing.
    pub(super) fn new(target: PathBuf, is_private: bool) -> io::Result<Self> {
        let output = Self { target, temporary: None, is_private };
        rustix::fs::access(output.folder(), Access::WRITE_OK)?;
        if output.target.exists() {
            rustix::fs::access(&output.target, Access::WRITE_OK)?;
        }
        output.check_is_no_input().map(|()| output)
    }

    /// Where the output is, unless it is at the target.
    pub(super) fn temporary(&self) -> Option<&Path> {
        self.temporary.as_deref()
    }

    pub(super) fn create(&mut self) -> io::Result<File> {
        self.check_is_no_input()?;
        self.open_target().map_or_else(|| self.create_temporary(), Ok)
    }

    /// Makes the complete `file` the target.
    pub(super) fn install(&mut self, file: &File) -> io::Result<()> {
        self.recover(file)?;
        let Some(temporary) = &self.temporary else { return Ok(()) };
        self.check_is_no_input()?;
        fs::rename(temporary, &self.target)
    }

    /// If another run has replaced the target while `file` was it, copies `file` to a temporary one.
    pub(super) fn recover(&mut self, mut file: &File) -> io::Result<()> {
        if self.temporary.is_none() && !self.is_target(file) && self.target.exists() {
            file.rewind()?;
            io::copy(&mut file, &mut self.create_temporary()?)?;
        }
        Ok(())
    }

    pub(super) fn remove(&self, file: &File) {
        if let Some(path) = self.temporary().or(self.is_target(file).then_some(&self.target)) {
            // The failure that brought us here is the one to report.
            let _ = fs::remove_file(path);
        }
    }

    fn folder(&self) -> &Path {
        let folder = self.target.parent().filter(|folder| !folder.as_os_str().is_empty());
        folder.unwrap_or(Path::new("."))
    }

    fn check_is_no_input(&self) -> io::Result<()> {
        match fs::metadata(&self.target).is_ok_and(|target| is_input(&target)) {
            true => Err(io::Error::other("it is also an input; give -o another name")),
            false => Ok(()),
        }
    }

    fn is_target(&self, file: &File) -> bool {
        let inode = |file: io::Result<fs::Metadata>| file.map(|it| (it.dev(), it.ino())).ok();
        inode(fs::metadata(&self.target)) == inode(file.metadata())
    }

    fn options(&self, mode: u32) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NOFOLLOW);
        options.mode(if self.is_private { 0o600 } else { mode });
        options
    }

    /// The target itself, if it is absent or empty and no other run has it.
    fn open_target(&self) -> Option<File> {
        let is_empty = |file: io::Result<fs::Metadata>| file.is_ok_and(|file| file.len() == 0);
        if self.is_private && is_empty(fs::metadata(&self.target)) {
            // Reusing a file would keep its owner, its mode and whoever has it open.
            fs::remove_file(&self.target).ok()?;
        }
        let file = self.options(0o666).create(true).create_new(self.is_private).open(&self.target);
        file.ok().filter(|file| {
            !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && is_empty(file.metadata())
        })
    }

    fn create_temporary(&mut self) -> io::Result<File> {
        let mode = fs::metadata(&self.target).map_or(0o666, |target| target.mode() & 0o777);
        let mut prefix = self.target.file_name().unwrap_or_default().to_owned();
        prefix.push(".");
        let create = |path: &Path| self.options(mode).create_new(true).open(path);
        let mut builder = tempfile::Builder::new();
        let temporary =
            builder.prefix(&prefix).suffix(".partial").make_in(self.folder(), create)?;
        let (file, path) = temporary.keep()?;
        self.temporary = Some(self.target.with_file_name(path.file_name().unwrap_or_default()));
        Ok(file)
    }
}
