//! The `pdiff` command.

fn main() -> std::process::ExitCode {
    perfpipe::pdiff::main()
}
