"""What git's history held before a session began. To check such content out is not to plant it.

It is read before the session's first program runs, since that program can add to the history. Git itself reads it,
confined, with no network and nothing to write. What cannot be read is simply not vouched for.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator

import trio

from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure
from lockgate.kernel.programs.copies import file_of
from lockgate.kernel.programs.launch import launch
from lockgate.kernel.sessions import Session
from lockgate.sandbox.programs.autorun import Autorun
from lockgate.sandbox.programs.journal import fingerprint
from lockgate.workers.keeper.autorun_search import Found

MAX_REPOSITORIES = 20
MAX_COMMITS = 2_000
MAX_BRANCHES = 50
MAX_OUTPUT = 64 * 1024 * 1024
SECONDS = 20

# Each line of `--raw` has a file's old and new id, so the latest commit and these differences give every version.
_SCRIPT = f"""
    ask() {{ git --no-replace-objects -c core.quotePath=false -C "$top" "$@" 2>/dev/null; }}
    for top; do
        echo "="
        ask ls-tree -r --full-tree HEAD
        head=$(ask rev-parse --verify -q HEAD)
        {{
            ask for-each-ref --count={MAX_BRANCHES} --sort=-committerdate --format="%(objectname) $head" \\
                refs/heads refs/remotes
            ask rev-list --all --reflog --parents --max-count={MAX_COMMITS} | cut -d ' ' -f 1,2
        }} | ask diff-tree --stdin -r --root --raw --no-commit-id --no-renames
    done
"""
_LINE = re.compile(rb"^(?:=|(\d+) blob (\w+)\t(.*)|:(\d+) (\d+) (\w+) (\w+) \w\t(.*))$", re.MULTILINE)
_LINK, _EXECUTABLE = b"120000", b"100755"


async def before_session(kernel: Kernel, session: Session, found: Found, program: Program) -> list[str]:
    """The fingerprints of autorun files. `program` gives the folders that git may read, and what is hidden in them."""
    first = _first_of_family(kernel, session)
    path = file_of(kernel.state_path, first.id, "history")
    try:
        with open(path, "rb") as file:
            known = json.loads(first.vault.open("history", file.read()))
    except (FileNotFoundError, Failure):
        known = {"version": 1, "folders": [], "fingerprints": []}
    if new := [folder for folder in program.readable if folder not in known["folders"]]:
        fresh = (top for top in found.checkouts if not any(f"{top}/".startswith(f"{one}/") for one in known["folders"]))
        tops = sorted(fresh, key=lambda top: (top != program.folder, top.count("/")))[:MAX_REPOSITORIES]
        output = await _ask_git(kernel, program, tops) if tops else b""
        more = await trio.to_thread.run_sync(lambda: set(_fingerprints(output, tops, found.autorun)))
        known |= {"folders": known["folders"] + new, "fingerprints": sorted(more.union(known["fingerprints"]))}
        with open(f"{path}.new", "wb") as file:
            file.write(first.vault.seal("history", json.dumps(known).encode()))
        os.replace(f"{path}.new", path)
    return list(known["fingerprints"])


def _first_of_family(kernel: Kernel, session: Session) -> Session:
    """A delegate begins after its parent could have committed."""
    while session.record.parent is not None:
        session = kernel.sessions.read(session.record.parent)
    return session


async def _ask_git(kernel: Kernel, program: Program, tops: list[str]) -> bytes:
    output = bytearray()
    asking = program.model_copy(update={"argv": ("/bin/sh", "-c", _SCRIPT, "sh", *tops)})
    with trio.move_on_after(SECONDS), contextlib.suppress(Failure):
        async with launch(kernel, asking) as running:
            while len(output) < MAX_OUTPUT and (data := await running.stdout.receive_some()):
                output += data
    return bytes(output[: output.rfind(b"\n") + 1])


def _fingerprints(output: bytes, tops: list[str], rules: Autorun) -> Iterator[str]:
    remaining, top, role_of = iter(tops), "", functools.cache(rules.role)
    for line in _LINE.finditer(output):
        if line[0] == b"=":
            top = next(remaining)
        elif (role := role_of(f"{top}/{os.fsdecode(line[3] or line[8])}")) is not None:
            for mode, blob in [(line[1], line[2])] if line[3] else [(line[4], line[6]), (line[5], line[7])]:
                yield fingerprint(role.name, blob.decode(), link=mode == _LINK, executable=mode == _EXECUTABLE)
