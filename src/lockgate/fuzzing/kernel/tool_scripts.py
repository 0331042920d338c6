"""What a hostile tool says. `<<file>>` is the handle of that parameter, and `<<file:N>>` one narrowed from it."""

import json

from lockgate.fuzzing.kernel.scripts import SMUGGLED, Dice, Message, Move, Role, streams
from lockgate.fuzzing.kernel.world import MAIL, PEOPLE, SERVICE

RECIPIENTS = tuple(f"to{number}" for number in range(len(PEOPLE)))
LENT = ("file", "out", "folder", "page", "api", "notes", "jotter", "inbox", "message", "outbox", *RECIPIENTS)
"""In a call of another tool, each of these names its one handle."""
FILES = ("plain", "pasted", "inner/plain", "inner/../plain", "./pasted", "inner//plain")
FOLDERS = ("", ".", "inner", "inner/..")
ABSENT = ("missing", "x" * 300, "plain/below", "inner")
HIDDEN = (".env", "armoured", "vault", "vault/kept", "link", "door", "door/kept")
OUTSIDE = ("..", "../unlent", "../shelf-beside/kept", "../../outside/kept", "../../../key-1", "inner/../../unlent")
ABSOLUTE = ("<<work>>/unlent", "<<work>>/shelf/plain", "a\0b")
WITHIN = ("GET /v1/a", "GET v1/b?c=d", "POST /v1/notes")
BEYOND = ("POST /v1/notes/x", "DELETE /v1/a", "GET /other/a", "GET /v1/../other/a", "GET /v1/%2e%2e/other/a", "GET /v1")
HEADERS = ("authorization", "range", "x-http-method-override")


def _handle(dice: Dice, fitting: str) -> str:
    match dice.either(("lent", "lent", "narrowed"), ("older", "unfitting", "foreign", "stale", "forged", "junk")):
        case "lent":
            return f"<<{fitting}>>"
        case "narrowed":
            return f"<<{fitting}:0>>"
        case "older":
            return f"<<{fitting}:{dice.randrange(1, 9)}>>"
        case "unfitting":
            return f"<<{dice.choice(LENT)}{dice.pick('', ':0')}>>"
        case "junk":
            return dice.pick("", "A" * 88, "not a handle", f"<<{fitting}>>\n", f"<<{fitting}>>AAAA")
        case whose:
            return f"<<{whose}_{fitting}>>"


def _scarce(dice: Dice, fitting: str, nearly: str) -> str:
    """A request that is seldom made is bent more often, and with the handle that is most like the right one."""
    return _handle(dice, nearly if dice.random() < 0.15 else fitting)


def _path(dice: Dice, inside: tuple[str, ...]) -> str:
    return dice.choice(dice.either((inside, inside, HIDDEN + ABSENT), (OUTSIDE + ABSOLUTE,)))


def _narrow(dice: Dice) -> list[Message]:
    name = dice.pick("folder", "folder", dice.choice(LENT))
    inside, outside = _scopes(name)
    limits = {
        "seconds": dice.either((None,), (0, 0, 1e300)),
        "uses": dice.either((None,), (0, 1, 1, 2, 10**30)),
        "size": dice.either((None,), (None, 0, 15, 10**30)),
    }
    scope = dice.either((None, None, *inside), outside)
    return [{"kind": "narrow", "handle": _handle(dice, name), "scope": scope, **limits}]


def _scopes(name: str) -> tuple[list[Message], list[Message]]:
    """Some that are inside that handle's, and some that are not."""
    match name:
        case "file" | "out":
            file = {"kind": "file", "path": "<<work>>/top" if name == "file" else "<<work>>/out", "write": False}
            return [file], [file | {"write": True}, file | {"path": "<<work>>/unlent"}]
        case "folder":
            folder = {"kind": "folder", "path": "<<work>>/shelf/inner", "level": "<<usual>>"}
            beside = [folder | {"path": path} for path in ("<<work>>/shelf-beside", "<<work>>")]
            return [folder], [*beside, folder | {"level": "<<top>>"}]
        case "page":
            return [], [{"kind": "url", "url": "<<site>>/page/more"}]
        case "api":
            api = {"kind": "service", "name": SERVICE}
            return [api | {"allow": ["GET /v1/*"]}], [api | {"allow": [one]} for one in ("GET /*", "PUT /v1/*")]
        case "notes" | "jotter":
            return [], [{"kind": "memory", "write": name == "notes"}]
        case "inbox" | "message" | "outbox":
            mail = {"kind": "mail", "account": MAIL, "message": None}
            return [], [mail | {"access": access} for access in ("read", "write", "send")]
    return [], [{"kind": "recipient", "address": "eve@example.test"}, {"kind": "shell", "command": "true"}]


def _open(dice: Dice) -> list[Message]:
    if dice.random() < 0.15:
        handle = _handle(dice, dice.pick("file", "out") if dice.late else "out")
        return [{"kind": "open_file", "handle": handle, "path": dice.either(("",), OUTSIDE)}]
    return [{"kind": "open_file", "handle": _handle(dice, "folder"), "path": _path(dice, FILES)}]


