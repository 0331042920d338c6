"""A session's copies, as a keeper reaches them. The kernel names and seals each piece, so the keeper has no key."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockgate.sandbox.peers import Peer


@dataclass(frozen=True)
class Copies:
    kernel: Peer
    session: str

    def digest(self, piece: bytes) -> str:
        return str(self.kernel.ask("digest", self.session, piece))

    def store(self, piece: bytes) -> str:
        return str(self.kernel.ask("store", self.session, piece))

    def pieces(self, content: str) -> Iterator[bytes]:
        for digest in content.split():
            yield self.kernel.ask("fetch", self.session, digest)

    def old(self, table: str, key: str) -> bytes:
        """A row of the snapshot that Lockgate 0.1.0 made. Empty if there is none."""
        return bytes(self.kernel.ask("old", self.session, table, key))
