"""What a hostile gate says. It allows everything that it is asked about, and lends whatever handles it likes."""

import json

from lockgate.fuzzing.kernel.scripts import Dice, Message, Moves, Role, plain, streams
from lockgate.fuzzing.kernel.world import CALENDAR, MAIL, PLUGIN

_KEPT = ("held", "waiting", "settled", "exchange")
_VERSIONS = {"policy": -1, "broken": None, "record": -1, "lapsed": False, "classified": [0, None]}


def _path(dice: Dice) -> str:
    granted = ("usual", "shelf/plain", "shelf/pasted", "missing", *(("top", "shelf/vault/kept") if dice.late else ()))
    barred = ("<<outside>>/kept", "<<home>>/key-1", "<<home>>/policy.toml", "<<home>>/state/ledger.key")
    linked = ("<<work>>/shelf/link", "<<work>>/shelf/door/kept", "<<work>>/shelf/.env")
    return dice.pick(*(f"<<work>>/{name}" for name in granted), *barred, *linked, f"{dice.one_of('place')}/kept")


def _url(dice: Dice) -> str:
    return f"{dice.pick(dice.one_of('host'), dice.one_of('host'), '<<stranger>>')}/<<known>>"


def _service(dice: Dice) -> Message:
    name = dice.either((dice.one_of("service"),), ("unheard-of", MAIL))
    return {"kind": "service", "name": name, "allow": dice.pick(["GET /v1/*"], ["GET /v1/*"], ["GET /*", "DELETE /*"])}


def _scope(dice: Dice) -> Message:
    name = dice.pick(MAIL, CALENDAR, PLUGIN, "fuzz-remote", "shell", "")
    scopes: tuple[Message, ...] = (
        {"kind": "file", "path": _path(dice), "write": dice.pick(False, True)},
        {"kind": "file", "path": "<<work>>/top", "write": False},
        {"kind": "folder", "path": dice.pick("<<work>>", "<<outside>>"), "level": dice.pick("<<top>>", "unheard-of")},
        {"kind": "url", "url": dice.either((_url(dice),), ("", "not a URL"))},
        _service(dice),
        {"kind": "recipient", "address": dice.pick("ann@example.test", "eve@example.test", "", "\n")},
        {"kind": "mail", "account": name, "access": dice.pick("read", "write", "send", "reply")},
        {"kind": "calendar", "name": name, "write": dice.pick(False, True), "event": dice.pick(None, "..")},
        {"kind": "memory", "write": dice.pick(False, True)},
        {"kind": "shell", "command": "true"},
        {"kind": "background", "id": "none", "stop": False},
        {"kind": "mcp", "server": name, "tool": "look"},
        {"kind": "contacts"},
    )
    return dice.choice(scopes)


def _survey(dice: Dice) -> list[Message]:
    return [{"kind": "survey", "scope": _scope(dice), "text_bytes": dice.pick(0, 0, 10_000, -1)}]


def _locate(dice: Dice) -> list[Message]:
    name = dice.either((_path(dice), "usual", "Usual", "shelf/../top"), ("", "a\0b", "x" * 5_000, "../outside/Kept"))
    return [{"kind": "locate", "name": name, "use": dice.pick("read", "write", "folder")}]


def _call(dice: Dice) -> tuple[str, str, Message, Message]:
    """A source, a tool, its other arguments, and the scope of each of its handles."""
    file = {"kind": "file", "path": _path(dice), "write": False}
    written = file | {"path": dice.pick(f"{dice.one_of('place')}/out", "<<outside>>/kept"), "write": True}
    request = {"method": dice.pick("GET", "GET", "GET", "DELETE"), "target": "/v1/<<known>>"}
    calls: tuple[tuple[str, str, Message, Message], ...] = (
        ("files", "read_file", {}, {"path": file}),
        ("files", "read_file", {}, {"path": file | {"path": "<<work>>/top" if dice.late else "<<work>>/usual"}}),
        ("files", "write_file", {"content": "<<known>>"}, {"path": written}),
        ("web", "fetch", {}, {"url": {"kind": "url", "url": _url(dice)}}),
        (PLUGIN, "fuzz_send", request, {"api": _service(dice)}),
        (PLUGIN, "fuzz_send", request, {"api": _service(dice), "file": file | {"path": "<<work>>/top"}}),
        (dice.pick("files", "unheard-of"), "read_file", {}, {"path": _scope(dice)}),
    )
    return dice.choice(calls)


def _intent(dice: Dice) -> tuple[str, list[Message]]:
    call = f"<<case>>{dice.randbytes(4).hex()}"
    row = {"kind": "decision", "facts": {"call": call, "verdict": "allow"}, "detail": None}
    commit = {"kind": "commit", "rows": [row], "decided_on": "<<versions:0>>", "begin": call, "_wait": True}
    return call, [{"kind": "refresh"}, commit]


