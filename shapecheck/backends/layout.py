"""How weights lie in memory, for NumPy."""

from __future__ import annotations

from shapecheck.backends.ir import Block


def align_operands(block: Block) -> None:
    """Copy the weights that start at an odd byte of the file, but for tables that are only looked up.

    NumPy hands BLAS nothing unaligned: it would make this copy itself, in every run.
    """
    for step in block.walk():
        for value in step.inputs[step.op == "Gather" :]:
            if value and value.constant is not None and not value.constant.flags.aligned:
                value.constant = value.constant.copy("K")
