"""The kernel's tables name their handlers as text, so no type checker holds them together."""

import subprocess
import sys
import typing

import pytest

from lockgate.capabilities import commands, requests
from lockgate.capabilities.values import Value
from lockgate.kernel import control, monitor, parts

REQUESTS = {**monitor.TOOL, **monitor.MODEL, **monitor.MCP, **monitor.AGENT}


@pytest.mark.parametrize("table", [REQUESTS, control.COMMANDS])
def test_every_row_names_a_handler_that_takes_its_message(table):
    for message, name in table.items():
        handler = parts.handler(name)
        arguments = [
            hint for key, hint in typing.get_type_hints(getattr(handler, "func", handler)).items() if key != "return"
        ]
        assert any(hint is Value or message in (hint, *typing.get_args(hint)) for hint in arguments), name


def test_every_message_has_a_row():
    assert set(REQUESTS) == set(typing.get_args(requests.Request))
    assert set(control.COMMANDS) == set(typing.get_args(commands.Command)) - {commands.Boot}


def test_runs_and_calls_load_no_broker_for_accounts_or_programs():
    script = "import sys, lockgate.kernel.control, lockgate.kernel.commands.working; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "lockgate.kernel.calls.perform" in loaded
    optional = (
        "brokers.mail",
        "brokers.calendars",
        "brokers.shell",
        "programs.watch",
        "programs.proxy",
        "mcp.instances",
    )
    assert not {f"lockgate.kernel.{name}" for name in optional} & set(loaded)
