//! Describes a kernel function to probe, from the kernel's own type information (BTF).

use perfpipe_binary::{
    FileOffset, LinkAddress, Location, ProbeSite, ValueKind, ValueType, Variable,
};
use perfpipe_formats::Arch;

use crate::btf::{Btf, Shape};
use crate::events::error::{Error, Result, refuse};
use crate::events::probe_spec::ProbeTarget;
use crate::events::syntax::number;

const ARCH: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };

/// `target` is `FUNCTION` or `FUNCTION+OFFSET`. The site's offset and address count from the
/// function's start. Without BTF it has no variables.
pub(super) fn site(target: ProbeTarget<'_>) -> Result<ProbeSite> {
    let ProbeTarget::Function(text) = target else {
        refuse!("a kprobe goes on FUNCTION or FUNCTION+OFFSET, not on a line");
    };
    let (name, offset) = text.split_once('+').unwrap_or((text, "0"));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.:".contains(c);
    let Some(offset) = number(offset).filter(|_| name.chars().all(is_plain)) else {
        refuse!("a kprobe goes on one function, as in kprobe:vfs_read or kprobe:vfs_read+0x10");
    };
    let btf = Btf::kernel().ok().filter(|_| offset == 0);
    let function = btf.as_ref().and_then(|btf| btf.function(name));
    let parameter = |&(name, shape): &(&str, Shape)| Variable {
        name: name.to_owned(),
        is_parameter: true,
        value_type: type_of(shape),
        location: Location::Unavailable,
    };
    Ok(ProbeSite {
        file_offset: FileOffset(offset),
        address: LinkAddress(offset),
        function: name.to_owned(),
        is_entry: offset == 0,
        is_clone: false,
        arch: ARCH,
        variables: function.iter().flat_map(|f| &f.parameters).map(parameter).collect(),
        returns: function.and_then(|function| function.result).map(type_of),
    })
}

/// An error with the nearest names, if the kernel has no function `name`.
pub(super) fn check_exists(name: &str) -> Result<()> {
    let Ok(symbols) = std::fs::read_to_string("/proc/kallsyms") else { return Ok(()) };
    let functions = symbols.lines().filter_map(|line| {
        let mut words = line.split_whitespace().skip(1);
        words.next().filter(|kind| ["t", "T", "w", "W"].contains(kind)).and(words.next())
    });
    let functions: Vec<_> = functions.collect();
    if functions.contains(&name.rsplit(':').next().unwrap_or(name)) {
        return Ok(());
    }
    Err(Error::unknown(
        "kernel function",
        name,
        &functions,
        "it may be inlined; see /proc/kallsyms",
    ))
}

/// In the kernel a `char *` is most often a buffer, so it is a string only on request.
fn type_of(shape: Shape) -> ValueType {
    let (name, size, kind) = match shape {
        Shape::Integer { bytes, signed: true } => {
            (format!("s{}", bytes * 8), bytes, ValueKind::Signed)
        }
        Shape::Integer { bytes, .. } => (format!("u{}", bytes * 8), bytes, ValueKind::Unsigned),
        Shape::Pointer => ("void *".to_owned(), 8, ValueKind::Pointer),
        Shape::String => ("char *".to_owned(), 8, ValueKind::Pointer),
        Shape::Other { bytes } => ("structure".to_owned(), bytes, ValueKind::Other),
    };
    ValueType { name, size, kind }
}
