//! Where debug files are looked for: the user's folders, the system's, and debuginfod.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::debuginfod::{Artifact, Debuginfod, Download};
use crate::LinkAddress;
use crate::build_id::{self, SYSTEM_DEBUG_FOLDER};
use crate::image::{Image, ImageError};

type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// The folders and servers that hold debug files. By default these are the system's, and the network is unused.
#[derive(Default)]
pub struct DebugSearch {
    pub(super) folders: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    debuginfod: Option<Arc<Debuginfod>>,
    downloads_vmlinux: bool,
    is_live: AtomicBool,
    /// The binaries for which a download was put off.
    put_off: Mutex<HashSet<PathBuf>>,
    warn: Option<Warn>,
}

/// A path at which a debug file may be.
#[derive(Clone, PartialEq)]
pub(super) enum Candidate {
    /// In a folder that the user named.
    Local(PathBuf),
    /// On the profiled system, so under the sysroot if there is one.
    System(PathBuf),
}

impl DebugSearch {
    /// Also looks in `folders`, before the system's.
    pub fn with_debug_dirs(mut self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        self.folders.extend(folders);
        self
    }

    /// Looks for the profiled system's files under `root`.
    pub fn with_sysroot(mut self, root: Option<PathBuf>) -> Self {
        self.sysroot = root;
        self
    }

