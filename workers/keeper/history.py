"""What git's history held before a session began. To check such content out is not to plant it.

It is read before the session's first program runs, since that program can add to the history. Git itself reads it,
confined, with no network and nothing to write. What cannot be read is simply not vouched for.
"""

import functools
import json
import os
import re
from collections.abc import Iterator, Sequence

from lockgate.sandbox.peers import Peer
from lockgate.sandbox.programs.autorun import Autorun
from lockgate.sandbox.programs.journal import fingerprint
from lockgate.workers.keeper.autorun_search import Found

MAX_REPOSITORIES = 20
MAX_COMMITS = 2_000
MAX_BRANCHES = 50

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


class History:
    """The kernel keeps it for a session and its delegates together, sealed."""

    def __init__(self, kernel: Peer) -> None:
        self._kernel = kernel
        self._folders, self._fingerprints = list[str](), list[str]()

    def fingerprints(self, found: Found, roots: Sequence[str], first: str | None, hidden: Sequence[str]) -> list[str]:
        """Of autorun files. Git reads the roots, less what is `hidden`, and the repository at `first` before others."""
        if not set(roots) <= set(self._folders) and (stored := self._kernel.ask("load_history")):
            known = json.loads(stored)
            self._folders, self._fingerprints = known["folders"], known["fingerprints"]
        if new := [root for root in roots if root not in self._folders]:
            fresh = (
                top for top in found.checkouts if not any(f"{top}/".startswith(f"{one}/") for one in self._folders)
            )
            tops = sorted(fresh, key=lambda top: (top != first, top.count("/")))[:MAX_REPOSITORIES]
            output = self._kernel.ask("run", ("/bin/sh", "-c", _SCRIPT, "sh", *tops), hidden) if tops else b""
            more = _fingerprints(output[: output.rfind(b"\n") + 1], tops, found.autorun)
            self._folders, self._fingerprints = self._folders + new, sorted({*more, *self._fingerprints})
            known = {"version": 1, "folders": self._folders, "fingerprints": self._fingerprints}
            self._kernel.ask("save_history", json.dumps(known).encode())
        return self._fingerprints


def _fingerprints(output: bytes, tops: list[str], rules: Autorun) -> Iterator[str]:
    remaining, top, role_of = iter(tops), "", functools.cache(rules.role)
    for line in _LINE.finditer(output):
        if line[0] == b"=":
            top = next(remaining)
        elif (role := role_of(f"{top}/{os.fsdecode(line[3] or line[8])}")) is not None:
            for mode, blob in [(line[1], line[2])] if line[3] else [(line[4], line[6]), (line[5], line[7])]:
                yield fingerprint(role.name, blob.decode(), link=mode == _LINK, executable=mode == _EXECUTABLE)
