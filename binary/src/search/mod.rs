//! Where debug files are looked for: the user's folders, the system's, and debuginfod.

mod debuginfod;
mod finder;

use std::io;
use std::path::{Path, PathBuf};

use perfpipe_formats::text::hex;

use super::image::{Image, ImageError, open_regular_in};
use crate::LinkAddress;
pub use debuginfod::Download;
use debuginfod::{Debuginfod, Kind};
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
        let place = Place::System(path.to_owned());
        let error = match self.read(&place) {
            Ok(image) if build_id.is_empty() || image.build_id() == build_id => {
                return Ok((self.path(&place), image));
            }
            Ok(_) => ImageError::OtherBuild,
            Err(error) => error,
        };
        self.copy_of(build_id, path).ok_or(error)
    }

    /// A copy of the binary that was at `path` with `build_id`: in a folder of debug files, in
    /// perf's cache, or from debuginfod.
    pub fn copy_of(&self, build_id: &[u8], path: &Path) -> Option<(PathBuf, Image)> {
        let link = build_id_link(build_id)?;
        let mut places = self.in_debug_folders(&link);
        places.extend(self.in_named_folders(path));
        places.extend(self.in_debug_folders(path));
        if let Some(cached) = std::env::home_dir().map(|home| home.join(".debug").join(&link)) {
            places.extend([cached.join("elf"), cached.join("vdso"), cached].map(Place::Here));
        }
        // A debug file has the same build id, but not the code.
        let has_code = |image: &Image| {
            let mut code = image.segments().filter(|&(_, is_code)| is_code);
            code.any(|(range, _)| {
                !image.bytes_at(LinkAddress(range.end.wrapping_sub(1))).is_empty()
            })
        };
        self.first_with(&places, build_id, has_code)
            .or_else(|| self.download(Kind::Executable, build_id, path))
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
        self.first_with(&places, build_id, |image| image.has_section(".symtab"))
            .or_else(|| self.download(Kind::DebugInfo, build_id, Path::new("vmlinux")))
    }

    fn first_with(
        &self,
        places: &[Place],
        build_id: &[u8],
        is_useful: impl Fn(&Image) -> bool,
    ) -> Option<(PathBuf, Image)> {
        let mut found = places.iter().filter_map(|it| Some((self.path(it), self.read(it).ok()?)));
        found.find(|(_, image)| image.build_id() == build_id && is_useful(image))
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
        let link = build_id_link(build_id).map(|link| link.with_extension("debug"));
        link.map_or_else(Vec::new, |link| self.in_debug_folders(&link))
    }

    /// The last part of `path`, directly in each folder that the user named.
    fn in_named_folders(&self, path: &Path) -> Vec<Place> {
        let folders = self.folders.iter();
        folders.filter_map(|folder| Some(Place::Here(folder.join(path.file_name()?)))).collect()
    }

    /// The place of `name`, which is relative to `file` itself and not to a link to it.
    fn beside(&self, file: &Path, name: &Path) -> Place {
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        let Some(root) = self.sysroot.as_ref().filter(|root| file.starts_with(root)) else {
            return Place::Here(real.with_file_name(name));
        };
        let inside = root.canonicalize().ok().and_then(|root| real.strip_prefix(root).ok());
        let inside = inside.or_else(|| file.strip_prefix(root).ok()).unwrap_or(file);
        Place::System(Path::new("/").join(inside).with_file_name(name))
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

    fn download(&self, kind: Kind, build_id: &[u8], binary: &Path) -> Option<(PathBuf, Image)> {
        let client = self.debuginfod.as_ref().filter(|_| !build_id.is_empty())?;
        client.find(kind, build_id, binary, &|message| self.warn(message))
    }
}

fn build_id_link(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}", hex(rest)).into())
}
