"""Reads what a check left behind, with the host's tools."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Failure(Exception):
    """A check did not hold."""


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise Failure(complaint)


@dataclass(frozen=True)
class Folded:
    """Folded stacks and their weights."""

    weights: dict[str, int]

    def weight(self, pattern: str) -> int:
        return sum(weight for stack, weight in self.weights.items() if re.search(pattern, stack))

    def expect_whole(self, leaf: str, pattern: str) -> None:
        """There are samples in the function `leaf`, and all but a few have the stack `pattern`."""
        in_leaf = Folded({stack: weight for stack, weight in self.weights.items() if leaf in stack.split(";")})
        total, whole = in_leaf.weight(""), in_leaf.weight(pattern)
        expect(total >= 10, f"only {total} samples are in {leaf}:\n{self}")
        expect(whole >= 0.95 * total, f"only {whole} of {total} samples match {pattern}:\n{in_leaf}")

    def __str__(self) -> str:
        heaviest = sorted(self.weights.items(), key=lambda item: -item[1])[:4]
        return "\n".join(re.sub(r"(deep;){3,}", "deep;...;", stack) + f" {weight}" for stack, weight in heaviest)


@dataclass(frozen=True)
class Results:
    """One check's folder, the guest's files, and the host's tools."""

    folder: Path
    root: Path
    tools: Path

    def text(self, name: str) -> str:
        return (self.folder / name).read_text(errors="replace")

    def host(self, script: str) -> str:
        """Runs `script` in the folder. `$ROOT` holds the guest's files."""
        environment = {"PATH": os.pathsep.join([str(self.tools), os.environ["PATH"]]), "ROOT": str(self.root)}
        command = ["bash", "-o", "pipefail", "-c", script]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        expect(result.returncode == 0, f"`{script}` failed:\n{result.stderr}")
        return result.stdout

    def folded(self, pfold: str = "", psym: str = '--sysroot "$ROOT"') -> Folded:
        """The stacks of the recording `raw`."""
        lines = (line.rsplit(" ", 1) for line in self.host(f"psym {psym} raw | pfold {pfold}").splitlines())
        return Folded({stack: int(weight) for stack, weight in lines})

    def summary(self) -> Any:
        return json.loads(self.host('psym --sysroot "$ROOT" raw | preport summary --format json'))

    def counts(self, name: str) -> list[Any]:
        """The rows of a JSON table that pstat wrote."""
        return list(json.loads(self.text(name))["rows"])
