//! Where a version of an interpreter keeps what its recipe reads.
//!
//! Each interpreter has a `layouts.txt`, which a script makes. A line is a version and its offsets,
//! as `NAME=N`, or as `NAME=@N` if the interpreter states the offset at byte N of a table.

use rustc_hash::FxHashMap;

/// No structure that is read is nearly this large.
const LARGEST_OFFSET: u64 = 1 << 20;

pub(super) struct Layout(FxHashMap<&'static str, i64>);

impl Layout {
    /// `None` if `layouts` lacks the version, or `table` an offset.
    pub(super) fn new(layouts: &'static str, version: &str, table: &[u8]) -> Option<Self> {
        let line =
            layouts.lines().find_map(|line| line.strip_prefix(version)?.strip_prefix(' '))?;
        let offset = |entry: &'static str| {
            let (name, value) = entry.split_once('=')?;
            let value = match value.strip_prefix('@') {
                Some(place) => {
                    u64::from_le_bytes(*table.get(place.parse().ok()?..)?.first_chunk()?)
                }
                None => value.parse().ok()?,
            };
            (value < LARGEST_OFFSET).then_some((name, value as i64))
        };
        line.split(' ').map(offset).collect::<Option<_>>().map(Self)
    }

    pub(super) fn get(&self, name: &str) -> Option<i64> {
        self.0.get(name).copied()
    }
}

impl std::ops::Index<&str> for Layout {
    type Output = i64;

    fn index(&self, name: &str) -> &i64 {
        &self.0[name]
    }
}

/// Why an interpreter that `layouts` lacks shows only native frames.
pub(super) fn unknown_version(layouts: &str) -> String {
    let versions: Vec<_> = layouts.lines().filter_map(|line| line.split(' ').next()).collect();
    format!("perfpipe reads only the releases {}", versions.join(", "))
}