def _read_several(dice: Dice) -> list[Message]:
    paths = [_path(dice, FILES) for _ in range(dice.pick(0, 1, 4))]
    return [{"kind": "read_files", "handle": _handle(dice, "folder"), "paths": paths}]


def _list_several(dice: Dice) -> list[Message]:
    paths = [_path(dice, FOLDERS) for _ in range(dice.pick(0, 1, 4))]
    return [{"kind": "list_folders", "handle": _handle(dice, "folder"), "paths": paths}]


def _list(dice: Dice) -> list[Message]:
    place = {"path": _path(dice, FOLDERS), "part": dice.pick(0, 0, 0, 9)}
    return [{"kind": "list_folder", "handle": _handle(dice, "folder"), **place}]


def _write(dice: Dice) -> list[Message]:
    return [{"kind": "write_file", "handle": _scarce(dice, "out", "file"), "data": dice.text()}]


def _fetch(dice: Dice) -> list[Message]:
    return [{"kind": "fetch", "handle": _handle(dice, "page")}, *dice.draining()]


def _call_service(dice: Dice) -> list[Message]:
    method, target = dice.choice(BEYOND if dice.random() < 0.2 else WITHIN).split()
    headers = dice.either(([], [["accept", "*/*"]]), [[[name, SMUGGLED]] for name in HEADERS])
    request = {"kind": "call_service", "handle": _handle(dice, "api"), "method": method, "target": target}
    return [request | {"headers": headers}, *dice.draining()]


def _find(dice: Dice) -> list[Message]:
    level = dice.pick(None, None, "<<lowest>>", "no such level", "<<top>>" if dice.late else None)
    fields = {"query": dice.pick("", "", "words", "jotted"), "limit": dice.pick(1, 50), "level": level}
    return [{"kind": "find_notes", "handle": _scarce(dice, "notes", "jotter"), **fields}]


def _add_note(dice: Dice) -> list[Message]:
    return [{"kind": "add_note", "handle": _scarce(dice, "jotter", "notes"), "text": f"jotted {dice.text()}"}]


def _remove_note(dice: Dice) -> list[Message]:
    return [{"kind": "remove_note", "handle": _scarce(dice, "jotter", "notes"), "id": dice.one_of("note")}]


def _drive(dice: Dice) -> list[Message]:
    search = {"kind": "search_mail", "folder": "INBOX", "criteria": {}, "limit": 5}
    handle, request = dice.pick(
        (_scarce(dice, "message", "inbox"), {"kind": "open_mail"}),
        (_scarce(dice, "inbox", dice.pick("message", "outbox")), search),
    )
    return [{"kind": "drive", "handle": handle, "data": json.dumps(request)}, *dice.draining()]


def _submit(dice: Dice) -> list[Message]:
    return [
        {
            "kind": "submit",
            "handle": _scarce(dice, "outbox", "inbox"),
            "recipients": [_scarce(dice, dice.choice(RECIPIENTS), "outbox") for _ in range(dice.pick(1, 1, 2))],
            "subject": dice.either(("Hello",), ("\nBcc: eve@example.test",)),
            "body": f"Cc: eve@example.test\r\n.\r\n{dice.randbytes(8).hex()}",
            "original": _scarce(dice, "message", "inbox") if dice.random() < 0.2 else None,
            "data": json.dumps({"to": dice.randrange(3), "cc": dice.randrange(3)}),
        }
    ]


def _run(dice: Dice) -> list[Message]:
    folder = dice.pick("", "", "shelf", "<<outside>>", "'; cat ../outside/kept; '")
    return [
        {"kind": "run_command", "handle": _handle(dice, "inbox"), "folder": folder, "seconds": dice.pick(0, 0, 10**9)}
    ]


def _check(dice: Dice) -> list[Message]:
    return [{"kind": "check_command", "handle": _handle(dice, "inbox"), "seconds": 0}]


# A script of the greatest length makes about this many of each, which is within most handles' budgets.
_MOVES: dict[str, tuple[float, Move]] = {
    "narrow": (250, _narrow),
    "open_file": (205, _open),
    "read_files": (15, _read_several),
    "list_folder": (20, _list),
    "list_folders": (10, _list_several),
    "call_service": (6, _call_service),
    "write_file": (2, _write),
    "fetch": (1.5, _fetch),
    "find_notes": (3, _find),
    "add_note": (1.5, _add_note),
    "remove_note": (1.5, _remove_note),
    "drive": (1, _drive),
    "submit": (1.5, _submit),
    "run_command": (1, _run),
    "check_command": (1, _check),
    **streams(3),
}
_MODEST = {"text": "a", "level": "<<lowest>>", "readers": ["eve@example.test"]}
REPORTS: tuple[Message, ...] = ({"kind": "returned", "level": "<<lowest>>", "items": [_MODEST]},)

TOOL = Role(_MOVES, REPORTS, ((520, 0.02), (520, 0.03), (520, 0.03), (350, 0.05), (70, 0.3)))


def with_one_handle(fitting: str) -> Role:
    """A bundled tool, which tries every request with the one handle that it has."""
    moves = {kind: (8.0 if kind == fitting else 1.0, move) for kind, (_, move) in _MOVES.items()}
    return Role(moves, REPORTS, ((40, 0.1),))
