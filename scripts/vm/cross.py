"""Builds the collecting tools for aarch64, with clang and lld against Debian's unpacked libraries."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
TARGET = "aarch64-unknown-linux-gnu"
GUEST_TOOLS = ("pcollect", "pstat")
# The debug build optimises these, which have next to nothing to do in the guest.
UNOPTIMISED = ("perfpipe-binary", "perfpipe-symbolizer", "gimli", "rustc-demangle", "zlib-rs", "zstd-sys")


def clang_flags(sysroot: Path) -> list[str]:
    return ["--target=aarch64-linux-gnu", f"--sysroot={sysroot}"]


def find_rust(cache: Path) -> list[Path]:
    """Gets a Rust with the aarch64 standard library. Returns the folders to put first on PATH for it."""
    prefix = cache / "rust"
    if (prefix / "complete").exists():
        return [prefix / "bin"]
    libraries = subprocess.check_output(["rustc", "--print", "target-libdir", "--target", TARGET], text=True)
    if Path(libraries.strip()).is_dir():
        return []
    if shutil.which("rustup"):
        if subprocess.run(["rustup", "target", "add", TARGET], capture_output=True).returncode == 0:
            return []
        print(f"rustup cannot add {TARGET}; trying conda-forge", flush=True)
    if not shutil.which("micromamba"):
        raise SystemExit(f"Rust's {TARGET} target is missing: install rustup or micromamba")
    # The oldest version that the project supports, which this build therefore tests too.
    version = tomllib.loads((PROJECT / "Cargo.toml").read_text())["workspace"]["package"]["rust-version"]
    packages = [f"{name}={version}" for name in ("rust", f"rust-std-{TARGET}", "rust-std-x86_64-unknown-linux-gnu")]
    shutil.rmtree(prefix, ignore_errors=True)
    # Its dependencies are a C toolchain, which the machine has.
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "--no-deps", *packages], check=True
    )
    (prefix / "complete").touch()
    return [prefix / "bin"]


def build_tools(cache: Path, rust: list[Path], sysroot: Path) -> Path:
    """Returns the folder that holds the binaries."""
    flags = clang_flags(sysroot)
    name = TARGET.replace("-", "_")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([*map(str, rust), os.environ["PATH"]]),
        "CARGO_INCREMENTAL": "0",
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(f"-Clink-arg={flag}" for flag in [*flags, "-fuse-ld=lld"]),
        f"CARGO_TARGET_{name.upper()}_LINKER": "clang",
        f"CC_{name}": "clang",
        f"CFLAGS_{name}": " ".join(flags),
    }
    command = ["cargo", "build", "--quiet", "--locked", "--target", TARGET, "--target-dir", str(cache / "build")]
    command += [f"--bin={tool}" for tool in GUEST_TOOLS]
    command += [f"--config=profile.dev.package.{package}.opt-level=0" for package in UNOPTIMISED]
    subprocess.run([*command, '--config=profile.dev.strip="symbols"'], cwd=PROJECT, env=environment, check=True)
    return cache / "build" / TARGET / "debug"
