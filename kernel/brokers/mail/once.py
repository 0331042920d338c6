"""A mail is never sent twice. Its keyed digest is on disk before its first byte leaves.

Its blob says "unknown" until the server has answered, so a crash or a lost connection leaves it so.
"""

import json
import time
from dataclasses import dataclass

from lockgate.capabilities.failures import MAY_HAVE_GONE, Refuse
from lockgate.kernel.store.folder import Store

RECENT_SECONDS = 600


@dataclass(frozen=True)
class Attempt:
    store: Store
    session: str
    digest: str

    def refuse_repeat(self) -> None:
        for blob in self.store.blobs.list("sent-mail"):
            (digest, session), (when, accepted) = blob.name.split(), json.loads(blob.head)
            recent = when > time.time() - RECENT_SECONDS
            if accepted and not recent:
                self.store.blobs.remove("sent-mail", blob.name)
            elif digest == self.digest and accepted:
                reason = (
                    f"This same mail was sent in the last {RECENT_SECONDS // 60} minutes, so it was not sent again."
                )
                raise Refuse("failed", reason)
            elif digest == self.digest and (recent or session == self.session):
                raise Refuse(
                    "failed", f"This same mail was handed to the server before, with no answer. {MAY_HAVE_GONE}"
                )

    def begin(self) -> None:
        """One transaction, so that of two kernels with the same mail only one goes on."""
        with self.store.database.transaction():
            self.refuse_repeat()
            self._record(accepted=False)

    def accepted(self) -> None:
        self._record(accepted=True)

    def refused(self) -> None:
        self.store.blobs.remove("sent-mail", f"{self.digest} {self.session}")

    def _record(self, *, accepted: bool) -> None:
        head = json.dumps([time.time(), accepted]).encode()
        self.store.blobs.put("sent-mail", None, f"{self.digest} {self.session}", head, replace=True)
