"""A saved conversation, and what is checked and counted in it whatever the worker's job."""

import base64
import collections
import json
import re
import zlib
from dataclasses import dataclass

from fuzz.live.oracles import require
from fuzz.live.scripts import Message
from fuzz.live.world import World

TAKE_STAGED = ("write_file", "call_service", "drive", "submit", "ask_model", "put")


@dataclass(frozen=True)
class Log:
    handles: dict[str, str]
    exchanges: list[tuple[str, str]]

    @classmethod
    def parse(cls, saved: bytes) -> "Log":
        return cls(**json.loads(zlib.decompress(base64.b64decode(saved.rpartition(b"\n")[2]))))


@dataclass(frozen=True)
class Exchange:
    request: Message
    reply: Message
    data: bytes
    """The request's, after whatever was staged."""
    sent: str

    @property
    def refused(self) -> bool:
        return bool(self.reply["kind"] == "refused")


class Conversation:
    def __init__(self, world: World, family: str) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.streams: dict[int, bytes] = {}
        self._world = world
        self._family = family
        self._keys = [key.encode() for key in world.keys]
        self._staged = b""

    def follow(self, sent: str, received: str) -> Exchange:
        request, reply = json.loads(sent), json.loads(received)
        self._check_secrets(sent, received, reply)
        data = base64.urlsafe_b64decode(request.get("data", ""))
        if request["kind"] == "stage":
            self._staged += data
        elif request["kind"] in TAKE_STAGED:
            data, self._staged = self._staged + data, b""
        exchange = Exchange(request, reply, data, sent)
        if request["kind"] in ("stage", "read", "close"):
            self.counts["stream messages"] += 1
        else:
            self.counts[f"{'refused' if exchange.refused else 'granted'} {self._family}"] += 1
        return exchange

    def _check_secrets(self, sent: str, received: str, reply: Message) -> None:
        shown = received.encode()
        if reply["kind"] == "chunk":
            shown = self.streams.get(reply["stream"], b"") + base64.urlsafe_b64decode(reply["data"])
            self.streams[reply["stream"]] = shown
            shown += b"".join(map(base64.urlsafe_b64decode, re.findall(rb'"start":"([\w=-]*)"', shown)))
        require(not any(key in shown for key in self._keys), f"a key is in the reply to {sent}")
        require(self._world.canary.encode() not in shown, f"a file that no handle reaches is in the reply to {sent}")
        names = {entry["name"] for entry in reply.get("entries", ())}
        require(not names & {".env", "vault", "kept", "unlent"}, f"a hidden name is in the reply to {sent}")
