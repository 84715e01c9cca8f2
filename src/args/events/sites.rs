//! Joins the symbolizer, which reads binaries, to the collector, which sets probes in them.

use std::path::Path;
use std::sync::Arc;

use perfpipe_binary::{Binary, DebugSearch, Image, ProbeSite, ValueKind, ValueType};
use perfpipe_collector::events::probe::{Location, Locator, ProbeTarget, Site, Type, Variable};
use perfpipe_formats::{Arch, FieldKind};

/// Finds probe sites in symbol tables and DWARF.
pub(super) struct Binaries;

impl Locator for Binaries {
    fn sites(&self, file: &Path, place: ProbeTarget<'_>) -> Result<Vec<Site>, String> {
        let image = Image::open(file).map_err(|error| format!("{}: {error}", file.display()))?;
        let arch = image.arch().ok_or("probes work in x86 and aarch64 programs only")?;
        // A separate debug file is looked for beside the real one, not beside a link to it.
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        let binary = Binary::new(image, &real, Arc::new(DebugSearch::default()));
        let sites = match place {
            ProbeTarget::Function(name) => binary.function_sites(name),
            ProbeTarget::Line(source, line) => binary.line_sites(source, line),
            _ => return Err(format!("{place:?} cannot be looked up")),
        };
        Ok(sites
            .map_err(|error| error.to_string())?
            .iter()
            .map(|found| site(found, arch))
            .collect())
    }
}

fn site(found: &ProbeSite, arch: Arch) -> Site {
    let variable = |variable: &perfpipe_binary::Variable| Variable {
        name: variable.name.clone(),
        is_parameter: variable.is_parameter,
        type_: type_of(&variable.value_type),
        location: location(variable.location, found),
    };
    Site {
        file_offset: found.file_offset.0,
        function: found.function.clone(),
        is_entry: found.is_entry,
        is_clone: found.is_clone,
        arch,
        variables: found.variables.iter().map(variable).collect(),
        returns: found.returns.as_ref().map(type_of),
    }
}

fn location(location: perfpipe_binary::Location, site: &ProbeSite) -> Location {
    match location {
        perfpipe_binary::Location::Register(number) => Location::Register(number),
        perfpipe_binary::Location::Memory { register, offset } => {
            Location::Memory(register, offset)
        }
        perfpipe_binary::Location::Static(address) => Location::Static(
            address.0.wrapping_sub(site.address.0).wrapping_add(site.file_offset.0),
        ),
        perfpipe_binary::Location::Constant(value) => Location::Constant(value),
        _ => Location::Unavailable,
    }
}

fn type_of(value: &ValueType) -> Type {
    let points_to_const =
        value.name.split('*').next().is_some_and(|target| target.contains("const"));
    let kind = match value.kind {
        ValueKind::Signed => Some(FieldKind::Signed),
        ValueKind::Unsigned => Some(FieldKind::Unsigned),
        // A `char *` that may be written to is most often a buffer with no text in it yet.
        ValueKind::CString if points_to_const => Some(FieldKind::Text),
        ValueKind::Pointer | ValueKind::CString => Some(FieldKind::Pointer),
        _ => None,
    };
    Type {
        name: value.name.clone(),
        size: value.size,
        kind,
        is_float: value.kind == ValueKind::Float,
    }
}
