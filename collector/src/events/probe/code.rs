//! The instructions that a probe watches, in a program or in the kernel.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use perfpipe_binary::{Binary, Image, ProbeSite, ValueType, open_regular};
use perfpipe_formats::Field;

use super::arguments::{self, Fetch, RETURN_VALUE};
use super::{kernel, library};
use crate::events::SearchPaths;
use crate::events::error::{Error, Result, refuse};
use crate::events::probe_spec::{ProbeSpec, ProbeTarget};

pub(in crate::events) struct ProbedCode {
    /// What [`perfpipe_formats::Event::probe`] says.
    pub(super) label: String,
    /// `None` in the kernel.
    pub(super) file: Option<File>,
    pub(super) sites: Vec<ProbeSite>,
    /// Go's runtime moves stacks, and dies when it meets a return address that a probe has replaced.
    pub(in crate::events) is_go: bool,
}

impl ProbedCode {
    /// `notice` hears which file a library's short name stands for.
    pub(in crate::events) fn find(
        spec: &ProbeSpec<'_>,
        search_paths: &SearchPaths,
        notice: &mut dyn FnMut(String),
    ) -> Result<Self> {
        let label = spec.label.to_owned();
        let Some(name) = spec.file else {
            return Ok(Self {
                label,
                file: None,
                sites: vec![kernel::site(spec.target)?],
                is_go: false,
            });
        };
        let path = library::find(name, search_paths)?;
        let file = open_regular(&path).map_err(Error::new)?;
        // A separate debug file is looked for beside the real one, not beside a link to it.
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if !name.contains('/') {
            notice(format!("{name} is {}", real.display()));
        }
        let image = Image::from_file(file.try_clone().map_err(Error::new)?)
            .map_err(|error| Error::new(format!("{}: {error}", path.display())))?;
        let binary = Binary::new(image, &real, Arc::default());
        let sites = match spec.target {
            ProbeTarget::Function(name) => binary.function_sites(name),
            ProbeTarget::Line(source, line) => binary.line_sites(source, line),
        };
        let mut sites = sites.map_err(Error::new)?;
        // Only at a function's first instruction is the return address where the kernel looks.
        sites.retain(|site| site.is_entry || !spec.is_return());
        if sites.is_empty() {
            refuse!("{name} has no code to probe there; the function may always be inlined");
        }
        Ok(Self { label, file: Some(file), sites, is_go: binary.image().is_go() })
    }

    /// Equal for two spellings of the same instructions.
    pub(super) fn identity(&self) -> impl PartialEq {
        let file = self.file.as_ref().and_then(|file| file.metadata().ok());
        let sites: Vec<_> =
            self.sites.iter().map(|site| (site.file_offset, &site.function)).collect();
        (file.map(|file| (file.dev(), file.ino())), sites)
    }

    /// The site in the kernel's notation, which has no room for spaces in a path.
    pub(super) fn notation(&self, site: &ProbeSite) -> String {
        match &self.file {
            Some(file) => format!("/proc/self/fd/{}:{:#x}", file.as_raw_fd(), site.file_offset.0),
            None => format!("{}+{}", site.function, site.file_offset.0),
        }
    }

    /// For each site, where it is and the variables that can be read there.
    pub(in crate::events) fn describe(&self, is_return: bool) -> Result<Vec<(String, Vec<Field>)>> {
        if self.file.is_none() {
            kernel::check_exists(&self.sites[0].function)?;
        }
        let field = |name: &str, value_type: &ValueType| Field {
            name: name.to_owned(),
            declared_type: value_type.name.clone(),
            ..Field::default()
        };
        let describe = |site: &ProbeSite| {
            let mut variables = arguments::variables_at(site);
            variables.retain(|variable| Fetch::argument(&variable.name, site).is_ok());
            let fields = match is_return {
                true => site.returns.iter().map(|result| field(RETURN_VALUE, result)).collect(),
                false => variables.iter().map(|v| field(&v.name, &v.value_type)).collect(),
            };
            let mut about = match &self.file {
                Some(_) => format!("in {} at file offset {:#x}", site.function, site.file_offset.0),
                None => String::new(),
            };
            if site.variables.is_empty() && !is_return {
                about += " (no named variables; use arg1, arg2, … or registers)";
            }
            (about.trim().to_owned(), fields)
        };
        Ok(self.sites.iter().map(describe).collect())
    }
}
