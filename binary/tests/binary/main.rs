//! Tests of `binary` on what real compilers and linkers write.

mod code;
mod damage;
mod debug_files;
mod go;
mod oracle;
mod probes;
mod symbols;
mod workshop;
