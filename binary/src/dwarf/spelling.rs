//! Spells the names of functions and types.
//!
//! Compilers give many inlined functions no linkage name, and their bare name lacks both
//! namespace and parameters. These are put back, spelt as the demangler would.

use std::sync::Arc;

use gimli::{DwLang, DwTag};
use perfpipe_formats::limits::NAME_BYTES;

use super::unit::Node;
use crate::demangle::{demangle, is_mangled, text};
use crate::lock;

/// Entries that one name may be made of, and how deep they may nest. Damage can make a loop.
const ENTRIES: u32 = 2048;
const DEPTH: u32 = 48;

/// The whole name of the function that `node` is an instance of.
pub(super) fn function_name(node: &Node<'_>) -> Option<Arc<str>> {
    let origin = node.follow(gimli::DW_AT_abstract_origin).unwrap_or_else(|| node.clone());
    let (names, key) =
        (&origin.unit.file.cache.names, (origin.unit.offset(), origin.entry.offset.0));
    if let Some(name) = lock(names).get(&key) {
        return Some(name.clone());
    }
    // A unit of dwz's has no language, and one made by LTO may have another than the source.
    let language = origin.unit.root.language.or(node.unit.root.language);
    let mut speller = Speller::new(language, false);
    speller.function(&origin)?;
    let name: Arc<str> = speller.out.into();
    lock(names).insert(key, name.clone());
    Some(name)
}

/// The type `node` as its declaration has it, typedefs included. No type is `void`.
pub(super) fn type_name(node: Option<&Node<'_>>) -> String {
    let mut speller = Speller::new(node.and_then(|node| node.unit.root.language), true);
    speller.any_type(node);
    speller.out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Bare,
    /// With namespaces, as in Rust.
    Qualified,
    /// With namespaces and parameters.
    Cpp,
}

struct Speller {
    out: String,
    style: Style,
    keeps_typedefs: bool,
    entries: u32,
    depth: u32,
}

impl Speller {
    fn new(language: Option<DwLang>, keeps_typedefs: bool) -> Self {
        let style = match language {
            Some(gimli::DW_LANG_Rust) => Style::Qualified,
            Some(it) if it.static_string().is_some_and(|it| it.contains("plus_plus")) => Style::Cpp,
            _ => Style::Bare,
        };
        Self { out: String::new(), style, keeps_typedefs, entries: 0, depth: 0 }
    }

    fn push(&mut self, text: &str) {
        self.out.push_str(&text[..text.floor_char_boundary(NAME_BYTES - self.out.len())]);
    }

    /// Runs `spell` one level down, or writes `?` once the name has become too complex.
    fn nested(&mut self, spell: impl FnOnce(&mut Self)) {
        if self.entries >= ENTRIES || self.depth >= DEPTH {
            return self.push("?");
        }
        self.entries += 1;
        self.depth += 1;
        spell(self);
        self.depth -= 1;
    }

    fn function(&mut self, node: &Node<'_>) -> Option<()> {
        let (mut name, mut declaration) = (None, node.clone());
        for origin in node.origins() {
            let linkage = origin.string(gimli::DW_AT_linkage_name);
            let linkage = linkage.or_else(|| origin.string(gimli::DW_AT_MIPS_linkage_name));
            // In C, a linkage name is a private alias such as `__GI_free`.
            if let Some(mangled) = linkage.filter(|it| is_mangled(it)) {
                self.push(&demangle(mangled));
                return Some(());
            }
            name = origin.string(gimli::DW_AT_name).or(name).or(linkage);
            declaration = origin;
        }
        let name = text(name?);
        let is_scoped = self.scope_of(&declaration, &name);
        self.push(&name);
        let is_extern_c = !is_scoped && declaration.entry.has_attr(gimli::DW_AT_external);
        let has_signature = self.style == Style::Cpp && (!is_extern_c || name.contains('<'));
        if has_signature && declaration.unit_has_types() {
            self.parameters(&declaration);
        }
        Some(())
    }

    /// Writes `outer::inner::` for the entry called `name`, and tells whether it has a scope.
    fn scope_of(&mut self, node: &Node<'_>, name: &str) -> bool {
        let Some(scope) = (self.style != Style::Bare).then(|| node.scope()).flatten() else {
            return false;
        };
        self.nested(|speller| match scope.entry.tag {
            gimli::DW_TAG_subprogram => _ = speller.function(&scope),
            gimli::DW_TAG_namespace => speller.qualified(&scope, "(anonymous namespace)"),
            _ if name.starts_with("operator()") => speller.qualified(&scope, "{lambda}"),
            _ => speller.qualified(&scope, "{unnamed type}"),
        });
        self.push("::");
        true
    }

