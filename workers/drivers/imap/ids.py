"""The ids of an account's messages.

An id ends in a keyed check, so only one that a listing gave works. What a listing withholds, such as a
password reset, cannot be read, answered, moved or trashed by counting up from its neighbour's id.
The kernel holds the key, and signs only for this driver's account.
"""

import hmac
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from lockgate.capabilities.mailboxes import SignIds
from lockgate.capabilities.replies import Chunk
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.withheld_ids import MARK, is_withheld_id

_ID = rf"[^/]+/(.+)/(?:{MARK})?([0-9]{{1,10}})-([0-9]{{1,10}})-[0-9a-f]{{8}}"


@dataclass(frozen=True)
class Place:
    """Where a message is. Its UID means nothing under another UIDVALIDITY."""

    folder: str
    validity: int
    uid: int


def ids_of(channel: Channel, places: Sequence[Place], *, withheld: bool = False) -> tuple[str, ...]:
    mark = MARK if withheld else ""
    stems = tuple(
        f"{one.folder.replace('%', '%25').replace(' ', '%20')}/{mark}{one.validity}-{one.uid}" for one in places
    )
    return tuple(json.loads(channel.ask(SignIds(stems=stems), Chunk).data))


def place_of(channel: Channel, id: str, *, or_withheld: bool = False) -> Place:
    if match := re.fullmatch(_ID, id):
        place = Place(unquote(match[1]), int(match[2]), int(match[3]))
        (expected,) = ids_of(channel, [place], withheld=or_withheld and is_withheld_id(id))
        if hmac.compare_digest(expected.encode(), id.encode()):
            return place
    raise Refusal("missing", f"{id[:120]!r} is not the id of a message; use one from a listing.")
