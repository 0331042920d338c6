"""Signed handles, and the table that has the last word on them.

A handle works only while its signature holds, it is in the table, it is presented on the channel
that it was issued to, and neither it nor any ancestor has expired or run out of budget. The key and
the time are passed in.
"""

import base64
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from lockgate.capabilities.scopes import Scope, covers
from lockgate.capabilities.values import Value

MAX_HANDLES_PER_CALL = 256
_DOMAIN = b"lockgate handle 1\0"
_SIGNATURE_BYTES = 64


class HandleRefused(Exception):
    """The handle does not give what was asked of it."""


class BytesSpent(HandleRefused):
    pass


class Claims(Value):
    id: int
    scope: Scope
    session: str
    call: str
    channel: int
    expires: float
    uses: int
    size: int
    """How many bytes may pass through it, in both directions together."""


def sign(claims: Claims, key: Ed25519PrivateKey) -> str:
    body = claims.model_dump_json().encode()
    return base64.b64encode(key.sign(_DOMAIN + body) + body).decode()


def verify(handle: str, key: Ed25519PublicKey) -> Claims:
    """The claims of a handle that `key` signed. Nothing is parsed before the signature holds."""
    try:
        raw = base64.b64decode(handle, validate=True)
        if base64.b64encode(raw).decode() != handle:
            raise InvalidSignature
        key.verify(raw[:_SIGNATURE_BYTES], _DOMAIN + raw[_SIGNATURE_BYTES:])
    except (ValueError, InvalidSignature):
        raise HandleRefused("the handle was not signed by this kernel") from None
    return Claims.model_validate_json(raw[_SIGNATURE_BYTES:])


@dataclass
class _Entry:
    claims: Claims
    parent: "_Entry | None"
    uses: int
    size: int

    def lineage(self) -> Iterator["_Entry"]:
        entry: _Entry | None = self
        while entry is not None:
            yield entry
            entry = entry.parent


@dataclass
class HandleTable:
    key: Ed25519PrivateKey
    _calls: dict[str, dict[int, _Entry]] = field(default_factory=dict)
    _ids: Iterator[int] = field(default_factory=itertools.count)

    def __post_init__(self) -> None:
        # A search presents one handle for each file. The same text always verifies alike, and no refusal is kept.
        self._verify = functools.lru_cache(MAX_HANDLES_PER_CALL)(functools.partial(verify, key=self.key.public_key()))

    def mint(self, scope: Scope, *, session: str, call: str, channel: int, expires: float, uses: int, size: int) -> str:
        claims = Claims(
            id=next(self._ids),
            scope=scope,
            session=session,
            call=call,
            channel=channel,
            expires=expires,
            uses=uses,
            size=size,
        )
        return self._add(claims, None)

    def check(self, handle: str, channel: int, now: float) -> Claims:
        """The claims of a live handle, presented on its own channel."""
        claims = self._verify(handle)
        if claims.channel != channel:
            raise HandleRefused("the handle was issued to another call")
        self._live(claims, now)
        return claims

    def narrow(self, parent: Claims, now: float, *, scope: Scope, expires: float, uses: int, size: int) -> str:
        """A handle inside `parent`. What it spends, `parent` spends too."""
        entry = self._live(parent, now)
        if not covers(parent.scope, scope) or expires > parent.expires or uses > parent.uses or size > parent.size:
            raise HandleRefused("a handle can be narrowed and never widened")
        narrower = {"id": next(self._ids), "scope": scope, "expires": expires, "uses": uses, "size": size}
        return self._add(parent.model_copy(update=narrower), entry)

    def spend(self, claims: Claims, now: float, *, uses: int = 0, size: int = 0) -> None:
        lineage = list(self._live(claims, now).lineage())
        for entry in lineage:
            if uses > entry.uses:
                raise HandleRefused(f"the handle's {entry.claims.uses} uses are spent")
            if size > entry.size:
                raise BytesSpent(f"the handle's budget of {entry.claims.size:,} bytes is spent")
        for entry in lineage:
            entry.uses -= uses
            entry.size -= size

    def revoke(self, claims: Claims) -> None:
        """End a handle and everything derived from it."""
        entries = self._calls.get(claims.call, {})
        for entry in list(entries.values()):
            if any(ancestor.claims.id == claims.id for ancestor in entry.lineage()):
                del entries[entry.claims.id]

    def revoke_call(self, call: str) -> None:
        self._calls.pop(call, None)

    def _add(self, claims: Claims, parent: _Entry | None) -> str:
        entries = self._calls.setdefault(claims.call, {})
        if len(entries) >= MAX_HANDLES_PER_CALL:
            raise HandleRefused(f"a call may hold at most {MAX_HANDLES_PER_CALL} handles")
        entries[claims.id] = _Entry(claims, parent, claims.uses, claims.size)
        return sign(claims, self.key)

    def _live(self, claims: Claims, now: float) -> _Entry:
        entry = self._calls.get(claims.call, {}).get(claims.id)
        if entry is None or entry.claims != claims:
            raise HandleRefused("the handle has been revoked")
        if now >= claims.expires:
            raise HandleRefused("the handle has expired")
        return entry
