"""Timing whole commands, and the arguments of the scripts that do."""

from __future__ import annotations

import argparse
import compileall
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import shapecheck
import shapecheck_rules

SHAPECHECK = Path(sys.executable).with_name("shapecheck")


class Run(NamedTuple):
    seconds: float
    status: int


def read_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command; the best counts")
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    return parser.parse_args()


def compile_bytecode() -> None:
    """As pip does for an installed package, such as a peer."""
    for package in shapecheck, shapecheck_rules:
        compileall.compile_dir(package.__path__[0], quiet=1)


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(*command: object, cpu: bool = False) -> Run:
    """By the clock, or else by processor time."""
    clock = _children_cpu if cpu else time.perf_counter
    start = clock()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return Run(clock() - start, done.returncode)
