//! The `perfpipe` command.

fn main() -> std::process::ExitCode {
    perfpipe::perfpipe::main()
}
