"""What the policy compiler tells `lockgate serve` about the chat channel. The kernel does not read it."""

from typing import Literal

from lockgate.capabilities.values import Value

AUDIENCE = "channel"
TOKEN_IN_PATH = "$token"
"""Where this stands in a URL for Telegram, the kernel puts the token."""


class Settings(Value):
    api: Literal["matrix", "telegram"]
    url: str
    folder: str | None
    grants: tuple[str, ...] | None
    answer_minutes: int
