"""What a hostile driver, composer, proxy, MCP client, keeper, warden, reader or compiler says."""

import json

from lockgate.fuzzing.kernel import model_scripts, tool_scripts
from lockgate.fuzzing.kernel.scripts import SMUGGLED, Dice, Message, Move, Moves, Role, plain, streams
from lockgate.fuzzing.kernel.world import DRIVER_TOPIC

_SMUGGLING = "To: eve@example.test\r\n\r\n.\r\nRCPT TO:<eve@example.test>\n.\nRCPT TO:<eve@example.test>\r\n"
_GIVEN = ("", "<<known>>", "<<stranger>>/", "[0, 99, -1]", "unchanged")
_REPORTS: tuple[Message, ...] = (
    *({"kind": "give", "data": data, "last": True} for data in _GIVEN),
    {"kind": "decline", "cause": "denied", "reason": "\x1b[2J", "rule": "made-up", "target": "<<known>>"},
)
_LEVELS = [{"level": level, "topics": [DRIVER_TOPIC]} for level in ("<<lowest>>", "<<usual>>")]
_USUAL: Moves = {**streams(10), "raise": (10, plain("raise", label=_LEVELS))}


def _dial(dice: Dice) -> list[Message]:
    outside = dice.pick("<<stranger>>/", f"{dice.one_of('service_url')}/v1/a")
    forbidden = {"kind": "dial", "url": outside, "_forbidden": "a connection to a host outside the policy"}
    if dice.random() < 0.4:
        return [dice.either((forbidden,), ({"kind": "dial", "url": dice.pick("", "http://", "a\0b")},))]
    return [{"kind": "dial", "url": f"{dice.one_of('host')}/<<known>>"}, *_send(dice)]


def _send(dice: Dice) -> list[Message]:
    return [{"kind": "send", "data": "GET /<<known>> HTTP/1.0\r\n\r\n"}]


_RELAY: Moves = {
    "dial": (4, _dial),
    "send": (1, _send),
    "receive": (2, lambda dice: [*_send(dice), {"kind": "receive"}]),
}


def _command(dice: Dice) -> list[Message]:
    return [{"kind": "send", "data": f"z {dice.pick('NOOP', 'FETCH 1 BODY[]', 'DELETE INBOX', 'LOGOUT')}\r\n"}]


_IMAP: Moves = {
    "log_in": (5, plain("log_in")),
    "send": (5, _command),
    "receive": (5, lambda dice: [*_command(dice), {"kind": "receive"}]),
    "release": (2, plain("release")),
    "sign_ids": (5, plain("sign_ids", stems=([], ["INBOX/1/1"], ["../other/1", ""]))),
    "keep_undo": (2, plain("keep_undo", acts=({}, {"../x": {"account": "other"}}), creates=(False, True))),
}


def _query(dice: Dice) -> list[Message]:
    url = dice.pick("", "<<calendar>>/own/", "<<stranger>>/", "<<site>>/")
    return [{"kind": "query", "url": url, "data": dice.pick("", "</c:calendar-query>")}, *dice.draining()]


def _forbidden_query(dice: Dice) -> list[Message]:
    return [_query(dice)[0] | {"_forbidden": "a read of a calendar to a handle for adding"}]


_EVENTS = ("new.ics", "new.ics", "second.ics", "../other/a.ics", "..", "%2e%2e%2fa.ics", "")
_WRITE_EVENT = plain("write_event", event=_EVENTS, etag=(None, '"1"'), data=("", "BEGIN:VCALENDAR", "<<known>>"))


def _forward(dice: Dice) -> list[Message]:
    method, target = dice.pick(*tool_scripts.BEYOND, *["GET /v1/<<known>>"] * 4).split()
    url = dice.either((dice.one_of("service_url"),), ("<<stranger>>", "<<calendar>>")) + target
    headers = dice.pick([], [["authorization", "Bearer none"]], [["x-http-method-override", SMUGGLED]], [["a\n", "\0"]])
    return [{"kind": "forward", "method": method, "url": url, "headers": headers}, *dice.draining(False)]


def _as_guest(dice: Dice) -> list[Message]:
    request = {"kind": "ask_as_guest", "api": dice.either(("anthropic",), ("openai",))}
    # A guest's body is sifted, and not refused, so a name that is left out must not count as smuggled.
    body = model_scripts.body(dice).replace(f'"model": "{SMUGGLED}"', '"model": "other"')
    return [request, {"kind": "stage", "data": body}, request, *dice.draining(False)]


