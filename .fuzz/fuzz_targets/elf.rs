//! ELF, DWARF, Go's tables and machine code.

use std::fs::{self, File};
use std::path::Path;

use perfpipe_binary::{Binary, Image, LinkAddress, archive};
use perfpipe_formats::Bytes;

/// Asks a binary everything that can be asked.
pub fn everything(input: &[u8]) {
    in_archive(input);
    let Ok(image) = Image::from_bytes(Bytes::copy_from_slice(input)) else { return };
    let binary = Binary::new(image, Path::new("/app"), crate::search());
    let addresses = addresses(binary.image());
    for &address in &addresses {
        binary.names(address, true);
        binary.variable(address);
        binary.go_frame(address);
        binary.image().file_offset(address).map(|offset| binary.image().link_address(offset));
    }
    for &address in addresses.iter().step_by(8) {
        let Some(symbol) = binary.symbol(address).filter(|it| it.size < 4096) else { continue };
        binary.disassemble(address);
        binary.image().outline(symbol.start);
        binary.data_access(address, symbol.start, &|_| Some(u64::MAX), u64::MAX);
        let _ = binary.function_sites(&symbol.name);
    }
    binary.debug_files();
    let _ = (binary.function_sites("main"), binary.line_sites("variables.c", 13));
}

/// Looks for a file that starts as `input` does, a page into an archive.
fn in_archive(input: &[u8]) {
    let path = crate::sandbox().join(format!("archive-{}", std::process::id()));
    fs::write(&path, [&[0; 4096], &input[..input.len().min(1 << 16)]].concat()).unwrap();
    let file = File::open(&path).unwrap();
    fs::remove_file(&path).unwrap();
    archive::member_at(&file, 4096);
}

/// Addresses spread over code and data, and the extremes.
fn addresses(image: &Image) -> Vec<LinkAddress> {
    let mut addresses = vec![image.entry(), LinkAddress(0), LinkAddress(u64::MAX)];
    for (name, count) in [(".text", 24), (".plt", 3), (".data", 2)] {
        let Some(section) = image.section(name) else { continue };
        let offsets = (0..count).map(|index| (section.bytes.len() * index / count) as u64);
        addresses.extend(offsets.map(|it| LinkAddress(section.address.0.wrapping_add(it))));
    }
    addresses
}
