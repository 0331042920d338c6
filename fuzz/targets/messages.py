"""Validation of every family of messages. The first byte picks the family, and the rest is one message.

A message is refused in one short line, or else holds exactly what Python's `json` reads in it, with
nothing coerced or dropped, and is the same after it has been sent on.
"""

import base64
import datetime
import json
from typing import Any

from fuzz import checks
from fuzz.examples import examples
from lockgate.capabilities import commands, events, orders, relayed, replies, requests
from lockgate.capabilities.frames import Codec, ProtocolError, encode
from lockgate.capabilities.values import Value

FAMILIES: tuple[Codec[Any], ...] = (
    requests.FROM_WORKER,
    commands.COMMANDS,
    replies.REPLIES,
    events.EVENTS,
    relayed.ORDERS,
    orders.TEMPLATE_ORDERS,
    orders.TEMPLATE_REPLIES,
    relayed.RELAYED,
)
"""Add to the end, since kept inputs name a family by its place."""


def seeds() -> list[bytes]:
    schemas = [family.build().json_schema() for family in FAMILIES]
    return [
        bytes([number]) + json.dumps(example).encode()
        for number, schema in enumerate(schemas)
        for example in examples(schema, schema["$defs"])
    ]


def run(data: bytes) -> bool:
    if not data or data[0] >= len(FAMILIES):
        return False
    family, body = FAMILIES[data[0]], data[1:]
    try:
        message = family.decode(body)
    except ProtocolError as error:
        checks.one_line(error)
        assert len(str(error)) < 400, "a refusal is long"
        return False
    assert _holds(message, json.loads(body)), "the message is not what another parser reads"
    assert encode(family.decode(encode(message)[4:])) == encode(message), "the message changes when it is sent on"
    return True


def _holds(value: object, given: Any) -> bool:
    match value, given:
        case Value(), dict():
            return _holds({name: one for name, one in value if name in value.model_fields_set}, given)
        case dict(), dict():
            return value.keys() == given.keys() and all(_holds(value[key], given[key]) for key in given)
        case tuple() | list(), list():
            return len(value) == len(given) and all(map(_holds, value, given))
        case bytes(), str():
            return value == base64.urlsafe_b64decode(given + "==")
        case datetime.date(), str():
            return value.isoformat() == given
        case float(), float():
            return repr(value) == repr(given)
        case float(), int() if not isinstance(given, bool):
            return value == float(given)
    return type(value) is type(given) and value == given
