//! Tells a runtime by the symbols that its file defines, since the file may have any name.

use std::fs::File;
use std::sync::Arc;

use perfpipe_binary::{FileOffset, Image};
use perfpipe_formats::Arch;
use perfpipe_formats::raw::Mapping;

use super::runtime::{Loaded, Runtime};
use super::{hotspot, node, php, python, ruby, unread};

const ARCH: Option<Arch> =
    Some(if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 });

type Recogniser = fn(&Image) -> Option<Arc<dyn Runtime>>;

const RECOGNISERS: &[Recogniser] = &[
    hotspot::recognise,
    node::recognise,
    python::recognise,
    ruby::recognise,
    php::recognise,
    unread::recognise,
];

/// The runtime in a file.
#[derive(Clone)]
pub(crate) struct Recognised {
    runtime: Arc<dyn Runtime>,
    landmark: FileOffset,
}

impl Recognised {
    /// It reads `file`, so it belongs on a thread that may hang.
    pub(crate) fn in_file(file: File) -> Option<Self> {
        let image = Image::from_file(file).ok().filter(|image| image.arch() == ARCH)?;
        let runtime = RECOGNISERS.iter().find_map(|recognise| recognise(&image))?;
        Some(Self { landmark: image.file_offset(runtime.landmark())?, runtime })
    }

    /// The runtime as `mapping` of its file places it, if that is the one with its landmark.
    pub(crate) fn loaded_by(&self, mapping: &Mapping) -> Option<Loaded> {
        let into = self.landmark.0.checked_sub(mapping.offset)?;
        // The tasks outside this pid namespace all have the pid 0.
        (into < mapping.length && !mapping.data && mapping.pid != 0).then(|| Loaded {
            runtime: Arc::clone(&self.runtime),
            bias: mapping.start.wrapping_add(into).wrapping_sub(self.runtime.landmark().0),
            code: (mapping.start, mapping.start.saturating_add(mapping.length)),
        })
    }
}
