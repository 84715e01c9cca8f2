"""Keeps CPython busy in its parser and compiler. The argument is the number of rounds."""

import argparse
import ast
import sys
from pathlib import Path


def count_nodes(source: str) -> int:
    tree = ast.parse(source)
    compile(tree, "source", "exec")
    return sum(1 for _ in ast.walk(tree))


def work(rounds: int) -> None:
    source = Path(argparse.__file__).read_text()
    for _ in range(rounds):
        count_nodes(source)


work(int(sys.argv[1]))
