//! The set of files that a run leaves.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::shell::{Content, Messages, Output, expand_pattern};

const EXTENSIONS: [&str; 3] = ["named", "svg", "html"];

pub(super) struct Files {
    pub(super) named: PathBuf,
    pub(super) svg: PathBuf,
    pub(super) html: PathBuf,
}

impl Files {
    /// Checks that the set called `name` can be written, before anything is recorded.
    pub(super) fn new(name: Option<&Path>, messages: &Messages) -> anyhow::Result<Self> {
        let mut name = expand_pattern(name.unwrap_or("profile".as_ref()), &[])?;
        let text = name.as_os_str().as_encoded_bytes();
        ensure!(
            text != b"-" && !text.ends_with(b"/") && name.file_name().is_some(),
            "-o takes the name of the files without their endings, such as -o out/run"
        );
        if text.starts_with(b"-") {
            name = Path::new(".").join(name);
        }
        if name.extension().is_some_and(|typed| EXTENSIONS.iter().any(|known| typed == *known)) {
            name.set_extension("");
        }
        let [named, svg, html] = EXTENSIONS.map(|extension| name.with_added_extension(extension));
        let files = Self { named, svg, html };
        files
            .all()
            .try_for_each(|it| Output::at(Some(it), Content::Document, messages).map(drop))?;
        Ok(files)
    }

    fn all(&self) -> impl Iterator<Item = &Path> {
        [&self.named, &self.svg, &self.html].into_iter().map(PathBuf::as_path)
    }

    /// Renames an earlier set. The `.old` files then all come from the same run.
    pub(super) fn keep_earlier(&self) -> anyhow::Result<()> {
        if self.existing().is_empty() {
            return Ok(());
        }
        self.all().try_for_each(|path| {
            let old = path.with_added_extension("old");
            let kept = if path.exists() {
                std::fs::rename(path, &old)
            } else {
                std::fs::remove_file(&old)
            };
            kept.or_else(
                |error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) },
            )
            .with_context(|| format!("cannot keep {} as {}", path.display(), old.display()))
        })
    }

    pub(super) fn existing(&self) -> Vec<String> {
        self.all().filter(|path| path.exists()).map(|path| path.display().to_string()).collect()
    }
}
