//! Decides which files `psym` may be unable to read even though they are at their path.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::geteuid;

use crate::target::tasks::{self, Stat};

/// The largest file that is embedded merely because it may soon be rebuilt.
const SMALL_BYTES: u64 = 16 << 20;

/// Files here come from packages, and stay as they are.
const SYSTEM_FOLDERS: [&str; 11] = [
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/bin",
    "/sbin",
    "/opt",
    "/snap",
    "/nix/store",
    "/gnu/store",
];

/// Where a stream goes, and so what it has to carry.
#[derive(Clone, Copy)]
pub(in crate::embed) struct Policy {
    pub(super) live: bool,
    pub(super) self_contained: bool,
}

impl Policy {
    pub(in crate::embed) fn new(live: bool, self_contained: bool) -> Self {
        Self { live, self_contained }
    }

    /// Whether a file that is at its path now may have to be embedded later.
    pub(super) fn may_embed_any(self) -> bool {
        self.live || self.self_contained
    }

    /// Whether to copy the file at once, since a build or a test may overwrite it at any moment.
    pub(super) fn copies_early(self, path: &Path, size: u64) -> bool {
        self.may_embed_any()
            && size <= SMALL_BYTES
            && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether to embed a file that is at its path.
    pub(super) fn embeds(self, path: &Path, size: u64) -> bool {
        self.self_contained || self.copies_early(path, size) || self.is_closed_to_reader(path)
    }

    fn is_closed_to_reader(self, path: &Path) -> bool {
        if !geteuid().is_root() {
            return false;
        }
        match invoking_user() {
            Some(user) => !is_open_to(Some(user), path),
            None => self.live && !is_open_to(None, path) && session_has_other_users(),
        }
    }
}

/// The user who ran `sudo` or the like, and who runs the rest of the pipeline.
fn invoking_user() -> Option<u32> {
    let uid = |name| std::env::var(name).ok()?.parse().ok();
    ["SUDO_UID", "PKEXEC_UID"].into_iter().find_map(uid).filter(|&uid| uid != 0)
}

/// Whether `user`, or everyone, can read the file. Groups are ignored, which errs towards
/// embedding.
fn is_open_to(user: Option<u32>, path: &Path) -> bool {
    let permits = |metadata: Metadata| {
        let needed = if metadata.is_dir() { 0o1 } else { 0o4 };
        let shift = if user == Some(metadata.uid()) { 6 } else { 0 };
        metadata.mode() >> shift & needed != 0
    };
    path.ancestors().all(|part| fs::metadata(part).is_ok_and(permits))
}

/// The stages of a pipeline share a session. Where all of it is root's, `psym` can read anything,
/// and a toolchain in root's home need not be embedded.
fn session_has_other_users() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let session = |pid| Some(Stat::of(pid)?.session);
        let own = session(std::process::id());
        std::env::var_os("DOAS_USER").is_some()
            || tasks::processes().into_iter().any(|pid| {
                fs::metadata(format!("/proc/{pid}")).is_ok_and(|metadata| metadata.uid() != 0)
                    && session(pid) == own
            })
    })
}
