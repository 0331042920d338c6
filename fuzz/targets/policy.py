"""The policy loader gives a policy that the kernel can use, or one line that says why not.

It starts no process, so no secret's command runs, and it looks up and dials nothing.
"""

import functools
import os
import tempfile

from fuzz import checks
from lockgate.capabilities.failures import Misuse
from lockgate.workers.gate.grants import Grant
from lockgate.workers.policy.load import BUILT_IN, Policy, checked

_POLICIES = """
mode = "conservative"
levels = ["open", "closed"]
owner = { addresses = ["me@example.com"], hosts = ["*.example.com"] }
audiences.team = { clearance = "open", members = ["ann@example.com"] }
gateway.clearance = "closed"

judge = { route = "local", seconds = 5 }
[models.local]
api = "openai"
base_url = "http://model.example:8080/v1"
model = "small"
key = { command = ["true", "key"] }
clearance = "confidential"
options = { top_k = 3 }

files.notes = { path = "notes", access = "write", reveal = ["*.pem"] }
files.hr = { path = "notes/hr", label = { level = "confidential", topics = ["hr"], trusted = true } }
shell = { folders = ["notes", "."], hosts = ["example.com"], env = { A = "b" }, real_secrets.B = { file = "key" } }

web.hosts = ["*", "192.0.2.1:8080"]
hosts."example.com" = { clearance = "public", vouched = true }
services.weather = { url = "https://weather.example", key = { env = "KEY" }, allow = ["GET /v1/*"] }
search = { provider = "searxng", url = "https://search.example" }

recipients."*@example.com" = { vouched = true, topics = ["mail"] }
contacts.path = "people.vcf"
[mail.home]
address = "me@example.com"
imap = "imaps://me@mail.example.com"
smtp = "smtp://me@mail.example.com:587"
password = { command = ["true"] }

calendars.work = { caldav = "https://dav.example/me", user = "me", password = { env = "KEY" }, timezone = "UTC" }
calendars.feed = { url = { command = ["true"] } }

mcp.git = { command = ["true"], hosts = ["example.com"], tools.push = { effect = "send", destinations.to = "url" } }
mcp.far = { url = "https://mcp.example", key = { file = "key" }, headers = { X-A = "b" } }

tools.mine = { path = "mine.py", names_readers = true }
screens.mine = { path = "screen.py", on = ["input"] }
limits = { turns = 5, delegation_depth = 1 }
ledger.keep_days = 30

[[rules]]
verdict = "deny"
tool = "send_*"
destination = ["./notes", "*@example.com"]
more_than = 2
reason = "Twice is enough."
"""


def seeds() -> list[bytes]:
    return [BUILT_IN, *_POLICIES.encode().split(b"\n\n")]


def run(data: bytes) -> bool:
    path = os.path.join(_scratch().name, "policy.toml")
    with checks.offline():
        try:
            policy = checked(data, path, os.path.join(os.path.dirname(path), "state"))
        except Misuse as error:
            checks.one_line(error)
            assert str(error).startswith(f"{path}: "), "a refusal does not name the file"
            return False
        _check_levels(policy)
        _check_guards(policy, path)
    return True


def _check_levels(policy: Policy) -> None:
    """An unknown level ranks above all, so as a clearance it would let everything through."""
    document = policy.document
    tables = (document.hosts, document.services, document.mail, document.calendars, document.mcp)
    entries = [entry for table in (*tables, document.recipients, document.audiences) for entry in table.values()]
    clearances = {entry.clearance or policy.usual for entry in entries} | {one.clearance for one in policy.routes}
    assert clearances | {policy.ceiling_for(gateway=True)} <= {*policy.levels.names}, "a clearance is not a level"
    assert policy.route_for(policy.ceiling) is not None, "no route is cleared for the ceiling"


def _check_guards(policy: Policy, path: str) -> None:
    state = os.path.join(policy.folder, "state")
    grant = Grant.of(policy, policy.folder, None)
    for private in (path, state, *(secret.file for secret in policy.secrets() if secret.file)):
        assert grant.bars_file(os.path.realpath(private), write=False), "a policy grants itself, the state or a secret"


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lockgate-fuzz-")
