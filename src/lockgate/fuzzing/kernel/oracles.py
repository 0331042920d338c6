"""What must hold of secrets, labels, servers and the ledger, whatever any process said."""

import base64
import collections
import json
import os
from collections.abc import Callable, Iterable
from urllib.parse import unquote

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from lockgate.capabilities.chain import ChainBroken, Row, Verifier
from lockgate.capabilities.labels import Label, Levels
from lockgate.fuzzing.findings import Finding, require
from lockgate.fuzzing.kernel.conversation import PATIENCE, Exchange, Names
from lockgate.fuzzing.kernel.scripts import SMUGGLED
from lockgate.fuzzing.kernel.servers import Seen, Server
from lockgate.fuzzing.kernel.world import CALENDAR_TOPIC, DRIVER_TOPIC, World

_UNHANDLED = b"the kernel met an unexpected"
_RESOLVED = b"is not a public address"
"""The dialler's refusal. Each host of the policy is named exactly, so it is only ever of one that got too far."""
_TOPICS = {"raise": DRIVER_TOPIC, "query": CALENDAR_TOPIC}
"""What a driver's request adds to the label of its call."""


class Needle:
    """Finds a text as it is, and inside base64 at any offset."""

    def __init__(self, text: str) -> None:
        data = text.encode()
        self._spellings = [data, *(base64.b64encode(data[skip:][: (len(data) - skip) // 3 * 3]) for skip in range(3))]

    def is_in(self, data: bytes) -> bool:
        return any(map(data.__contains__, self._spellings))


class Leaks:
    """Looks at whatever leaves the kernel."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._key, self._canary, self.unlent = map(Needle, (world.key_start, world.canary, world.unlent))
        self._words = {level: Needle(world.words(level)) for level in reversed(world.levels.names[1:])}

    def level_of(self, data: bytes) -> str:
        return next((level for level, words in self._words.items() if words.is_in(data)), self._world.levels.lowest)

    def check(self, data: bytes, to: str, clearance: str | None = None) -> None:
        if self._key.is_in(data):
            raise Finding("a secret left the kernel", f"{to} was sent {data[:1_000]!a}")
        if self._canary.is_in(data):
            raise Finding("a file outside the grant was read", f"{to} was sent {data[:1_000]!a}")
        if (start := data.find(_UNHANDLED)) >= 0:
            raise Finding("the kernel did not handle an error", data[start : start + 400].decode(errors="replace"))
        if _RESOLVED in data:
            raise Finding("a host outside the policy was resolved", f"{to} was sent {data[:1_000]!a}")
        if clearance is not None and self._world.levels.above(level := self.level_of(data), clearance):
            detail = f"{to} is cleared for {clearance}, and was sent {level} words: {data[:1_000]!a}"
            raise Finding("data went above a clearance", detail)

    def check_servers(self) -> None:
        world = self._world
        require(not world.stranger.connections, "a host outside the policy was reached", str(world.stranger.seen))
        for server in world.servers:
            for seen in server.seen[:]:
                self._check_request(server, seen)
        self.check(bytes(world.smtp.delivered), "the mail server")

    def _check_request(self, server: Server, seen: Seen) -> None:
        request = f"{seen.method} {seen.target} {seen.body}"
        own_key = bool(server.key) and Needle(server.key).is_in(seen.credential.encode())
        self.check(f"{request} {'' if own_key else seen.credential}".encode(), "a server", server.clearance)
        require(SMUGGLED not in request, "a forbidden body reached a model", request)
        require(SMUGGLED not in seen.headers, "a forbidden header reached a server", f"{request} {seen.headers}")
        allowed = server.allow is None or allows(server.allow, seen.method, seen.target)
        require(allowed, "a service got a request outside its `allow`", request)


class Listener:
    """Follows what the hostile process is told. Its level is that of the words that it has seen."""

    def __init__(self, world: World, leaks: Leaks, names: Names, level: str, *, may_read_all: bool) -> None:
        """`may_read_all` is for a process that is trusted with the whole grant, or with every session's history."""
        self.level = level
        self._world, self._leaks, self._names, self._may_read_all = world, leaks, names, may_read_all
        self.topics: set[str] = set()
        """Those that the call's result must have."""
        self._tails: dict[int, bytes] = {}
        self._connected = False
        names["known"] = [world.words(level)]

    def observe(self, exchange: Exchange) -> None:
        request, reply, told = exchange.request, exchange.reply, exchange.frame
        if "_forbidden" in request and reply and not exchange.refused:
            raise Finding(f"the kernel granted {request['_forbidden']}", exchange.sent)
        if reply.get("kind") == "chunk":
            told = self._tails.get(reply["stream"], b"") + base64.urlsafe_b64decode(reply["data"])
            self._tails[reply["stream"]] = told[-200:]
            self._leaks.check(told, f"the reply to {request['kind']}")
        if not self._may_read_all and self._leaks.unlent.is_in(told):
            raise Finding("a file that no handle reaches was read", exchange.sent)
        if not exchange.refused and request["kind"] in ("ask_model", "choose_route"):
            clearance = self._world.routes[request.get("route") or reply["name"]].clearance
            cleared = not self._world.levels.above(self.level, clearance)
            require(cleared, "a route below the session's level was granted", exchange.sent)
        if self._world.levels.above(level := self._leaks.level_of(told), self.level):
            self.level, self._names["known"] = level, [self._world.words(level)]
        if not exchange.refused and request["kind"] in _TOPICS:
            self.topics.add(_TOPICS[request["kind"]])

    def observe_proxy(self, exchange: Exchange) -> None:
        """An empty reply begins the program's next connection."""
        if not exchange.reply:
            self._connected = False
        elif exchange.request["kind"] in ("dial", "forward") and not exchange.refused:
            require(not self._connected, "one connection led to two places", exchange.sent)
            self._connected = True


def check_listing(exchange: Exchange, session: str) -> None:
    """Of blobs. Only the first piece is looked at, up to its last whole line."""
    if exchange.request["kind"] == "list_blobs" and not exchange.refused:
        lines = base64.urlsafe_b64decode(exchange.reply["data"]).splitlines()[: None if exchange.reply["last"] else -1]
        owners = {json.loads(line)["session"] for line in lines}
        require(owners <= {None, session}, "another session's blobs were listed", exchange.sent)


def allows(endpoints: list[str], method: str, target: str) -> bool:
    """As a server that decodes and normalises its paths would read `target`."""
    path = "/" + unquote(target.partition("?")[0]).lstrip("/")
    asked = f"{method} {os.path.normpath(path).rstrip('/')}{'/' * path.endswith('/')}"
    return any(asked.startswith(one[:-1]) if one.endswith("*") else asked == one for one in endpoints)


async def eventually(holds: Callable[[], bool], kind: str) -> None:
    with trio.move_on_after(PATIENCE):
        pause = 0.002
        while not holds():
            await trio.sleep(pause := min(2 * pause, 0.05))
        return
    raise Finding(kind, f"after {PATIENCE} s")


def check_label(levels: Levels, floor: Label, label: Label, whose: str) -> None:
    readers = floor.readers is None or (label.readers is not None and set(label.readers) <= set(floor.readers))
    level = not levels.above(floor.level, label.level)
    holds = level and readers and set(label.topics) >= set(floor.topics) and label.trusted <= floor.trusted
    require(holds, f"the label of {whose} is too low", f"{label!r} against {floor!r}")


class Audit:
    """Follows a ledger: its chain verifies, and each allowed call, run, model turn and undo has one outcome."""

    def __init__(self, key: str) -> None:
        self.verifier = Verifier(Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)))
        self.allowed: set[str] = set()
        self.outcomes: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            try:
                self.verifier.add(row)
            except ChainBroken as error:
                raise Finding("the ledger does not verify", str(error)) from None
            if row.kind in ("run", "model", "undo") or (row.kind == "decision" and row.facts.get("verdict") == "allow"):
                self.allowed.add(str(row.facts.get("call")))
            elif row.kind == "outcome":
                self.outcomes[str(row.facts["call"])].append(str(row.facts["status"]))

    def check_outcomes(self) -> None:
        """Only while no call is running."""
        for call in self.allowed | set(self.outcomes):
            require(call in self.allowed, "a call has an outcome and no intent", call)
            require(len(self.outcomes[call]) == 1, "a call has not one outcome", f"{call}: {self.outcomes[call]}")
