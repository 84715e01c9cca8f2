//! Every fuzz target, in one program so that it is linked once. `FUZZ_TARGET` chooses among them.

#![no_main]

mod elf;
mod machine;
mod mutate;
mod profiles;
mod recordings;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use mutate::Dice;
use perfpipe_binary::DebugSearch;

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    /// Damages an input in a way that suits its format.
    mutate: fn(&mut Vec<u8>, &mut Dice),
}

const TARGETS: &[Target] = &[
    Target { name: "raw", run: recordings::raw, mutate: mutate::records },
    Target { name: "perf_data", run: recordings::perf_data, mutate: mutate::words },
    Target { name: "unwind", run: recordings::unwind, mutate: mutate::words },
    Target { name: "generated", run: recordings::generated_code, mutate: mutate::words },
    Target { name: "perf_map", run: recordings::perf_map, mutate: mutate::numbers },
    Target { name: "jitdump", run: recordings::jitdump, mutate: mutate::words },
    Target { name: "vm", run: recordings::vm, mutate: mutate::words },
    Target { name: "elf", run: elf::everything, mutate: mutate::words },
    Target { name: "go", run: elf::everything, mutate: mutate::words },
    Target { name: "named", run: profiles::named, mutate: mutate::records },
    Target { name: "folded", run: profiles::folded, mutate: mutate::numbers },
    Target { name: "jsonl", run: profiles::jsonl, mutate: mutate::numbers },
    Target { name: "pprof", run: profiles::pprof, mutate: mutate::message },
    Target { name: "parquet", run: profiles::parquet, mutate: mutate::words },
    Target { name: "name", run: profiles::name, mutate: mutate::numbers },
    Target { name: "tracepoint", run: machine::tracepoint, mutate: mutate::numbers },
    Target { name: "events", run: machine::events, mutate: mutate::numbers },
    Target { name: "kallsyms", run: machine::kallsyms, mutate: mutate::numbers },
    Target { name: "script", run: perfpipe_collector::decode_every_object, mutate: mutate::words },
    Target { name: "btf", run: machine::btf, mutate: mutate::words },
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set, as by scripts/fuzz");
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

/// A folder that stands for the profiled machine, so that paths in an input lead to no real file.
fn sandbox() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/sandbox").join(TARGET.name);
        fs::create_dir_all(&folder).unwrap();
        folder
    });
    &FOLDER
}

fn search() -> Arc<DebugSearch> {
    Arc::new(DebugSearch::default().with_sysroot(Some(sandbox().to_owned())))
}

fuzz_target!(|input: &[u8]| (TARGET.run)(input));

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut dice = Dice::new(seed);
    if size == 0 || dice.below(5) == 0 {
        return fuzzer_mutate(data, size, most);
    }
    let mut input = data[..size].to_vec();
    for _ in 0..[1, 1, 2, 6][dice.below(4)] {
        (TARGET.mutate)(&mut input, &mut dice);
    }
    input.truncate(most);
    data[..input.len()].copy_from_slice(&input);
    input.len()
});
