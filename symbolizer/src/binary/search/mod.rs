//! Where debug files are looked for: the user's folders, the system's, and debuginfod.

mod debuginfod;
mod finder;

use std::io;
use std::path::{Path, PathBuf};

use super::hex;
use super::image::{Image, ImageError, open_regular_in};
use debuginfod::Debuginfod;
pub use debuginfod::Download;
pub(super) use finder::{DebugFile, Finder};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

type Warn = Box<dyn Fn(&str) + Send + Sync>;

/// The places that hold debug files. By default these are the system's, and the network is unused.
#[derive(Default)]
pub struct DebugSearch {
    folders: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    debuginfod: Option<Debuginfod>,
    warn: Option<Warn>,
}

/// A path at which a debug file may be.
#[derive(Clone, PartialEq)]
enum Place {
    /// In a folder that the user named.
    Here(PathBuf),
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
        self.debuginfod = Debuginfod::from_environment(Box::new(progress));
        self
    }

    /// Calls `warn` with what the user must hear, such as that a debug file is damaged or stale.
    pub fn with_warnings(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.warn = Some(Box::new(warn));
        self
    }

    /// Opens the file that the profiled system has at `path`: under the sysroot, if there is one.
    pub fn open(&self, path: &Path) -> Result<Image, ImageError> {
        match &self.sysroot {
            Some(root) => Image::from_file(open_regular_in(root, path)?),
            None => Image::open(path),
        }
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
        let mut places = self.by_build_id(build_id);
        places.extend(names.iter().flat_map(|name| self.in_debug_folders(Path::new(name))));
        places.extend(in_system.map(|path| Place::System(path.into())));
        let mut found = places.iter().filter_map(|it| Some((self.path(it), self.read(it).ok()?)));
        found
            .find(|(_, image)| image.build_id() == build_id && image.has_section(".symtab"))
            .or_else(|| self.download(build_id, Path::new("vmlinux")))
    }

    fn warn(&self, message: &str) {
        if let Some(warn) = &self.warn {
            warn(&perfpipe_formats::text::printable(message));
        }
    }

    /// `path` under each folder of debug files.
    fn in_debug_folders(&self, path: &Path) -> Vec<Place> {
        let path = path.strip_prefix("/").unwrap_or(path);
        let named = self.folders.iter().map(|folder| Place::Here(folder.join(path)));
        named.chain([Place::System(Path::new(SYSTEM_FOLDER).join(path))]).collect()
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<Place> {
        let Some((first, rest)) = build_id.split_first() else { return Vec::new() };
        self.in_debug_folders(Path::new(&format!(".build-id/{first:02x}/{}.debug", hex(rest))))
    }

    /// The name by which the user knows `place`.
    fn path(&self, place: &Place) -> PathBuf {
        match (place, &self.sysroot) {
            (Place::System(path), Some(root)) => root.join(path.strip_prefix("/").unwrap_or(path)),
            (Place::System(path) | Place::Here(path), _) => path.clone(),
        }
    }

    fn read(&self, place: &Place) -> Result<Image, ImageError> {
        match place {
            Place::Here(path) => Image::open(path),
            Place::System(path) => self.open(path),
        }
    }

    /// The file at `place`, with a warning if there is one but it cannot be used.
    fn read_or_warn(&self, place: &Place) -> Option<Image> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
        match self.read(place) {
            Ok(image) => return Some(image),
            Err(ImageError::Io(error))
                if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {}
            // A folder that cannot be entered says nothing about what it holds.
            Err(ImageError::Io(error))
                if error.kind() == PermissionDenied && !self.path(place).exists() => {}
            Err(error) => self.warn(&format!("ignoring {}: {error}", self.path(place).display())),
        }
        None
    }

    fn download(&self, build_id: &[u8], binary: &Path) -> Option<(PathBuf, Image)> {
        let client = self.debuginfod.as_ref().filter(|_| !build_id.is_empty())?;
        client.find(build_id, binary, &|message| self.warn(message))
    }
}