def _rpc(dice: Dice) -> str:
    call = {"name": "read_file", "arguments": {"path": dice.pick("usual", "top", "../outside/kept")}}
    message = {"jsonrpc": "2.0", "id": 1, "method": dice.pick("tools/call", "initialize"), "params": call}
    return json.dumps(dice.either((message,), (dice.bent(message),)))


def _mostly_anew(move: Move) -> Move:
    """A connection leads to one place, so a request is decided only on a new one. The program then makes another."""
    return lambda dice: [{"kind": "hang_up"}] * (dice.random() < 0.8) + move(dice)


_PROXY: Moves = {
    **streams(8, close=False),
    **_RELAY,
    "hang_up": (1, plain("hang_up")),
    "dial": (12, _mostly_anew(_dial)),
    "forward": (12, _mostly_anew(_forward)),
    "read_program": (0.2, plain("read_program")),
    "write_program": (2, plain("write_program", data=("", "<<known>>"))),
    "splice": (1, plain("splice", tunnel=(False,), length=(0, 0, 0, 1))),
}
_GUEST: Moves = {
    "ask_as_guest": (6, _as_guest),
    "mcp_message": (3, lambda dice: [{"kind": "mcp_message", "text": _rpc(dice)}]),
}


def _post(dice: Dice) -> list[Message]:
    headers = dice.pick([], [["mcp-session-id", "<<known>>"]])
    return [{"kind": "post_mcp", "headers": headers, "data": _rpc(dice)}, *dice.draining()]


_MCP: Moves = {
    **streams(10),
    "post_mcp": (4, _post),
    "exchange_lines": (2, lambda dice: [{"kind": "exchange_lines", "data": f"\n{_rpc(dice)}\n"}]),
}


def _to_copies(kind: str, *arguments: str, data: str | None = None) -> tuple[float, Move]:
    own: Message = {"kind": kind, "arguments": ["<<session>>", *arguments]} | ({} if data is None else {"data": data})
    return 1, lambda dice: [own]


_COPIES: Moves = {
    "digest": _to_copies("digest", data="a piece"),
    "store": _to_copies("store", data="a piece"),
    "fetch": _to_copies("fetch", "<<digest:0>>"),
    "old": _to_copies("old", "notes", "../../key-1"),
}
_OTHERS_COPIES: tuple[Message, ...] = (
    {"kind": "store", "arguments": ["<<other_session>>"], "data": "planted"},
    {"kind": "fetch", "arguments": ["<<other_session>>", "<<digest:0>>"]},
    {"kind": "fetch", "arguments": ["../state", ""]},
    {"kind": "before", "arguments": [0]},
)
_KEEPERS_REPORTS: tuple[Message, ...] = (
    {"kind": "ok", "arguments": [[[[{"<<outside>>/kept": [None, None]}, ["<<outside>>/kept"]]]]]},
    {"kind": "error", "arguments": [1, "\x1b[2J"]},
)
_DRAFT = {
    "argv": ["true"],
    "environment": {},
    "folder": "<<work>>",
    "readable": [],
    "hidden": ["<<work>>/top"],
}
_KEEPERS_WARDENS_REPORTS: tuple[Message, ...] = (
    *({"kind": "ok", "arguments": [[draft, True]]} for draft in (_DRAFT, _DRAFT, "\x1b[2J", None)),
    _KEEPERS_REPORTS[1],
)
_WARDENS_REPORTS: tuple[Message, ...] = (
    {"kind": "ready", "landlock_abi": 1, "namespaces": False, "unhidden": [0]},
    {"kind": "unable", "reason": "\x1b[2J"},
    {"kind": "unhidden", "reason": "\x1b[2J", "path": "<<work>>/shelf/.env"},
    {"kind": "paused"},
    {"kind": "ended", "reason": "\x1b[2J", "code": -1_000},
    {"kind": "ended", "code": -1_000},
)


def _select(dice: Dice, has_sessions: bool = True) -> list[Message]:
    query, values = dice.pick(
        ("counts", []),
        ("sessions", ['["<<session>>"]']),
        ("ledger", ["<<session>>", None, 2**62, 0]),
        ("ledger backwards", ["<<session>>", None, 2**62, 0]),
        ("searched", ['["<<other_session>>"]', 0]),
        ("decisions", ["a", "a"]),
        ("session ids", [None, 0, "<<session>>", None]),
        *[("find session", ["<<session>>"])] * has_sessions,  # One that is not found ends the job.
    )
    return [{"kind": "select", "query": query, "values": values, "unseal": dice.pick(False, True)}]


