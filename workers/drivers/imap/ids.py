"""The ids of an account's messages.

An id ends in a keyed check, so only one that a listing gave works. What a listing leaves out, such as a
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

_ID = r"[^/]+/(.+)/([0-9]{1,10})-([0-9]{1,10})-[0-9a-f]{8}"


@dataclass(frozen=True)
class Place:
    """Where a message is. Its UID means nothing under another UIDVALIDITY."""

    folder: str
    validity: int
    uid: int


def ids_of(channel: Channel, places: Sequence[Place]) -> tuple[str, ...]:
    stems = tuple(f"{one.folder.replace('%', '%25').replace(' ', '%20')}/{one.validity}-{one.uid}" for one in places)
    return tuple(json.loads(channel.ask(SignIds(stems=stems), Chunk).data))


def place_of(channel: Channel, id: str) -> Place:
    if match := re.fullmatch(_ID, id):
        place = Place(unquote(match[1]), int(match[2]), int(match[3]))
        if hmac.compare_digest(ids_of(channel, [place])[0].encode(), id.encode()):
            return place
    raise Refusal("missing", f"{id[:120]!r} is not the id of a message; use one from a listing.")
