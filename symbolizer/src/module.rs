//! A file of code that processes have mapped, proven to be the one that ran.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use perfpipe_binary::{Binary, DebugSearch, FileOffset, LinkAddress, Names};
use rustc_hash::FxHashSet;

use crate::address::ModuleKey;
use crate::direct_calls::DirectCalls;

/// Bounds the memory spent on not looking a name up twice.
const CLAIMS: usize = 1 << 20;
/// Far less than it takes to rewrite a file that is large enough to be mapped.
const TRUST_US: u64 = 100;

/// What a module's bytes are, or why there are none.
pub(crate) enum Content {
    Binary(Box<Binary>),
    /// The cause, worded to follow the file's path.
    Missing(String),
    /// A page that the kernel provides, and that no file describes.
    KernelPage,
}

pub(crate) struct Module {
    pub(crate) serial: u32,
    pub(crate) path: Vec<u8>,
    pub(crate) build_id: Vec<u8>,
    /// Made for the first precise sample that needs it.
    pub(crate) direct_calls: OnceLock<DirectCalls>,
    content: Content,
    search: Arc<DebugSearch>,
    /// A copy of a missing file, found by its build id.
    substitute: OnceLock<Option<Binary>>,
    /// The file with what debuginfod has for it, if that download was put off.
    downloaded: OnceLock<Option<Binary>>,
    claimed: Mutex<FxHashSet<u64>>,
    made: Instant,
    trusted_until_us: AtomicU64,
}

/// What an address is called.
pub(crate) enum Naming {
    Known(Names),
    /// No symbol covers it. Its function starts here, if a table says so.
    Unnamed(Option<LinkAddress>),
}

impl Module {
    pub(crate) fn new(
        serial: u32,
        path: Vec<u8>,
        mut build_id: Vec<u8>,
        content: Content,
        search: Arc<DebugSearch>,
    ) -> Self {
        if let Content::Binary(binary) = &content {
            build_id = binary.image().build_id().to_vec();
        }
        let (made, (substitute, claimed, trusted_until_us)) = (Instant::now(), Default::default());
        Self {
            serial,
            path,
            build_id,
            direct_calls: OnceLock::new(),
            content,
            search,
            substitute,
            downloaded: OnceLock::new(),
            claimed,
            made,
            trusted_until_us,
        }
    }

    pub(crate) fn key(&self) -> ModuleKey {
        ModuleKey::File(self.serial)
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// The name to show.
    pub(crate) fn name(&self) -> String {
        let name = self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        String::from_utf8_lossy(name.strip_suffix(b" (deleted)").unwrap_or(name)).into_owned()
    }

    pub(crate) fn content(&self) -> &Content {
        &self.content
    }

    /// The file's bytes as they ran. Looking for a substitute can take long.
    pub(crate) fn binary(&self) -> Option<&Binary> {
        match &self.content {
            Content::Binary(binary) if self.is_intact(binary) => Some(binary),
            Content::Missing(_) if !self.build_id.is_empty() => {
                let find = || {
                    let (_, image) = self.search.copy_of(&self.build_id, self.path())?;
                    Some(Binary::new(image, self.path(), Arc::clone(&self.search)))
                };
                self.substitute.get_or_init(find).as_ref()
            }
            Content::Binary(_) | Content::Missing(_) | Content::KernelPage => None,
        }
    }

    /// Asking the kernel takes as long as a lookup, so its answer stands for a moment.
    fn is_intact(&self, binary: &Binary) -> bool {
        let now_us = self.made.elapsed().as_micros() as u64;
        if now_us < self.trusted_until_us.load(Relaxed) {
            return true;
        }
        let is_intact = !binary.image().has_changed();
        if is_intact {
            self.trusted_until_us.store(now_us + TRUST_US, Relaxed);
        }
        is_intact
    }

    /// Why the frames in this module cannot be named, if the cause is its file.
    pub(crate) fn trouble(&self) -> Option<&str> {
        match &self.content {
            _ if self.binary().is_some() => None,
            Content::Binary(_) => Some("was rewritten while it was being read"),
            Content::Missing(cause) => Some(cause),
            Content::KernelPage => None,
        }
    }

    pub(crate) fn naming(&self, address: LinkAddress, inline: bool) -> Naming {
        self.binary().map_or(Naming::Unnamed(None), |binary| naming_in(binary, address, inline))
    }

    /// Whether a lookup has done without debuginfod, because the recording is live.
    pub(crate) fn has_put_off_download(&self) -> bool {
        self.search.has_put_off(self.path())
    }

    /// Makes the download that was put off, or waits for the thread that is making it.
    pub(crate) fn download(&self) -> Option<&Binary> {
        let download = || {
            let search = Arc::new(self.search.for_downloads());
            let binary = match self.binary() {
                Some(binary) => binary.with_search(search),
                None => {
                    Binary::new(search.copy_of(&self.build_id, self.path())?.1, self.path(), search)
                }
            };
            binary.debug_files();
            Some(binary)
        };
        self.downloaded.get_or_init(download).as_ref()
    }

    /// Whether [`Self::download`] has nothing left to wait for.
    pub(crate) fn is_downloaded(&self) -> bool {
        self.downloaded.get().is_some()
    }

    /// The link-time address and the names of a frame's `address`, after the download.
    pub(crate) fn downloaded_naming(&self, address: u64, inline: bool) -> (u64, Naming) {
        let named = self.download().and_then(|binary| {
            let link = match self.binary() {
                Some(_) => LinkAddress(address),
                None => binary.image().link_address(FileOffset(address))?,
            };
            (!binary.image().has_changed()).then(|| (link.0, naming_in(binary, link, inline)))
        });
        named.unwrap_or((address, Naming::Unnamed(None)))
    }

    /// True for the first thread that offers to look up the names of `address`.
    pub(crate) fn claim(&self, address: u64) -> bool {
        let mut claimed = self.claimed.lock().unwrap_or_else(PoisonError::into_inner);
        claimed.len() < CLAIMS && claimed.insert(address)
    }
}

fn naming_in(binary: &Binary, address: LinkAddress, inline: bool) -> Naming {
    match binary.names(address, inline) {
        Some(names) => Naming::Known(names),
        None => Naming::Unnamed(binary.frame_entry(address).map(|entry| entry.start())),
    }
}
