//! The `pfold` command.

fn main() -> std::process::ExitCode {
    perfpipe::pfold::main()
}
