"""Adds Debian's Node, Ruby and PHP for aarch64 to a guest's files."""

import re
import shutil
import subprocess
from pathlib import Path

from .cross import PROJECT
from .debian import LargePackages, Packages

PROGRAMS = {"node": "node", "ruby": "ruby3.1", "php": "php8.2"}
PACKAGES = ["nodejs", "ruby3.1", "php8.2-cli"]


class ScriptPackages(LargePackages):
    def wanted(self) -> dict[str, list[str]]:
        on_bare_arm = ["-oDir::State::status=/dev/null", "-oAPT::Architecture=arm64"]
        plan = self._apt("apt-get", *on_bare_arm, "install", "--simulate", "--no-install-recommends", *PACKAGES)
        found = re.findall(r"^Inst (\S+) .*\[(arm64|all)\]\)", plan, re.MULTILINE)
        return {"files": [f"{name}:{architecture}" for name, architecture in found]}

    def add_to(self, root: Path, packages: Packages) -> None:
        files = self.folder / "files"
        for name, program in PROGRAMS.items():
            self._copy_with_libraries(files / "usr/bin" / program, root / "bin" / name, root)
        for folder in ("usr/share/nodejs", "usr/share/zoneinfo/Etc"):
            shutil.copytree(files / folder, root / folder, ignore_dangling_symlinks=True)
        for extension in ("js", "rb", "php"):
            shutil.copy(PROJECT / f"tests/workloads/sides.{extension}", root)
        shutil.copy(PROJECT / "tests/workloads/arguments.js", root)

    def _copy_with_libraries(self, source: Path, target: Path, root: Path) -> None:
        shutil.copy(source, target)
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", subprocess.check_output(["readelf", "-d", source], text=True)):
            if not (root / "lib" / name).exists():
                library = next((self.folder / "files").glob(f"**/aarch64-linux-gnu/{name}"))
                self._copy_with_libraries(library, root / "lib" / name, root)
