"""Measures the named rows, or all of them. The table goes to standard output, and progress to standard error."""

import argparse
import asyncio
import compileall
import os
import sys
import tempfile
import time
import traceback
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import lockgate
from benchmarks.speed import ageing, bulk, calls, guards, host, large_writes, ledger, load, searching, shell, startup
from benchmarks.speed.figures import Figure, Line, table
from benchmarks.speed.scene import Scene

ROWS: dict[str, Callable[[Scene], AsyncIterator[Line]]] = {
    "call": calls.apart,
    "burst": calls.back_to_back,
    "shell": shell.writable,
    "shell-read": shell.read_only,
    "shell-repo": shell.repository,
    "shell-first": shell.first_command,
    "guards": guards.defaults,
    "start": startup.first_request,
    "help": startup.help_page,
    "search": searching.search,
    "handle": bulk.handle,
    "edit": large_writes.edit,
    "attach": large_writes.attach,
    "proxy": bulk.proxy,
    "idle": load.idle,
    "crowd": load.crowd,
    "soak": load.soak,
    "turns": ageing.turns,
    "files": ageing.direct,
    "ledger": ledger.rows,
}
FAILED = Figure(0, "**failed**")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="fewer samples, and smaller scales")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="for scratch files (default: %(default)s)")
    parser.add_argument("--peers", type=Path, default=".venv-bench", help="the peers' venv (default: %(default)s)")
    options = parser.parse_args()
    options.folder, options.peers = options.folder.resolve(), options.peers.resolve()
    if unknown := [name for name in options.names if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if not options.folder.is_dir() or host.file_system(options.folder) in host.IN_MEMORY:
        parser.error(f"{options.folder} is not a folder on a disk, which the ledger needs; name one with --folder")
    return options


async def _measure(name: str, scene: Scene) -> list[Line]:
    try:
        return [line async for line in ROWS[name](scene)]
    except Exception:
        traceback.print_exc()
        return [Line(name, FAILED)]


def _compile() -> None:
    """Workers cannot write bytecode. compileall follows no link to a folder, so each is named."""
    top = Path(lockgate.__file__).parent
    for folder in (top, *(path for path in top.iterdir() if path.is_symlink())):
        compileall.compile_dir(folder, quiet=1)


def main() -> int:
    options, busy = _options(), os.getloadavg()[0]
    _compile()
    lines: list[Line] = []
    versions: dict[str, str] = {}
    for name in options.names or ROWS:
        print(f"{name} ...", end=" ", file=sys.stderr, flush=True)
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="lockgate-bench-", dir=options.folder) as root:
            lines += asyncio.run(_measure(name, Scene(Path(root), options.peers, options.quick, versions)))
        print(f"{time.monotonic() - began:.0f} s", file=sys.stderr)
    print(table(lines), host.describe(options.folder, busy, versions), sep="\n\n")
    if options.quick:
        print("A quick run, with few samples.")
    return any(line.ours is FAILED for line in lines)


if __name__ == "__main__":
    sys.exit(main())
