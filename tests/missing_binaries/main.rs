//! Profiles are named from the bytes that ran, wherever those have gone by the time psym looks.

mod containers;
mod generated;
mod hung;
mod kernel;
mod live;
mod saved;
#[path = "../support/mod.rs"]
mod support;

use perfpipe_formats::raw::{Reader, Record, Source, Step};
use support::Scratch;

/// The stack of `chain.c`.
const CHAIN: &str = r";main;outer;middle;spin\b";

/// Keeps psym from reading anything until the recording is over.
const LATE_PSYM: &str = "{ cat > late.raw; psym late.raw; }";

/// A scratch folder with `w`, which is `chain.c`, and `other`, which has `wrong` in place of `spin`.
fn scratch_with(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "sed -i 's/500 /200 /' chain.c
         $CC {flags} chain.c -o w && $CC {flags} -Dspin=wrong chain.c -o other"
    ));
    scratch
}

/// The records of the raw stream in the file `name`.
fn records(scratch: &Scratch, name: &str) -> Vec<Record> {
    let bytes = scratch.read(name);
    let mut reader = Reader::new(&bytes[..]);
    reader.open().unwrap().unwrap();
    let next = || match reader.step() {
        Step::Record(record) => Some(record),
        Step::End(_) => None,
    };
    std::iter::from_fn(next).collect()
}

/// The last part of the path of each file that the stream carries, once for each copy.
fn embedded(records: &[Record]) -> Vec<String> {
    let mut paths = std::collections::HashMap::new();
    let mut names = Vec::new();
    for record in records {
        match record {
            Record::Mapping(mapping) => _ = paths.insert(mapping.file, &mapping.path),
            Record::FileChunk(chunk) if chunk.offset == 0 && chunk.debug_path.is_empty() => {
                let path = String::from_utf8_lossy(paths[&chunk.file]);
                names.push(path.rsplit('/').next().unwrap().to_owned());
            }
            _ => {}
        }
    }
    names.retain(|name| name != "[vdso]");
    names
}
