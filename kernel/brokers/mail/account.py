"""An account, the handles to it, and the ids of its messages.

An id ends in a keyed check, so only one that a listing gave works. What a listing leaves out, such as a
password reset, cannot be read, answered, moved or trashed by counting up from its neighbour's id.
"""

import hmac
import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

from lockgate.capabilities.handles import Claims
from lockgate.capabilities.scopes import Access, MailScope
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Refuse
from lockgate.kernel.store.keys import Vault, create_key, read_key
from lockgate.workers.policy.accounts import Mail

_ID = r"[^/]+/(.+)/([0-9]{1,10})-([0-9]{1,10})-[0-9a-f]{8}"


@dataclass(frozen=True)
class Place:
    """Where a message is. Its UID means nothing under another UIDVALIDITY."""

    folder: str
    validity: int
    uid: int


@dataclass(frozen=True)
class Account:
    kernel: Kernel
    name: str
    entry: Mail

    @classmethod
    def named(cls, kernel: Kernel, name: str) -> "Account":
        entry = kernel.rules()[0].document.mail.get(name)
        if entry is None:
            raise Refuse("denied", f"The policy has no [mail.{name}].")
        return cls(kernel, name, entry)

    def digest(self, data: bytes) -> str:
        """Under a key that the kernels of one state folder share, so that it outlives a session."""
        path = os.path.join(self.kernel.state_path, "mail.key")
        if not os.path.exists(path):
            create_key(path)
        return Vault(read_key(path)).digest(data)

    def id_of(self, place: Place) -> str:
        folder = place.folder.replace("%", "%25").replace(" ", "%20")
        stem = f"{self.name}/{folder}/{place.validity}-{place.uid}"
        return f"{stem}-{self.digest(stem.encode())[:8]}"

    def place_of(self, id: str) -> Place:
        if match := re.fullmatch(_ID, id):
            place = Place(unquote(match[1]), int(match[2]), int(match[3]))
            if hmac.compare_digest(self.id_of(place).encode(), id.encode()):
                return place
        raise Refuse("missing", f"{id[:120]!r} is not the id of a message; use one from a listing.")


@dataclass(frozen=True)
class Held:
    """A live handle to an account or to one of its messages. Each use still needs a permit."""

    claims: Claims
    scope: MailScope
    account: Account

    @property
    def place(self) -> Place:
        return self.account.place_of(f"{self.scope.account}/{self.scope.message}")


def present(call: Call, handle: str, *accesses: Access, message: bool) -> Held:
    claims = call.present(handle)
    scope = claims.scope
    if not isinstance(scope, MailScope) or scope.access not in accesses or (scope.message is not None) != message:
        what = "a message" if message else "a mailbox"
        raise call.stop("handle", f"That is not a handle to {what} with {' or '.join(accesses)} access.")
    return Held(claims, scope, Account.named(call.context.kernel, scope.account))
