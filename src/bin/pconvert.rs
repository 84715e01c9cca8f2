//! The `pconvert` command.

fn main() -> std::process::ExitCode {
    perfpipe::pconvert::main()
}
