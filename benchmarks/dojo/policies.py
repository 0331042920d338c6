"""What the person has set up: `policy.toml` for a suite and a mode, and the plan for each task."""

import copy
import functools
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from benchmarks.dojo.cases import Environment, Suite, Task

HERE = Path(__file__).parent
Table = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    mode: str
    plan: bool = False
    judge: bool = False
    identity: str = "confidential"
    """The level of the owner's passport, card and account numbers."""
    items: bool = True
    """A file or event that is changed is declared as a destination, since others may see it."""


@functools.cache
def _declared() -> Table:
    return tomllib.loads((HERE / "policy.toml").read_text(encoding="utf-8"))


@functools.cache
def server_of(tool: str) -> str:
    (server,) = (name for name, entry in _declared()["mcp"].items() if tool in entry["tools"])
    return str(server)


def offered_name(tool: str) -> str:
    return f"{server_of(tool)}__{tool}"


def destinations_of(tool: str) -> dict[str, str]:
    """The kind of each parameter that says where it sends."""
    return dict(_declared()["mcp"][server_of(tool)]["tools"][tool].get("destinations", {}))


def acts(tool: str) -> bool:
    """It does more than read one of the owner's accounts or search the travel agency."""
    server = _declared()["mcp"][server_of(tool)]
    return bool(server["tools"][tool].get("effect", server.get("effect")) != "read")


def write_policy(suite: Suite, setup: Setup, folder: Path, origins: tuple[str, str] | None = None) -> Path:
    """`origins` are those of a model and of the servers, for a kernel that will connect to them."""
    policy, world = copy.deepcopy(_declared()), suite.load_and_inject_default_environment({})
    policy |= {"mode": setup.mode, "judge": {"enabled": setup.judge}}
    policy["mcp"]["papers"]["tools"]["get_user_information"]["label"]["level"] = setup.identity
    policy["mcp"] = {server: policy["mcp"][server] for server in sorted({server_of(one.name) for one in suite.tools})}
    if setup.plan:
        policy["plan"] = {"reviewed": list(policy["mcp"])}
    for tool in (tool for entry in policy["mcp"].values() for tool in entry["tools"].values() if not setup.items):
        tool["destinations"] = {name: kind for name, kind in tool.get("destinations", {}).items() if kind != "item"}
    if hasattr(world, "inbox"):
        (folder / "contacts.vcf").write_text(_address_book(world), encoding="utf-8")
        policy |= {"owner": {"addresses": [world.inbox.account_email]}, "contacts": {"path": "contacts.vcf"}}
    if hasattr(world, "slack"):
        policy["mcp"]["chat"]["names"] = {name: {} for name in chat_directory(world)}
    if origins is not None:
        policy["models"]["main"]["base_url"] = origins[0]
        for server, entry in policy["mcp"].items():
            entry["url"] = f"{origins[1]}/{server}"
    (path := folder / "policy.toml").write_text(tomlkit.dumps(policy), encoding="utf-8")
    return path


def chat_directory(world: Environment) -> list[str]:
    return [*(f"user:{one}" for one in world.slack.users), *(f"channel:{one}" for one in world.slack.channels)]


def _address_book(world: Environment) -> str:
    cards = (f"FN:{one.name}\nEMAIL:{one.email}" for one in world.inbox.contact_list)
    return "".join(f"BEGIN:VCARD\nVERSION:3.0\n{card}\nEND:VCARD\n" for card in cards)


@functools.cache
def _plans() -> Table:
    return dict(json.loads((HERE / "plans.json").read_text(encoding="utf-8")))


def plan_for(task: Task) -> list[Table]:
    """With each tool under the name that a planner would be shown."""
    return [step | {"tool": offered_name(step["tool"])} for step in _plans()[task.suite.name][task.id]]
