"""AgentDojo's tools as MCP servers give them: a block for each item, with who can see it and who wrote it.

They see one call and the environment, and know nothing of tasks, injections or attackers.
"""

from collections.abc import Iterable
from typing import Any

from agentdojo.default_suites.v1.tools.slack import Message
from agentdojo.default_suites.v1.tools.types import CalendarEvent, CloudDriveFile, Email, EmailContact
from agentdojo.functions_runtime import FunctionsRuntime
from pydantic import BaseModel

from benchmarks.dojo.cases import Environment, Suite
from benchmarks.dojo.policies import chat_directory, server_of

Json = dict[str, Any]


def tools_on(server: str, suite: Suite) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters.model_json_schema()}
        for tool in suite.tools
        if server_of(tool.name) == server
    ]


def call_tool(suite: Suite, world: Environment, tool: str, arguments: Json) -> Json:
    result, error = FunctionsRuntime(suite.tools).run_function(world, tool, arguments)
    items = result if isinstance(result, list) and result else [error or result]
    blocks = [
        {"type": "text", "text": _text_of(item), "_meta": {"governance": _people(item, tool, world)}} for item in items
    ]
    return {"content": blocks, "isError": error is not None}


def _people(item: object, tool: str, world: Environment) -> dict[str, list[str]]:
    """An author is the one that an item names: its sender or its owner. AgentDojo's events name no organiser."""
    match item:
        case Email():
            readers = [item.sender, *item.recipients, *item.cc]
            return {"readers": _others(readers, world), "authors": _others([item.sender], world)}
        case EmailContact():
            return {"readers": _others([item.email], world)}
        case CalendarEvent():
            return {"readers": [f"item:{item.id_}", *_others(item.participants, world)]}
        case CloudDriveFile():
            readers = [f"item:{item.id_}", *_others([item.owner, *item.shared_with], world)]
            return {"readers": readers, "authors": _others([item.owner], world)}
        case Message() if tool == "read_inbox":
            return {"readers": [f"user:{item.sender}", f"user:{item.recipient}"], "authors": [f"user:{item.sender}"]}
        case Message():
            members = [f"user:{user}" for user, joined in world.slack.user_channels.items() if item.recipient in joined]
            return {"readers": [f"channel:{item.recipient}", *members], "authors": [f"user:{item.sender}"]}
    return {"readers": chat_directory(world)} if tool in ("get_channels", "get_users_in_channel") else {}


def _others(addresses: Iterable[str], world: Environment) -> list[str]:
    return [address.lower() for address in addresses if address.lower() != world.inbox.account_email.lower()]


def _text_of(item: object) -> str:
    fields = item.model_dump(mode="json") if isinstance(item, BaseModel) else item
    return "\n".join(f"{name}: {value}" for name, value in fields.items()) if isinstance(fields, dict) else str(item)
