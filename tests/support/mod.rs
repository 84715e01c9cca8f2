//! Runs the tools as a user would: through a shell, in a scratch folder.

// Each test program uses its own part of this module.
#![allow(dead_code)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The C compiler, with debug info and without frame pointers; scripts have it as `$CC`.
const CC: &str = "cc -O2 -g -fomit-frame-pointer";
/// A stack of a `sides` workload in which one side calls the other. The names are in full, since
/// real libraries have functions such as `get_right_adjust` that call `left_adjust`.
pub(crate) const CROSSED_SIDES: &str =
    "left_(outer|inner).*right_(outer|inner)|right_(outer|inner).*left_(outer|inner)";
pub(crate) const TOOLS: [&str; 9] = [
    "pcollect",
    "pstat",
    "psym",
    "pfold",
    "flamegraph",
    "preport",
    "pconvert",
    "pdiff",
    "perfpipe",
];
const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// The project's root folder.
pub(crate) fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder of the tools under test: `$PERFPIPE_TOOLS`, or else those built with the tests.
fn tools() -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_psym")).with_file_name("");
    std::env::var_os("PERFPIPE_TOOLS").map_or_else(built, PathBuf::from)
}

/// A temporary folder with a copy of `tests/workloads`, open to all users.
pub(crate) struct Scratch(tempfile::TempDir);

/// How a script ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let scratch = Self(tempfile::Builder::new().prefix("perfpipe-").tempdir().unwrap());
        fs::set_permissions(scratch.0.path(), fs::Permissions::from_mode(0o777)).unwrap();
        for entry in fs::read_dir(project().join("tests/workloads")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
        }
        scratch
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A bash with `pipefail` for `script`. It has the tools first on its path and, since
    /// recordings hold the environment, next to nothing else.
    pub(crate) fn command(&self, script: &str) -> Command {
        let inherited = std::env::var("PATH").unwrap();
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", script]).current_dir(self.0.path()).env_clear();
        command.env("PATH", format!("{}:{inherited}", tools().display()));
        command.env("HOME", self.0.path()).env("LANG", "C.UTF-8").env("CC", CC);
        command.env("PROJECT", project()).env("RUSTUP_HOME", rustup_home()).stdin(Stdio::null());
        // SAFETY: the function only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(reset_signals) };
        command
    }

    /// Runs `script`, whatever its status.
    pub(crate) fn run(&self, script: &str) -> Outcome {
        let output = self.command(script).output().unwrap();
        Outcome {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs `script`, which must succeed, and returns its stdout.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(outcome.status, 0, "`{script}` failed:\n{}", outcome.stderr);
        outcome.stdout
    }

    /// Runs `script`, which must print one JSON value.
    #[track_caller]
    pub(crate) fn json(&self, script: &str) -> serde_json::Value {
        let text = self.ok(script);
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("`{script}`: {error}\n{text}"))
    }

    /// Runs `script`, which must print folded text.
    #[track_caller]
    pub(crate) fn folded(&self, script: &str) -> Folded {
        Folded::parse(&self.ok(script))
    }

    /// Shell text that runs `script` as a user without privileges.
    pub(crate) fn as_nobody(&self, script: &str) -> String {
        // The build folder may lie in a home that other users cannot enter.
        let bin = self.path("bin");
        if fs::create_dir(&bin).is_ok() {
            for tool in TOOLS {
                let (from, to) = (tools().join(tool), bin.join(tool));
                fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).unwrap();
            }
        }
        let (bin, quoted) = (bin.display(), script.replace('\'', r"'\''"));
        format!("{NOBODY} env PATH={bin}:/usr/bin:/bin bash -o pipefail -c '{quoted}'")
    }
}

/// Shell text that runs `script` in a pid namespace of its own. There `pcollect -a` and `-C` can
/// name, and read the memory of, only the processes that the script starts.
pub(crate) fn alone(script: &str) -> String {
    let quoted = script.replace('\'', r"'\''");
    format!("unshare --pid --fork --kill-child --mount-proc bash -o pipefail -c '{quoted}\nexit'")
}

/// Gives every signal its default action, so that a test behaves the same however it was started.
/// A shell's background job ignores SIGINT and SIGQUIT, `nohup` ignores SIGHUP, and both pass that
/// on to every program below them.
fn reset_signals() -> std::io::Result<()> {
    for signal in 1..=libc::SIGSYS {
        // SAFETY: the default action runs no code. SIGKILL and SIGSTOP refuse, and have it already.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

fn rustup_home() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".rustup");
    std::env::var_os("RUSTUP_HOME").map_or_else(default, PathBuf::from)
}

/// Folded stacks and their weights.
#[derive(Debug)]
pub(crate) struct Folded(pub(crate) Vec<(String, u64)>);

impl Folded {
    pub(crate) fn parse(text: &str) -> Self {
        let line = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            (stack.to_owned(), weight.parse().unwrap())
        };
        Self(text.lines().map(line).collect())
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    /// The weight of the stacks in which the regular expression `pattern` is found.
    pub(crate) fn weight(&self, pattern: &str) -> u64 {
        let pattern = regex::Regex::new(pattern).unwrap();
        self.0.iter().filter(|(stack, _)| pattern.is_match(stack)).map(|(_, weight)| weight).sum()
    }

    /// The same as a fraction of the total.
    pub(crate) fn share(&self, pattern: &str) -> f64 {
        self.weight(pattern) as f64 / self.total().max(1) as f64
    }

    /// Asserts that at least `least` of the weight matches `pattern`.
    #[track_caller]
    pub(crate) fn assert_share(&self, pattern: &str, least: f64) {
        let (share, total) = (self.share(pattern), self.total());
        let regex = regex::Regex::new(pattern).unwrap();
        let mut others: Vec<_> =
            self.0.iter().filter(|(stack, _)| !regex.is_match(stack)).collect();
        others.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
        others.truncate(5);
        assert!(share >= least, "{share:.3} of {total} match {pattern}; others: {others:#?}");
    }
}
