"""Follows a guide as a reader would: each `sh` block is run by bash, in order, in a scratch home folder.

A `text` block straight after one is its output. Each line of that must be printed, in order, with `…` for anything.
A comment before a block gives its exit status, as in `<!-- exits 3 -->`, or passes over it: `<!-- not run: why -->`.
`LOCKGATE_BIN` names the `bin` folder of another installation to follow it with.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.manual import ROOT

_STEP = re.compile(
    r"^(?:<!-- (?P<note>[^\n]*) -->\n)?```sh\n(?P<script>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```)?", re.S | re.M
)
# The working folder and the variables carry over to the next block.
_BASH = """
. "$0"
trap '{ export -p; echo "cd ${PWD@Q}"; } > "$0"' EXIT
set -e
"""


def follow(guide, home, *, replacing=None, environment=None, seconds=300):
    """`replacing` puts stand-ins, such as a scripted model's URL, in the place of what the guide names."""
    text = (ROOT / "docs/guides" / guide).read_text()
    for real, stand_in in (replacing or {}).items():
        assert real in text
        text = text.replace(real, stand_in)
    programs = os.environ.get("LOCKGATE_BIN", Path(sys.executable).parent)
    variables = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin", "LANG": "C.UTF-8", "COLUMNS": "200"}
    home.mkdir()
    (carried := home.with_name("carried-over")).touch()
    steps = [step for step in _STEP.finditer(text) if not (step["note"] or "").startswith("not run: ")]
    assert steps
    for step in steps:
        done = subprocess.run(
            ["bash", "-c", _BASH + step["script"], carried],
            cwd=home,
            env=variables | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=seconds,
        )
        print(step["script"], done.stdout, sep="")
        assert done.returncode == int((step["note"] or "0").removeprefix("exits "))
        _check_printed(step["output"] or "", done.stdout)


def _check_printed(expected, printed):
    """Where the lines were broken does not matter."""

    def plain(text):
        return " ".join(text.replace("▌", " ").split())

    rest = plain(printed)
    for part in filter(None, map(plain, re.split("[…\n]", expected))):
        assert part in rest
        rest = rest.partition(part)[2]
