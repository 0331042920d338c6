"""Fails if the kernel process can load more lines of ours than its budget."""

import sys

from benchmarks.tcb.imports import Source
from benchmarks.tcb.processes import KERNEL, can_load

KERNEL_LINES = 14_700
"""Just above today's count, so that the kernel can only shrink. The target is 5,000."""


def fault(source: Source, budget: int = KERNEL_LINES) -> str | None:
    if (lines := source.lines(can_load(source, KERNEL))) <= budget:
        return None
    return (
        f"The kernel can load {lines:,} lines, and its budget is {budget:,}. A feature belongs in a worker. "
        f'`make tcb ARGS="--files {KERNEL}"` lists the files.'
    )


if __name__ == "__main__":
    sys.exit(fault(Source()))
