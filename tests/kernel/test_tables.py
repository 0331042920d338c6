"""The kernel's tables are its whole interface, so each message has a row, and the kernel loads no worker's code."""

import subprocess
import sys
import typing

import pytest

from lockgate.capabilities import blobs, commands, mcp, requests
from lockgate.capabilities.values import Value
from lockgate.kernel import control, monitor
from lockgate.kernel.gate import working


@pytest.mark.parametrize("table", [monitor.TOOL, monitor.MODEL, control.COMMANDS, working.WORKING, working.LOOKING])
def test_every_row_has_a_handler_that_takes_its_message(table):
    for message, handler in table.items():
        arguments = [hint for key, hint in typing.get_type_hints(handler).items() if key != "return"]
        assert any(hint is Value or message in (hint, *typing.get_args(hint)) for hint in arguments), handler


def kinds(*messages):
    return {kind for message in messages for kind in typing.get_args(message.model_fields["kind"].annotation)}


def test_every_message_has_a_row():
    of_agents = {requests.ForGate, *typing.get_args(blobs.BlobRequest)}
    of_servers = set(typing.get_args(mcp.McpRequest))
    assert {*monitor.TOOL, *monitor.MODEL, *of_agents, *of_servers} == set(typing.get_args(requests.Request))
    assert kinds(commands.Boot, *control.COMMANDS) == kinds(*typing.get_args(commands.Command))


def test_the_kernel_loads_no_worker_and_no_parser_of_outside_formats():
    script = "import sys, lockgate.kernel.control; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "lockgate.kernel.requests.imap" in loaded
    unwanted = ("lockgate.workers", "imaplib", "imapclient", "smtplib", "tomllib", "xml", "defusedxml", "icalendar")
    assert [name for name in loaded if name.startswith(unwanted)] == []
    assert not {f"lockgate.capabilities.{name}" for name in ("events", "commands", "chain")} & set(loaded)