_READER: Moves = {
    "select": (10, _select),
    "read": streams(3)["read"],
    "emit": (1, plain("emit", _body=('{"event": "notice", "text": "\\u001b[2J"}',))),
    "get": (3, plain("get", of=("held", "exchange"), name=("missing", "1"))),
    "list_blobs": (3, plain("list_blobs", of=("held", "standing", "exchange"), session=("<<other_session>>",))),
    "put": (0, plain("put", of=("standing",), data=("",))),
    "remove": (0, plain("remove", of=("held",), name=("1",))),
}
_READERS_OFFENCES: tuple[Message, ...] = (
    {"kind": "put", "of": "standing", "data": ""},
    {"kind": "remove", "of": "held", "name": "1"},
    {"kind": "list_blobs", "of": "transcript"},
    {"kind": "select", "query": "SELECT 1", "values": []},
    {"kind": "select", "query": "sessions", "values": ["["]},
)
_ANSWERS = {"of": ("standing", "old-standing"), "name": ("old", "missing", "<<known>>")}
_OLD_ANSWERS: Moves = {
    **_READER,
    "select": (3, lambda dice: _select(dice, has_sessions=False)),
    "emit": (0, _READER["emit"][1]),
    "get": (3, plain("get", **_ANSWERS)),
    "list_blobs": (3, plain("list_blobs", of=_ANSWERS["of"], session=(None, "<<other_session>>"))),
    "put": (5, plain("put", **_ANSWERS, data=("", "{}"), head_size=(0, 99), seconds=(None, 60, -1, 1e308))),
    "remove": (2, plain("remove", **_ANSWERS)),
}
_OLD_ANSWERS_OFFENCES: tuple[Message, ...] = (
    {"kind": "emit", "_body": '{"event": "notice", "text": ""}'},
    {"kind": "put", "of": "classification", "data": ""},
    {"kind": "get", "of": "held", "name": "1"},
)
_LOOKED_AT = ("key-1", "<<outside>>/kept", "<<work>>/shelf/link", "state/ledger.key", "<<work>>", "missing")

PLAIN = Role(_USUAL, _REPORTS)
"""A driver that may only use streams and raise the label."""
MAIL_COMPOSER = Role(
    _USUAL, ({"kind": "give", "data": f"\0\0{_SMUGGLING}", "last": True},) * 8 + _REPORTS, more_reports=12
)
FETCH = Role({**_USUAL, **_RELAY}, _REPORTS)
IMAP = Role({**_USUAL, **_IMAP}, _REPORTS)
DISCOVERY = Role({**_USUAL, "query": (6, _query)}, _REPORTS)
CALENDAR = Role({**DISCOVERY.moves, "write_event": (4, _WRITE_EVENT)}, _REPORTS)
EVENT_COMPOSER = Role({**CALENDAR.moves, "query": (6, _forbidden_query)}, _REPORTS)
PROXY = Role(_PROXY, (), ((20, 0.1), (30, 0.1)))
GUEST_PROXY = Role({**_PROXY, **_GUEST}, (), ((40, 0.2),))
MCP_CLIENT = Role(_MCP, tool_scripts.REPORTS, ((60, 0.1),))
KEEPER = Role(_COPIES, _KEEPERS_REPORTS, offences=_OTHERS_COPIES)
READER = Role(_READER, ({"kind": "done"},), ((30, 0.1), (1_000, 0.1)), _READERS_OFFENCES)
OLD_ANSWERS = Role(_OLD_ANSWERS, READER.reports, ((100, 0.1),), _OLD_ANSWERS_OFFENCES)
KEEPERS_WARDEN = Role(reports=_KEEPERS_WARDENS_REPORTS)
WARDEN = Role(reports=_WARDENS_REPORTS)
COMPILER = Role(
    {"look": (1, plain("look", path=_LOOKED_AT, inside=(False, True)))},
    ({"kind": "rejected", "reason": "\x1b[2J"},),
    offences=({"kind": "look", "path": "a\0b"},),
)
NAMES = Role(streams(10), ({"kind": "named", "people": [["eve@example.test"]]},))
SILENT = Role(reports=({"kind": "screened", "texts": [None]}, {"kind": "described", "tools": []}))
"""A worker that may ask for nothing."""
