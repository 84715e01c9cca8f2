//! Everything that is known about one ELF file: its bytes, its names and its instructions.
