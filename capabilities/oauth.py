"""What the policy tells `lockgate login` about one account or server. The kernel does not read it."""

from typing import Literal

from lockgate.capabilities.values import Value


class OAuthSettings(Value):
    kind: Literal["mailbox", "calendar", "mcp"]
    provider: Literal["google", "microsoft"] | None
    issuer: str | None
    client_id: str | None
    """None: a client is registered at each login."""
    scopes: tuple[str, ...] | None
    user: str | None
    server_url: str | None
    """Of an MCP server, without its query."""
