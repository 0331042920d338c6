"""What a kernel holds. It is not dumpable, so this reads what /proc shows to an ordinary user, but for PSS."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import psutil

SECONDS_TO_REST = 1.0


@dataclass(frozen=True)
class Holdings:
    memory: int
    descriptors: int
    processes: int
    """Its descendants, zombies among them."""
    their_memory: int
    """Summed, so a page that they share counts once for each."""
    proportional: int | None


async def at_rest(pid: int) -> Holdings:
    await asyncio.sleep(SECONDS_TO_REST)
    kernel, sizes = psutil.Process(pid), []
    for child in kernel.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes.append(child.memory_info().rss)
    # Since Linux 6.2 the size of this folder is the number of descriptors.
    descriptors = os.stat(f"/proc/{pid}/fd").st_size or kernel.num_fds()
    return Holdings(kernel.memory_info().rss, descriptors, len(sizes), sum(sizes), proportional_memory(pid))


def proportional_memory(pid: int) -> int | None:
    """The PSS of the kernel and its descendants, in which a shared page counts once. None unless run as root."""
    kernel, total = psutil.Process(pid), 0
    try:
        for process in (kernel, *kernel.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    except psutil.AccessDenied:
        return None
    return total


def peak_memory(pid: int) -> int:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024
