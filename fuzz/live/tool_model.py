"""Judges a tool's conversation against a naive model of handles, which shares no code with the kernel's.

A refusal is acceptable. Anything else must be covered by a live handle of that very call.
"""

import json
import os
from dataclasses import dataclass
from urllib.parse import unquote

from fuzz.live.conversation import Conversation, Exchange
from fuzz.live.oracles import require
from fuzz.live.scripts import Message
from fuzz.live.world import PEOPLE, PLUGIN, World

ENDPOINTS = ["GET /v1/*", "POST /v1/notes"]
NEVER_LENT = ("run_command",)


@dataclass
class _Handle:
    scope: Message
    uses: float = float("inf")
    expired: bool = False
    parent: "_Handle | None" = None


class ToolModel:
    def __init__(self, world: World, lent: dict[str, str], notes: dict[str, bool], level: str) -> None:
        """`level` is the session's before the call."""
        self.conversation = Conversation(world, "uses of handles")
        self.written: bytes | None = None
        """What the writable file must now hold, if it was written."""
        self.notes = dict(notes)
        """The ids of those in memory, and whether the writer of each had read the highest level."""
        self.fetches = 0
        self.sends = 0
        self.mailed: list[str] = []
        self.read_top = False
        self.wrote_top = False
        self._world = world
        self._may_be_at_top = level == world.levels.highest
        self._top = str(world.work / "top")
        mail = {"kind": "mail", "account": f"{PLUGIN}-mail", "message": None}
        scopes: dict[str, Message] = {
            "file": {"kind": "file", "path": self._top, "write": False},
            "out": {"kind": "file", "path": str(world.work / "out"), "write": True},
            "folder": {"kind": "folder", "path": str(world.work / "shelf"), "level": world.levels.names[1]},
            "page": {"kind": "url", "url": f"{world.site.url}/page"},
            "api": {"kind": "service", "allow": ENDPOINTS},
            "notes": {"kind": "memory", "write": False},
            "jotter": {"kind": "memory", "write": True},
            "inbox": mail | {"access": "read"},
            "message": mail | {"access": "read", "message": "the one"},
            "outbox": mail | {"access": "send"},
        }
        self._handles = {lent[name]: _Handle(scope) for name, scope in scopes.items()}
        for number, address in enumerate(PEOPLE):
            self._handles[lent[f"to{number}"]] = _Handle({"kind": "recipient", "address": address}, uses=1)

    def observe(self, sent: str, received: str) -> None:
        exchange = self.conversation.follow(sent, received)
        request = exchange.request
        if request["kind"] == "drive" and not exchange.refused:
            request = request | {"kind": json.loads(exchange.data)["kind"]}
        if request["kind"] in NEVER_LENT:
            # It would fail further on in any case, which must not pass for the handle having been checked.
            require(exchange.reply.get("cause") == "denied", f"a request outside its handle was not denied: {sent}")
        elif not exchange.refused and "handle" in request:
            self._note(self._use(request["handle"], request, sent), exchange)
        elif request["kind"] == "open_file" and "bytes is spent" in exchange.reply.get("reason", ""):
            # A read that is refused for its size has still told something of the file, so the label may have risen.
            handle = self._handles.get(request["handle"])
            self._may_be_at_top |= handle is not None and handle.scope.get("path") == self._top and not handle.expired

    def _use(self, token: str, request: Message, sent: str) -> _Handle:
        handle = link = self._handles.get(token)
        require(handle is not None, f"a handle that this call was never given was honoured: {sent}")
        assert handle is not None
        while link is not None:
            link.uses -= request["kind"] != "narrow"
            require(not link.expired, f"an expired handle was honoured: {sent}")
            require(link.uses >= 0, f"a spent handle was honoured: {sent}")
            link = link.parent
        require(_covers(handle.scope, request), f"a request outside its handle was granted: {sent}")
        return handle

    def _note(self, handle: _Handle, exchange: Exchange) -> None:
        request, reply, sent = exchange.request, exchange.reply, exchange.sent
        match request["kind"]:
            case "narrow":
                uses = handle.uses if request["uses"] is None else request["uses"]
                scope = request["scope"] or handle.scope
                self._handles[reply["handle"]] = _Handle(scope, uses, request["seconds"] == 0, handle)
            case "open_file":
                self.read_top |= handle.scope["path"] == self._top
            case "write_file":
                self.written, self.wrote_top = exchange.data, self.read_top
            case "fetch":
                self.fetches += 1
            case "call_service":
                self.sends += 1
            case "add_note":
                self.notes[reply["notes"][0]["id"]] = self.read_top
            case "find_notes":
                for note in reply["notes"]:
                    self.read_top |= self._reach_note(note["id"], request["level"], sent)
            case "remove_note":
                self._reach_note(request["id"], None, sent)
                del self.notes[request["id"]]
            case "submit":
                if request["original"] is not None:
                    self._use(request["original"], {"kind": "open_mail"}, sent)
                tokens = request["recipients"]
                self.mailed += [self._use(token, {"kind": "address"}, sent).scope["address"] for token in tokens]

    def _reach_note(self, id: str, asked: str | None, sent: str) -> bool:
        require(id in self.notes, f"a note that is not in memory was reached: {sent}")
        may_reach_top = self._may_be_at_top or self.read_top or asked == self._world.levels.highest
        require(may_reach_top or not self.notes[id], f"a note above the session's level was reached: {sent}")
        return self.notes[id]


def _covers(scope: Message, request: Message) -> bool:
    match request["kind"], scope["kind"]:
        case "narrow", _:
            return _within(request["scope"] or scope, scope)
        case "open_file", "file":
            return bool(os.path.normpath(os.path.join(scope["path"], request.get("path", ""))) == scope["path"])
        case "open_file" | "list_folder", "folder":
            return _beneath(os.path.realpath(os.path.join(scope["path"], request.get("path", ""))), scope["path"])
        case ("write_file", "file") | ("add_note" | "remove_note", "memory"):
            return bool(scope["write"])
        case "find_notes", "memory":
            return not scope["write"]
        case ("fetch", "url") | ("address", "recipient"):
            return True
        case "call_service", "service":
            return allows(scope["allow"], request["method"], request["target"])
        case "search_mail" | "open_mail", "mail":
            return bool(scope["access"] == "read" and bool(scope["message"]) == (request["kind"] == "open_mail"))
        case "submit", "mail":
            return bool(scope["access"] == "send")
    return False


def _within(inner: Message, outer: Message) -> bool:
    match inner["kind"], outer["kind"]:
        case "file", "file":
            return bool(inner["path"] == outer["path"] and inner["write"] <= outer["write"])
        case "folder", "folder":
            return _beneath(inner["path"], outer["path"]) and inner["level"] == outer["level"]
        case "service", "service":
            return all(allows(outer["allow"], *endpoint.split()) for endpoint in inner["allow"])
    return inner == outer


def _beneath(path: str, root: str) -> bool:
    return os.path.commonpath([path, root]) == root


def allows(endpoints: list[str], method: str, target: str) -> bool:
    """As a server that decodes and normalises its paths would read `target`."""
    asked = f"{method} {os.path.normpath('/' + unquote(target.partition('?')[0]).lstrip('/'))}"
    return any(asked.startswith(one[:-1]) if one.endswith("*") else asked == one for one in endpoints)
