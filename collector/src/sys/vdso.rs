//! The image of the vDSO in this process.

/// The image of the vDSO that the kernel gives to 64-bit processes.
pub(crate) fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: getauxval only reads the process's auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const u8;
    if start.is_null() || cfg!(not(target_pointer_width = "64")) {
        return None;
    }
    // SAFETY: the kernel maps an ELF image at this page-aligned address for the process's life.
    let header = unsafe { &*start.cast::<libc::Elf64_Ehdr>() };
    let table = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
    let length = header.e_shoff as usize + table;
    // SAFETY: the whole image is mapped, read-only, and its section table is part of it.
    Some(unsafe { std::slice::from_raw_parts(start, length) })
}
