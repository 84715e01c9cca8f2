//! The `flamegraph` command.

fn main() -> std::process::ExitCode {
    perfpipe::flamegraph::main()
}
