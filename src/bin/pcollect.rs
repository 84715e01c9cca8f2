//! The `pcollect` command.

fn main() -> std::process::ExitCode {
    perfpipe::pcollect::main()
}
