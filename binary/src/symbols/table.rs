//! One ELF symbol table, read in place.

use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;

use crate::image::{Image, array, string_at};

/// In `.gnu.version`, marks a name that is kept only for programs linked long ago.
const OLD_VERSION: u16 = 0x8000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableKind {
    /// `.symtab`, which `strip` removes.
    Full,
    /// `.dynsym`, which has what is imported and exported.
    Dynamic,
}

/// What a symbol stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Function,
    /// An IFUNC: code that picks one of several functions when the program loads.
    Resolver,
    /// A place without a type, as in hand-written assembly.
    Label,
    Variable,
    /// Anything else, such as an import or a file's name.
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) role: Role,
    pub(super) index: usize,
    name: u32,
    binding: elf::SymbolBind,
}

#[derive(Clone, Copy)]
enum Entries<'a> {
    Narrow(&'a [Sym32<LE>]),
    Wide(&'a [Sym64<LE>]),
}

#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    entries: Entries<'a>,
    strings: &'a [u8],
    versions: &'a [u8],
}

impl<'a> Table<'a> {
    /// The table, which is empty if `image` has none of that kind.
    pub(crate) fn new(image: &'a Image, kind: TableKind) -> Self {
        let (entries, strings, versions) = match kind {
            TableKind::Full => (".symtab", ".strtab", &[][..]),
            TableKind::Dynamic => (".dynsym", ".dynstr", image.contents(".gnu.version")),
        };
        let entries = match (image.is_64_bit(), image.contents(entries)) {
            (true, bytes) => Entries::Wide(whole_entries(bytes)),
            (false, bytes) => Entries::Narrow(whole_entries(bytes)),
        };
        Self { entries, strings: image.contents(strings), versions }
    }

    pub(super) fn len(&self) -> usize {
        match self.entries {
            Entries::Narrow(entries) => entries.len(),
            Entries::Wide(entries) => entries.len(),
        }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<Entry> {
        match self.entries {
            Entries::Narrow(entries) => Some(entry(entries.get(index)?, index)),
            Entries::Wide(entries) => Some(entry(entries.get(index)?, index)),
        }
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = Entry> {
        (0..).map_while(move |index| self.get(index))
    }

    /// The name, still mangled, without a version such as `@@GLIBC_2.34`.
    pub(crate) fn name(&self, entry: &Entry) -> &'a [u8] {
        self.name_and_version(entry).0
    }

    pub(super) fn starts_with(&self, entry: &Entry, prefix: &[u8]) -> bool {
        self.strings.get(entry.name as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    fn name_and_version(&self, entry: &Entry) -> (&'a [u8], &'a [u8]) {
        let name = string_at(self.strings, entry.name as usize);
        name.split_at(memchr::memchr(b'@', name).unwrap_or(name.len()))
    }

    /// Whether the symbol is a version that new programs do not link against.
    pub(crate) fn is_old_version(&self, entry: &Entry) -> bool {
        let version = self.name_and_version(entry).1;
        let flags = array(self.versions, 2 * entry.index).map_or(0, u16::from_le_bytes);
        flags & OLD_VERSION != 0 || !version.is_empty() && !version.starts_with(b"@@")
    }

    /// Whether an unmangled name is of the kinds that libraries give a function as a second name.
    pub(super) fn looks_like_alias(&self, entry: &Entry) -> bool {
        entry.binding == elf::STB_WEAK || self.name(entry).starts_with(b"__")
    }

    /// Orders the names of one address so that the one that callers write comes first:
    /// `free` before `cfree`, `__libc_free` and `__GI___libc_free`.
    pub(crate) fn rank(&self, entry: &Entry) -> impl Ord + use<'a> {
        let name = self.name(entry);
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        let (is_local, is_weak) = (entry.binding == elf::STB_LOCAL, entry.binding == elf::STB_WEAK);
        let is_label = entry.role == Role::Label;
        (is_label, is_local, self.is_old_version(entry), underscores, is_weak, name.len(), name)
    }
}

fn whole_entries<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(whole, _)| whole)
}

#[inline]
fn entry(symbol: &impl Sym<Endian = LE>, index: usize) -> Entry {
    let is_defined = !symbol.is_undefined(LE) && !symbol.is_absolute(LE);
    let role = match symbol.st_type() {
        _ if !is_defined || symbol.st_name(LE) == 0 => Role::Other,
        elf::STT_FUNC => Role::Function,
        elf::STT_GNU_IFUNC => Role::Resolver,
        elf::STT_NOTYPE => Role::Label,
        elf::STT_OBJECT => Role::Variable,
        _ => Role::Other,
    };
    let (start, size) = (symbol.st_value(LE).into(), symbol.st_size(LE).into());
    Entry { start, size, role, index, name: symbol.st_name(LE), binding: symbol.st_bind() }
}

impl Role {
    pub(crate) fn is_code(self) -> bool {
        matches!(self, Self::Function | Self::Resolver | Self::Label)
    }
}
