"""Lockgate's tools for a guest: the three requests of MCP that a server with only tools must answer."""

import json

from pydantic import BaseModel, JsonValue, ValidationError

import lockgate
from lockgate.capabilities import mcp_offers
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.values import first_fault
from lockgate.workers.gate.calls.perform import call_tools
from lockgate.workers.gate.commands.working import tools_on_offer
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.delegation import delegate

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INVALID, _NO_SUCH_METHOD, _INTERNAL = -32600, -32601, -32603


class _Message(BaseModel):
    id: str | int | None = None
    method: str = ""
    params: dict[str, JsonValue] | None = None


async def answer_mcp(context: Context, text: bytes) -> str:
    """Empty for a notification."""
    reply: JsonObject = {"jsonrpc": "2.0", "id": None}
    try:
        if (message := _Message.model_validate_json(text)).id is None or not message.method:
            return ""
        reply["id"] = message.id
        if (result := await _result(context, message.method, message.params or {})) is None:
            return json.dumps(reply | {"error": {"code": _NO_SUCH_METHOD, "message": "Method not found"}})
        return json.dumps(reply | {"result": result}, ensure_ascii=False)
    except ValidationError as error:
        return json.dumps(reply | {"error": {"code": _INVALID, "message": first_fault(error)}})
    except (Failure, Misuse) as error:
        return json.dumps(reply | {"error": {"code": _INTERNAL, "message": str(error)}})


async def _result(context: Context, method: str, given: JsonObject) -> JsonObject | None:
    match method:
        case "initialize":
            return {
                "protocolVersion": next((one for one in VERSIONS if one == given.get("protocolVersion")), VERSIONS[0]),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "lockgate", "version": lockgate.__version__},
                "instructions": mcp_offers.INSTRUCTIONS,
            }
        case "ping":
            return {}
        case "tools/list":
            return {"tools": [mcp_offers.tool_description(tool.spec) for tool in await tools_on_offer(context)]}
        case "tools/call":
            call = ToolCall.model_validate({"tool": given.get("name"), "arguments": given.get("arguments") or {}})
            (result,) = await call_tools(context, [call], delegate)
            return mcp_offers.call_result(result, context.session.id)
    return None
