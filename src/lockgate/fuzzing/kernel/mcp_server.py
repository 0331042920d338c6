"""A stand-in MCP server with one tool. It imports nothing of Lockgate's, so that its text can be run as a program."""

import json
import sys
from typing import Any

_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "stand-in", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "nothing"}]},
}


def answer(line: str) -> str:
    """Empty for a notification, or for what is not a message."""
    try:
        message: dict[str, Any] = json.loads(line)
        result, id = _RESULTS.get(message["method"]), message["id"]
    except (ValueError, LookupError, TypeError):
        return ""
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    return json.dumps({"jsonrpc": "2.0", "id": id, **outcome})


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(line):
            print(reply, flush=True)
