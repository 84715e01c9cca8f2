//! Where each version of CPython keeps what the recipe reads.
//!
//! `scripts/python-layout` makes each line of `layouts.txt` from a version's headers. From 3.13 on,
//! the interpreter states its offsets at the start of `_PyRuntime`, and `@N` says where.

use perfpipe_binary::Image;
use rustc_hash::FxHashMap;

const LAYOUTS: &str = include_str!("layouts.txt");
/// The lowest byte of the version number of a release, as opposed to an alpha or a beta.
const RELEASE_CANDIDATE: u8 = 0xc0;
/// No structure that is read is nearly this large.
const LARGEST_OFFSET: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Version {
    major: u8,
    pub(super) minor: u8,
    is_release: bool,
}

impl Version {
    /// `None` for a Python before 3.9.
    pub(super) fn of(image: &Image) -> Option<Self> {
        if let Some(symbol) = image.defined_symbol("Py_Version") {
            let &[level, _, minor, major] = image.bytes_at(symbol.start).first_chunk()?;
            return Some(Self { major, minor, is_release: level >= RELEASE_CANDIDATE });
        }
        // These are known by the functions that they brought.
        let mut firsts = [(10, "Py_NewRef"), (9, "PyCMethod_New")].into_iter();
        let (minor, _) = firsts.find(|(_, function)| image.defined_symbol(function).is_some())?;
        Some(Self { major: 3, minor, is_release: true })
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stage = if self.is_release { "" } else { " (a pre-release)" };
        write!(f, "{}.{}{stage}", self.major, self.minor)
    }
}

/// As "3.9 to 3.15".
pub(super) fn known_versions() -> String {
    let mut versions = LAYOUTS.lines().filter_map(|line| line.split(' ').next());
    let first = versions.next().unwrap_or_default();
    format!("{first} to {}", versions.next_back().unwrap_or(first))
}

pub(super) struct Layout {
    pub(super) minor: u8,
    offsets: FxHashMap<&'static str, i64>,
}

impl Layout {
    /// `state` is what the file has at `_PyRuntime`.
    pub(super) fn new(version: Version, state: &[u8]) -> Option<Self> {
        let name = format!("{version} ");
        let line = LAYOUTS.lines().find_map(|line| line.strip_prefix(&name))?;
        let offset = |entry: &'static str| {
            let (name, value) = entry.split_once('=')?;
            let value = match value.strip_prefix('@') {
                Some(place) => {
                    let stated = state.get(place.parse().ok()?..)?.first_chunk()?;
                    state.starts_with(b"xdebugpy").then(|| u64::from_le_bytes(*stated))?
                }
                None => value.parse().ok()?,
            };
            (value < LARGEST_OFFSET).then_some((name, value as i64))
        };
        Some(Self {
            minor: version.minor,
            offsets: line.split(' ').map(offset).collect::<Option<_>>()?,
        })
    }

    /// Whether each thread may run its own copy of a function's instructions.
    pub(super) fn has_copies(&self) -> bool {
        self.minor >= 14 && self["free_threaded"] != 0
    }
}

impl std::ops::Index<&str> for Layout {
    type Output = i64;

    fn index(&self, name: &str) -> &i64 {
        &self.offsets[name]
    }
}
