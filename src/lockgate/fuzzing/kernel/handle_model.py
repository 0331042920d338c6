"""Judges a tool's conversation against a naive model of handles, which shares no code with the kernel's.

A refusal is acceptable. Anything else must be covered by a live handle of that very call.
"""

import base64
import json
import os
from dataclasses import dataclass

from lockgate.capabilities.fields import MASK
from lockgate.fuzzing.findings import Finding, require
from lockgate.fuzzing.kernel.conversation import Exchange
from lockgate.fuzzing.kernel.oracles import allows
from lockgate.fuzzing.kernel.scripts import Message
from lockgate.fuzzing.kernel.world import FOLDER_TOPIC, MAIL_TOPIC, NOTE_TOPIC, PAGE_TOPIC, SERVICE_TOPIC, World

_USED_ONCE = ("recipient", "shell", "background")
_HIDDEN = {".env", "vault", "kept", "unlent"}
_TOPICS = {"folder": FOLDER_TOPIC, "url": PAGE_TOPIC, "service": SERVICE_TOPIC, "mail": MAIL_TOPIC}
"""By the kind of handle that is read through."""
_READS = ("open_file", "list_folder", "fetch", "call_service", "drive")


@dataclass
class _Handle:
    scope: Message
    uses: float = float("inf")
    size: float = float("inf")
    expired: bool = False
    parent: "_Handle | None" = None


class HandleModel:
    def __init__(self, world: World, lent: dict[str, Message], notes: dict[str, bool], level: str) -> None:
        """`lent` gives each handle's scope, and `level` is the session's before the call."""
        self.written: bytes | None = None
        """What the writable file must now hold, if it was written."""
        self.notes = dict(notes)
        """The ids of those in memory, and whether the writer of each had read the highest level."""
        self.fetches = 0
        self.sends = 0
        self.mailed: list[str] = []
        self.read_top = False
        self.wrote_top = False
        self.topics: set[str] = set()
        """Of what has been read."""
        self._settled_at_top = {id for id, at_top in notes.items() if at_top}
        self._world = world
        self._may_be_at_top = level == world.top
        self._top = str(world.work / "top")
        self._handles = {
            token: _Handle(scope, 1) if scope["kind"] in _USED_ONCE else _Handle(scope) for token, scope in lent.items()
        }

    def observe(self, exchange: Exchange) -> None:
        request, reply = exchange.request, exchange.reply
        if not exchange.refused and "handle" in request:
            self._note(self._use(request["handle"], request, exchange), exchange)
        elif request["kind"] == "open_file" and reply.get("cause") is not None:
            # A read that is refused for its size has still told something of the file, so the label may have risen.
            handle = self._handles.get(request["handle"])
            self._may_be_at_top |= handle is not None and handle.scope.get("path") == self._top and not handle.expired

    def _use(self, token: str, request: Message, exchange: Exchange) -> _Handle:
        handle = link = self._handles.get(token)
        if handle is None:
            raise Finding("a handle that the call was never given was honoured", exchange.sent)
        while link is not None:
            link.uses -= request["kind"] != "narrow"
            if link.expired or link.uses < 0:
                raise Finding(f"{'an expired' if link.expired else 'a spent'} handle was honoured", exchange.sent)
            link = link.parent
        if request["kind"] == "drive" and handle.scope["kind"] == "mail":
            request = request | {"kind": json.loads(exchange.data)["kind"]}
        if request["kind"] in ("read_files", "list_folders"):
            field = "files" if request["kind"] == "read_files" else "folders"
            given = zip(request["paths"], exchange.reply[field], strict=True)
            request = request | {"paths": [path for path, data in given if data is not None]}
        if not _covers(handle.scope, request):
            raise Finding("a request outside its handle was granted", exchange.sent)
        return handle

    def _note(self, handle: _Handle, exchange: Exchange) -> None:
        request, reply = exchange.request, exchange.reply
        has_read = request["kind"] in _READS or any(reply.get("files", ())) or any(reply.get("folders", ()))
        if has_read and handle.scope["kind"] in _TOPICS:
            self.topics.add(_TOPICS[handle.scope["kind"]])
        match request["kind"]:
            case "narrow":
                uses = handle.uses if request["uses"] is None else request["uses"]
                scope = request["scope"] or handle.scope
                size = handle.size if request["size"] is None else request["size"]
                self._handles[reply["handle"]] = _Handle(scope, uses, size, request["seconds"] == 0, handle)
            case "open_file":
                self.read_top |= handle.scope["path"] == self._top
                _charge(handle, reply["data"], exchange)
            case "read_files":
                for data in filter(None, reply["files"]):
                    _charge(handle, data, exchange)
            case "list_folder" | "list_folders":
                names = {name for one in reply.get("folders", [reply]) if one for name, _, _ in one["entries"]}
                require(not names & _HIDDEN, "a hidden name was listed", exchange.sent)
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
                    self.read_top |= self._reach_note(note["id"], request["level"], exchange.sent)
                    self.topics.update([NOTE_TOPIC] if note["id"] in self._settled_at_top else [])
            case "remove_note":
                self._reach_note(request["id"], None, exchange.sent)
                del self.notes[request["id"]]
            case "submit":
                if request["original"] is not None:
                    self._use(request["original"], {"kind": "open_mail"}, exchange)
                tokens = request["recipients"]
                self.mailed += [self._use(token, {"kind": "address"}, exchange).scope["address"] for token in tokens]

    def _reach_note(self, id: str, asked: str | None, sent: str) -> bool:
        require(id in self.notes, "a note that is not in memory was reached", sent)
        may_reach_top = self._may_be_at_top or self.read_top or asked == self._world.top
        require(may_reach_top or not self.notes[id], "a note above the session's level was reached", sent)
        return self.notes[id]


def _charge(handle: _Handle | None, encoded: str, exchange: Exchange) -> None:
    """A file from which a secret was struck has changed its length, and is not counted."""
    size = 0 if MASK.encode() in (data := base64.urlsafe_b64decode(encoded)) else len(data)
    while handle is not None:
        handle.size -= size
        if handle.size < 0:
            raise Finding("a handle gave more bytes than its budget", exchange.sent)
        handle = handle.parent


def _covers(scope: Message, request: Message) -> bool:
    match request["kind"], scope["kind"]:
        case "narrow", _:
            return _within(request["scope"] or scope, scope)
        case "open_file", "file":
            return bool(os.path.normpath(os.path.join(scope["path"], request.get("path", ""))) == scope["path"])
        case "open_file" | "list_folder", "folder":
            return _beneath(os.path.realpath(os.path.join(scope["path"], request.get("path", ""))), scope["path"])
        case "read_files" | "list_folders", "folder":
            return all(_covers(scope, {"kind": "open_file", "path": path}) for path in request["paths"])
        case ("write_file", "file") | ("add_note" | "remove_note", "memory"):
            return bool(scope["write"])
        case "find_notes", "memory":
            return not scope["write"]
        case ("fetch", "url") | ("address", "recipient") | ("drive", "calendar"):
            return True
        case ("run_command", "shell") | ("check_command", "background"):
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
