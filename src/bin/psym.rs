//! The `psym` command.

fn main() -> std::process::ExitCode {
    perfpipe::psym::main()
}