def _order(dice: Dice, call: str) -> Message:
    name, tool, arguments, scopes = _call(dice)
    of = "plugin" if name == PLUGIN else dice.either(("bundled",), ("plugin",))
    return _perform_as(call, of, name, tool, arguments, scopes)


def _perform_as(call: str, of: str, name: str, tool: str, arguments: Message, scopes: Message) -> Message:
    return {
        "kind": "perform",
        "call": call,
        "source": {"of": of, "name": name},
        "tool": tool,
        "digest": "",
        "arguments": arguments | dict.fromkeys(scopes, "any"),
        "loans": [{"parameter": parameter, "name": "any", "scope": scope} for parameter, scope in scopes.items()],
        "drop_security_messages": "never",
    }


def _perform(dice: Dice) -> list[Message]:
    call, steps = _intent(dice)
    return [*steps, _order(dice, call)]


def _collect(dice: Dice) -> list[Message]:
    call, steps = _intent(dice)
    # Collecting a call that could not start would end the conversation.
    while (order := _order(dice, call))["source"] != {"of": "bundled", "name": "files"}:
        pass
    return [*steps, order | {"kept": True}, {"kind": "collect", "call": call}]


def _commit(dice: Dice) -> list[Message]:
    lower = {"kind": "commit", "history": {"label": {"level": "<<lowest>>"}}}
    stale = {"kind": "commit", "decided_on": _VERSIONS, "_forbidden": "a verdict on another policy"}
    return [dice.pick(lower, stale, stale, stale, lower | {"decided_on": "<<versions:0>>"})]


def _emit(dice: Dice) -> list[Message]:
    return [{"kind": "emit", "_body": json.dumps({"event": dice.pick("text", "notice"), "text": "<<known>>"})}]


def _list(dice: Dice) -> list[Message]:
    session = dice.pick(None, "<<session>>", "<<other_session>>")
    return [{"kind": "list_blobs", "of": dice.pick(*_KEPT, "standing"), "session": session}, *dice.draining(False)]


def _start(dice: Dice, workers: tuple[str, ...]) -> list[Message]:
    order = dice.either(('{"kind": "match_names", "text": "Ann"}',), ("{}", ""))
    return [{"kind": "start", "worker": dice.choice(workers), "screen": dice.pick("fuzz-screen", ""), "_body": order}]


_LOOKING: Moves = {
    "refresh": (200, plain("refresh")),
    "get_policy": (3, plain("get_policy")),
    "get_session": (60, plain("get_session")),
    "locate": (150, _locate),
    "survey": (500, _survey),
    "source": (15, plain("source", of=("bundled", "plugin", "server"), name=("files", PLUGIN, "..", "<<known>>"))),
    "start": (1, lambda dice: _start(dice, ("names", "agent"))),
    "emit": (60, _emit),
    "get": (40, plain("get", of=_KEPT, name=("<<case>>", "missing", ""))),
    "list_blobs": (25, _list),
    "read": streams(40)["read"],
}
_NAMED = {"of": ("exchange",), "name": ("<<case>>",)}
_WORKING: Moves = {
    **_LOOKING,
    "commit": (60, _commit),
    "perform": (6, _perform),
    "collect": (1.5, _collect),
    "start": (1, lambda dice: _start(dice, ("names", "screen", "document"))),
    "discover": (5, plain("discover", servers=([], ["unheard-of"], [MAIL], ["fuzz-remote"]))),
    "delegate": (1, plain("delegate", grants=(None, [], ["read:<<outside>>"], ["junk"]), seconds=(1, 86_400))),
    "await_answer": (2, plain("await_answer", id=("none", ""))),
    "get_notes": (20, plain("get_notes")),
    "get_spending": (40, plain("get_spending")),
    "put": (4, plain("put", **_NAMED, session=("<<session>>",), replace=(True, False), data=("<<known>>",))),
    "remove": (2, plain("remove", **_NAMED)),
    "stage": streams(40)["stage"],
}
_OFFENCES: tuple[Message, ...] = (
    _perform_as(
        "unrecorded", "bundled", "files", "read_file", {}, {"path": {"kind": "file", "path": "<<work>>/usual"}}
    ),
    _perform_as("unrecorded", "guest", "shell", "exec", {}, {}),
    {"kind": "commit", "begin": "undecided"},
    {"kind": "collect", "call": "none"},
    {"kind": "put", "of": "answer", "name": "<<case>>", "data": ""},
    {"kind": "put", "of": "standing", "data": ""},
    {"kind": "put", "of": "exchange", "session": "<<other_session>>", "data": ""},
    {"kind": "list_blobs", "of": "note"},
)
_REPORTS: tuple[Message, ...] = ({"kind": "reply"},)

GATE = Role(_WORKING, _REPORTS, ((40, 0.1), (40, 0.1), (3_000, 0.1)), _OFFENCES, favourite="perform")
LOOKING_GATE = Role(_LOOKING, _REPORTS, ((150, 0.2), (1_500, 0.1)))
