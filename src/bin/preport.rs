//! The `preport` command.

fn main() -> std::process::ExitCode {
    perfpipe::preport::main()
}