    /// Asks the servers in `DEBUGINFOD_URLS`, if it is set, for what is not found locally.
    pub fn with_debuginfod(
        mut self,
        progress: impl Fn(Download<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.debuginfod = Debuginfod::from_environment(Box::new(progress)).map(Arc::new);
        self
    }

    /// Whether to ask those servers for the kernel too, which takes hundreds of megabytes.
    pub fn with_vmlinux_download(self, downloads_vmlinux: bool) -> Self {
        Self { downloads_vmlinux, ..self }
    }

    /// While a recording is live, nothing may wait for a server: only the cache is used, and
    /// [`Self::has_put_off`] tells what is left to download.
    pub fn set_live(&self, is_live: bool) {
        self.is_live.store(is_live, Ordering::Relaxed);
    }

    /// Whether a download for the binary that the profiled system has at `path` was put off.
    pub fn has_put_off(&self, path: &Path) -> bool {
        self.put_off.lock().unwrap_or_else(PoisonError::into_inner).contains(path)
    }

    /// A search in the same places that puts no download off.
    pub fn for_downloads(&self) -> Self {
        let (folders, sysroot) = (self.folders.clone(), self.sysroot.clone());
        let (debuginfod, warn) = (self.debuginfod.clone(), self.warn.clone());
        Self { folders, sysroot, debuginfod, warn, ..Self::default() }
    }

    /// Calls `warn` with what the user must hear, such as that a debug file is damaged or stale.
    pub fn with_warnings(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.warn = Some(Arc::new(warn));
        self
    }

    /// Opens the file that the profiled system has at `path`: under the sysroot, if there is one.
    pub fn open(&self, path: &Path) -> Result<Image, ImageError> {
        Image::open_unless_hung(self.sysroot(), path)
    }

    /// The folder under which the profiled system's files are, if it is not this system.
    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// Opens the binary that was recorded at `path` with `build_id`, which may be empty, or else a
    /// copy of it. Also gives the path of what was opened. An error is about `path`.
    pub fn open_recorded(
        &self,
        path: &Path,
        build_id: &[u8],
    ) -> Result<(PathBuf, Image), ImageError> {
        let candidate = Candidate::System(path.to_owned());
        let error = match self.read(&candidate) {
            Ok(image) if build_id.is_empty() || image.build_id() == build_id => {
                return Ok((self.path(&candidate), image));
            }
            Ok(_) => ImageError::OtherBuild,
            Err(error) => error,
        };
        self.copy_of(build_id, path).ok_or(error)
    }

    /// A copy of the binary that was at `path` with `build_id`: in a folder of debug files, in
    /// perf's cache, or from debuginfod.
    pub fn copy_of(&self, build_id: &[u8], path: &Path) -> Option<(PathBuf, Image)> {
        let link = build_id::link(build_id)?;
        let mut candidates = self.in_debug_folders(&link);
        candidates.extend(self.in_named_folders(path));
        candidates.extend(self.in_debug_folders(path));
        if let Some(cached) = std::env::home_dir().map(|home| home.join(".debug").join(&link)) {
            candidates
                .extend([cached.join("elf"), cached.join("vdso"), cached].map(Candidate::Local));
        }
        // A debug file has the same build id, but not the code.
        let has_code = |image: &Image| {
            let mut code = image.segments().filter(|&(_, is_code)| is_code);
            code.any(|(range, _)| {
                !image.bytes_at(LinkAddress(range.end.wrapping_sub(1))).is_empty()
            })
        };
        self.first_with(&candidates, build_id, has_code)
            .or_else(|| self.download(Artifact::Executable, build_id, path))
    }

    /// The uncompressed kernel with `build_id`, whose `uname -r` is `release`.
    pub fn vmlinux(&self, build_id: &[u8], release: &str) -> Option<(PathBuf, Image)> {
        if build_id.is_empty() {
            return None;
        }
        let names = [
            format!("boot/vmlinux-{release}"),
            format!("lib/modules/{release}/vmlinux"),
            format!("vmlinux-{release}"),
            "vmlinux".to_owned(),
        ];
        let in_system = [
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/lib/modules/{release}/vmlinux"),
            format!("/boot/vmlinux-{release}"),
        ];
        let mut candidates = self.by_build_id(build_id);
        candidates.extend(names.iter().flat_map(|name| self.in_debug_folders(Path::new(name))));
        candidates.extend(in_system.map(|path| Candidate::System(path.into())));
        self.first_with(&candidates, build_id, |image| image.has_section(".symtab"))
            .or_else(|| self.download_vmlinux(build_id))
    }

    fn download_vmlinux(&self, build_id: &[u8]) -> Option<(PathBuf, Image)> {
        let may_ask = || {
            let is_live = self.is_live.load(Ordering::Relaxed);
            if self.downloads_vmlinux && is_live {
                self.warn(
                    "vmlinux is not downloaded during a live recording: record to a file once",
                );
            }
            self.downloads_vmlinux && !is_live
        };
        let (client, name) = (self.debuginfod.as_ref()?, Path::new("vmlinux"));
        client.find(Artifact::DebugInfo, build_id, name, may_ask, &|message| self.warn(message))
    }

    fn first_with(
        &self,
        candidates: &[Candidate],
        build_id: &[u8],
        is_useful: impl Fn(&Image) -> bool,
    ) -> Option<(PathBuf, Image)> {
        let mut found =
            candidates.iter().filter_map(|it| Some((self.path(it), self.read(it).ok()?)));
        found.find(|(_, image)| image.build_id() == build_id && is_useful(image))
    }

    pub(super) fn warn(&self, message: &str) {
        if let Some(warn) = &self.warn {
            warn(&perfpipe_formats::text::printable(message));
        }
    }

    /// `path` under each folder of debug files.
    pub(super) fn in_debug_folders(&self, path: &Path) -> Vec<Candidate> {
        let path = path.strip_prefix("/").unwrap_or(path);
        let named = self.folders.iter().map(|folder| Candidate::Local(folder.join(path)));
        named.chain([Candidate::System(Path::new(SYSTEM_DEBUG_FOLDER).join(path))]).collect()
    }

    pub(super) fn by_build_id(&self, build_id: &[u8]) -> Vec<Candidate> {
        build_id::debug_link(build_id).map_or_else(Vec::new, |link| self.in_debug_folders(&link))
    }

    /// The last part of `path`, directly in each folder that the user named.
    pub(super) fn in_named_folders(&self, path: &Path) -> Vec<Candidate> {
        let folders = self.folders.iter();
        folders
            .filter_map(|folder| Some(Candidate::Local(folder.join(path.file_name()?))))
            .collect()
    }

    /// The path of `name`, which is relative to `file` itself and not to a link to it.
    pub(super) fn beside(&self, file: &Path, name: &Path) -> Candidate {
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        let Some(root) = self.sysroot.as_ref().filter(|root| file.starts_with(root)) else {
            return Candidate::Local(real.with_file_name(name));
        };
        let inside = root.canonicalize().ok().and_then(|root| real.strip_prefix(root).ok());
        let inside = inside.or_else(|| file.strip_prefix(root).ok()).unwrap_or(file);
        Candidate::System(Path::new("/").join(inside).with_file_name(name))
    }

    /// The name by which the user knows `candidate`.
    pub(super) fn path(&self, candidate: &Candidate) -> PathBuf {
        match (candidate, &self.sysroot) {
            (Candidate::System(path), Some(root)) => {
                root.join(path.strip_prefix("/").unwrap_or(path))
            }
            (Candidate::System(path) | Candidate::Local(path), _) => path.clone(),
        }
    }

    fn read(&self, candidate: &Candidate) -> Result<Image, ImageError> {
        match candidate {
            Candidate::Local(path) => Image::open_unless_hung(None, path),
            Candidate::System(path) => self.open(path),
        }
    }

    /// The file at `candidate`, with a warning if there is one but it cannot be used.
    pub(super) fn read_or_warn(&self, candidate: &Candidate) -> Option<Image> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
        match self.read(candidate) {
            Ok(image) => return Some(image),
            Err(ImageError::Io(error))
                if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {}
            // A folder that cannot be entered says nothing about what it holds.
            Err(ImageError::Io(error))
                if error.kind() == PermissionDenied && !self.path(candidate).exists() => {}
            Err(error) => {
                self.warn(&format!("ignoring {}: {error}", self.path(candidate).display()))
            }
        }
        None
    }

    pub(super) fn download(
        &self,
        artifact: Artifact,
        build_id: &[u8],
        binary: &Path,
    ) -> Option<(PathBuf, Image)> {
        let client = self.debuginfod.as_ref().filter(|_| !build_id.is_empty())?;
        let may_ask = || {
            let is_live = self.is_live.load(Ordering::Relaxed);
            if is_live {
                self.put_off
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(binary.to_owned());
            }
            !is_live
        };
        client.find(artifact, build_id, binary, may_ask, &|message| self.warn(message))
    }
}
