//! Versions of runtimes that Debian 12 does not have. `scripts/test-matrix` runs these.

use crate::support::{Folded, Scratch};
use crate::{OWN_TMP, assert_whole, profile};

#[test]
fn a_chain_of_frame_pointers_passes_through_pythons_stubs() {
    let record = format!("pcollect --call-graph fp -- {OWN_TMP} python3.15 -X perf parse.py 6");
    let folded = Scratch::new().folded(&format!("{record} | psym | pfold"));
    folded.assert_share(";py::work:.*;py::count_nodes:", 0.3);
}

#[test]
fn python_under_perf_is_told_its_flag() {
    let record = "perf record -qg -e cpu-clock -o perf.data python3.15 parse.py 3";
    let said = Scratch::new().run(&format!("{record}; psym perf.data > /dev/null")).stderr;
    assert!(said.contains("`-X perf`"), "{said}");
}

#[test]
fn ocaml_s_fibers_lead_back_to_main() {
    let build = "prefix=$(dirname $(realpath $(command -v ocamlopt5)))/..
        OCAMLLIB=$prefix/lib/ocaml PATH=$prefix/bin:$PATH ocamlopt -g -inline 0 fibers.ml -o w";
    let folded = profile(build, "./w");
    let fiber = r"Fibers\.handle_\d+;caml_runstack;Fibers";
    let work =
        format!(r"^w;_start;.*;main;.*;Fibers\.outer_\d+;{fiber}\.inner_\d+;{fiber}\.work_\d+");
    assert_whole(&folded, &work, 0.9);
    for leaf in [r"spin_\d+", r"build_\d+;caml_call_gc;", r"hash_\d+;caml_hash"] {
        assert_whole(&folded, &format!(r"{work};Fibers\.{leaf}"), 0.02);
    }
}

#[test]
fn a_dotnet_method_keeps_its_caller_in_its_prologue_and_after_on_stack_replacement() {
    let build = r#"ln -s $(dirname $(realpath $(command -v dotnet8))) root
        libraries=$(ls root/shared/Microsoft.NETCore.App/*/System.{Runtime,Private.CoreLib}.dll)
        echo '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}' \
            > w.runtimeconfig.json
        DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 root/dotnet root/sdk/*/Roslyn/bincore/csc.dll -optimize \
            $(printf -- '-r:%s ' $libraries) Replaced.cs -out:w.dll"#;
    // The first writes a jitdump as well as a perf map.
    for files in [1, 3] {
        let run = format!("env DOTNET_PerfMapEnabled={files} {OWN_TMP} root/dotnet w.dll");
        let folded = profile(build, &run);
        let callers = r"^dotnet;[^\[].*::Main\(\)[^;]*;[^;]*::Caller[^;]*;[^;]*::Loop[^;]*OSR\]";
        assert_eq!(folded.weight(callers), folded.weight(r"::Loop[^;]*OSR\]"), "{folded:?}");
        assert_whole(&folded, &format!("{callers};[^;]*::Leaf"), 0.1);
        assert_eq!(folded.weight("::Caller[^;]*;[^;]*::Leaf"), 0, "{folded:?}");
    }
}

#[test]
fn dotnet_s_precompiled_code_is_named_only_with_its_flag() {
    let scratch = Scratch::new();
    let root = "root=$(dirname $(realpath $(command -v dotnet8))); \
                export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1";
    let compiler = format!("{OWN_TMP} $root/dotnet $root/sdk/*/Roslyn/bincore/csc.dll -help");
    let record = format!("pcollect -F 4999 -- {compiler} | psym | pfold");
    let plain = scratch.run(&format!("{root}; {record}"));
    assert!(plain.stderr.contains("with DOTNET_PerfMapEnabled=1"), "{}", plain.stderr);
    assert_whole(&Folded::parse(&plain.stdout), r";\[csc\.dll\];", 0.1);
    let named = scratch.folded(&format!("{root}; DOTNET_PerfMapEnabled=1 {record}"));
    assert_whole(&named, r"CommandLine\.Program::Main\(", 0.1);
}
