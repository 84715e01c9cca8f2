//! A scratch folder in which to build binaries and open them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use perfpipe_binary::{Binary, DebugSearch, Image, LinkAddress};

pub(crate) const LIBC: &str = "/lib/x86_64-linux-gnu/libc.so.6";

pub(crate) struct Workshop {
    folder: tempfile::TempDir,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Workshop {
    /// Runs `script` in a new folder. `$SRC` is the folder of workloads.
    #[track_caller]
    pub(crate) fn with(script: &str) -> Self {
        let workshop = Self { folder: tempfile::tempdir().unwrap(), warnings: Arc::default() };
        workshop.run(script);
        workshop
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> String {
        let output = Command::new("bash")
            .args(["-e", "-o", "pipefail", "-c", script])
            .current_dir(self.folder.path())
            .env("SRC", Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/workloads"))
            .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
            .env_remove("DEBUGINFOD_URLS")
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn open(&self, name: &str) -> Binary {
        self.open_with(name, DebugSearch::default())
    }

    pub(crate) fn open_with(&self, name: &str, search: DebugSearch) -> Binary {
        let path = self.path(name);
        Binary::new(Image::open(&path).unwrap(), &path, self.listening(search))
    }

    pub(crate) fn listening(&self, search: DebugSearch) -> Arc<DebugSearch> {
        let warnings = self.warnings.clone();
        Arc::new(search.with_warnings(move |text| warnings.lock().unwrap().push(text.to_owned())))
    }

    /// The warnings since the last call.
    pub(crate) fn warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_one_warning(&self, part: &str) {
        let warnings = self.warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(part)), "{warnings:?}");
    }

    /// The address of `symbol` in `file`, according to llvm-nm.
    #[track_caller]
    pub(crate) fn address(&self, file: &str, symbol: &str) -> LinkAddress {
        let found = self.run(&format!("llvm-nm {file} | awk '$3 == \"{symbol}\" {{ print $1 }}'"));
        LinkAddress(hex(found.lines().next().unwrap_or_else(|| panic!("no {symbol} in {file}"))))
    }
}

pub(crate) fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap()
}

/// The functions at `address`, as in folded text.
pub(crate) fn chain(binary: &Binary, address: LinkAddress) -> String {
    let locations = binary.names(address, true).into_iter().flat_map(|names| names.locations);
    locations.map(|location| location.function).collect::<Vec<_>>().join(";")
}

/// About `count` addresses, spread evenly over `.text`.
pub(crate) fn spread(image: &Image, count: usize) -> Vec<LinkAddress> {
    let text = image.section(".text").unwrap();
    let offsets = (0..text.bytes.len() as u64).step_by((text.bytes.len() / count).max(1));
    offsets.map(|offset| LinkAddress(text.address.0 + offset)).collect()
}

/// Every distinct chain of functions in `.text`.
pub(crate) fn chains(binary: &Binary) -> std::collections::BTreeSet<String> {
    spread(binary.image(), 1 << 16).into_iter().map(|address| chain(binary, address)).collect()
}
