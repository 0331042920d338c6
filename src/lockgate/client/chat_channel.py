"""A front end's way to the chat channel's server. The kernel makes each request, and adds the token."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from lockgate.capabilities.chat_channel import Settings
from lockgate.capabilities.commands import ChannelRequest
from lockgate.capabilities.events import ChannelResponse
from lockgate.capabilities.labels import Levels
from lockgate.client.connection import Connection, LockgateError
from lockgate.client.kernel import Kernel

Method = Literal["GET", "POST", "PUT"]


class Withheld(LockgateError):
    """Nothing was sent, because the channel is not cleared for one of the sessions."""


@dataclass(frozen=True)
class Link:
    connection: Connection
    settings: Settings
    levels: Levels
    clearance: str

    @classmethod
    async def of(cls, kernel: Kernel) -> "Link | None":
        """Under the policy as it is now. None if that has no channel."""
        table = await kernel._connection.table()
        if table.channel is None:
            return None
        settings = Settings.model_validate_json(json.dumps(table.channel.settings))
        return cls(kernel._connection, settings, table.levels, table.channel.clearance)

    async def request(
        self, method: Method, path: str, body: JsonValue = None, sessions: Sequence[str] = ()
    ) -> tuple[int, bytes]:
        """`sessions` are those whose content the body holds."""
        text = "" if body is None else json.dumps(body, ensure_ascii=False)
        command = ChannelRequest(method=method, url=self.settings.url + path, body=text, sessions=tuple(sessions))
        response = await self.connection.one(command, ChannelResponse)
        if response.status is None:
            raise Withheld(f"the channel is cleared only for {self.clearance}")
        return response.status, response.body