    fn qualified(&mut self, node: &Node<'_>, unnamed: &str) {
        let name = node.origins().find_map(|origin| origin.string(gimli::DW_AT_name));
        // gcc gives a structure that only a typedef names the mangled form of that name.
        let mangled = node.string(gimli::DW_AT_linkage_name).filter(|it| !it.starts_with(b"<"));
        if let (None, Some(mangled)) = (name, mangled) {
            return self.push(&demangle(&[b"_Z", mangled].concat()));
        }
        let name = name.map_or_else(|| unnamed.to_owned(), text);
        self.scope_of(&node.origins().last().unwrap_or_else(|| node.clone()), &name);
        self.push(&name);
    }

    fn parameters(&mut self, function: &Node<'_>) {
        let (mut separator, mut is_const) = ("", false);
        self.push("(");
        for parameter in function.unpacked_children().take(ENTRIES as usize) {
            let declared = || without(parameter.follow(gimli::DW_AT_type), &QUALIFIERS);
            match parameter.entry.tag {
                gimli::DW_TAG_formal_parameter
                    if parameter.entry.has_attr(gimli::DW_AT_artificial) =>
                {
                    let object = declared().and_then(|this| this.follow(gimli::DW_AT_type));
                    is_const |= object.is_some_and(|it| it.entry.tag == gimli::DW_TAG_const_type);
                }
                gimli::DW_TAG_formal_parameter => {
                    self.push(std::mem::replace(&mut separator, ", "));
                    self.any_type(declared().as_ref());
                }
                gimli::DW_TAG_unspecified_parameters => {
                    self.push(std::mem::replace(&mut separator, ", "));
                    self.push("...");
                }
                _ => {}
            }
        }
        self.push(if is_const { ") const" } else { ")" });
    }

    fn any_type(&mut self, node: Option<&Node<'_>>) {
        match node {
            Some(node) => self.nested(|speller| speller.some_type(node)),
            None => self.push("void"),
        }
    }

    fn some_type(&mut self, node: &Node<'_>) {
        let inner = node.follow(gimli::DW_AT_type);
        let name = node.string(gimli::DW_AT_name).map(text);
        let is_unnamed =
            |node: &Node<'_>| is_record(node) && !node.entry.has_attr(gimli::DW_AT_name);
        let suffix = match (node.entry.tag, &name) {
            (gimli::DW_TAG_base_type, Some(name)) => return self.push(usual_spelling(name)),
            (gimli::DW_TAG_typedef, _)
                if !self.keeps_typedefs && !inner.as_ref().is_some_and(is_unnamed) =>
            {
                ""
            }
            (_, Some(_)) => return self.qualified(node, ""),
            (gimli::DW_TAG_subroutine_type, _) => return self.function_type(node, " "),
            (gimli::DW_TAG_pointer_type, _) => "*",
            (gimli::DW_TAG_reference_type, _) => "&",
            (gimli::DW_TAG_rvalue_reference_type, _) => "&&",
            (gimli::DW_TAG_const_type, _) => " const",
            (gimli::DW_TAG_volatile_type, _) => " volatile",
            (gimli::DW_TAG_array_type, _) => " []",
            (gimli::DW_TAG_ptr_to_member_type, _) => " ::*",
            _ if is_record(node) => return self.qualified(node, "{unnamed type}"),
            _ => "",
        };
        match inner.as_ref().filter(|it| it.entry.tag == gimli::DW_TAG_subroutine_type) {
            Some(function) if !suffix.is_empty() => {
                self.function_type(function, &format!(" ({suffix})"));
            }
            _ => {
                self.any_type(inner.as_ref());
                self.push(suffix);
            }
        }
    }

    fn function_type(&mut self, node: &Node<'_>, declarator: &str) {
        self.any_type(node.follow(gimli::DW_AT_type).as_ref());
        self.push(declarator);
        self.parameters(node);
    }
}

const QUALIFIERS: [DwTag; 3] =
    [gimli::DW_TAG_const_type, gimli::DW_TAG_volatile_type, gimli::DW_TAG_restrict_type];

/// The type under any number of wrappers with the given `tags`.
pub(super) fn without<'a>(node: Option<Node<'a>>, tags: &[DwTag]) -> Option<Node<'a>> {
    std::iter::successors(node, |node| node.follow(gimli::DW_AT_type))
        .take(DEPTH as usize)
        .find(|node| !tags.contains(&node.entry.tag))
}

fn is_record(node: &Node<'_>) -> bool {
    matches!(
        node.entry.tag,
        gimli::DW_TAG_structure_type
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
    )
}

/// gcc has its own word order for integer types.
fn usual_spelling(name: &str) -> &str {
    match name {
        "short int" => "short",
        "short unsigned int" => "unsigned short",
        "long int" => "long",
        "long unsigned int" => "unsigned long",
        "long long int" => "long long",
        "long long unsigned int" => "unsigned long long",
        "__int128 unsigned" => "unsigned __int128",
        _ => name,
    }
}
