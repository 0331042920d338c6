"""Each MCP server's command and tools as they were when first used, or last accepted by the owner."""

import hashlib
import json

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.labels import Label
from lockgate.capabilities.mcp import McpTool
from lockgate.capabilities.values import Value


class Pin(Value):
    identity: str
    tools: tuple[McpTool, ...]
    label: Label | None = None
    """Of what the server could read when it described them, unless the owner has since looked."""
    changed: tuple[str, ...] = ()
    """The tools that it has since described otherwise."""

    @property
    def text(self) -> str:
        """All that the owner is shown, and accepts."""
        tools = {one.name: one.model_dump(exclude={"name"}) for one in reversed(self.tools)}
        return f"{self.identity}\n{json.dumps(tools, indent=1, sort_keys=True, ensure_ascii=False)}"

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


def changed(server: str, what: str) -> str:
    return f"{what} has changed since it was pinned; `lockgate tools pin {server}` shows how, and enables it again."


class Pins:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def get(self, server: str) -> Pin | None:
        body = self._blobs.body("pin", server)
        return None if body is None else Pin.model_validate_json(body)

    def put(self, server: str, pin: Pin) -> None:
        self._blobs.put("pin", None, server, body=pin.model_dump_json().encode(), replace=True)
