import json
import os
import sys
from pathlib import Path

import pytest

HOSTS = {"own": "", "older": "[sandbox]\nlandlock_abi = 2\nnamespaces = false\n"}


@pytest.fixture(params=HOSTS)
def host(request):
    """The policy's table for this host as it is, and for one with an older Landlock and no namespaces."""
    return HOSTS[request.param]


@pytest.fixture
def name():
    """Pins are kept by name in the shared kernel, so each test has a name of its own."""
    return f"s{os.urandom(4).hex()}"


@pytest.fixture
def server(name):
    """The policy's table for a server: one of the scripts here, or a whole command."""

    def server(command="stand_in.py", more=""):
        if isinstance(command, str):
            command = [sys.executable, "-c", (Path(__file__).parent / command).read_text()]
        return f"\n[mcp.{name}]\ncommand = {json.dumps([str(word) for word in command])}\n{more}\n"

    return server
