"""`audit = true` shows the attempts that a plugin catches, and changes nothing else."""

import pytest

SOURCE = """
from lockgate.workers import tool

@tool
def quiet() -> str:
    try:
        open(__file__ + ".absent", "w")
    except OSError:
        return "refused"
"""


@pytest.mark.parametrize("audit", [True, False])
def test_a_caught_attempt_is_shown_only_when_asked_for(command, write_plugin, audit):
    done = command(write_plugin(SOURCE) + f"audit = {str(audit).lower()}\n", "tools", "call", "quiet")
    assert (done.returncode, done.stdout) == (0, "refused\n")
    assert ("[audit] overreach: tried to write" in done.stderr, "[audit]" in done.stderr) == (audit, audit)
