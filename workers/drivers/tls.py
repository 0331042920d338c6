"""TLS with no socket: the caller carries the encrypted bytes, through the kernel."""

import ssl

PIECE = 256 * 1024


class Tls:
    """A client of `host`, or with None a server. Any step may leave bytes in `outgoing`, and raise `ssl.SSLError`."""

    def __init__(self, context: ssl.SSLContext, host: str | None) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=host is None, server_hostname=host)

    def feed(self, data: bytes) -> None:
        """Empty at the end."""
        if data:
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    def shake_hands(self) -> bool:
        """False until enough has been fed."""
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def read(self) -> bytes | None:
        """None until more has been fed, and empty at the end. HTTP's own framing shows whether that came too soon."""
        data = bytearray()
        try:
            while len(data) < PIECE and (record := self._session.read(PIECE)):
                data += record
        except ssl.SSLWantReadError:
            return bytes(data) or None
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            pass
        return bytes(data)

    def write(self, data: bytes) -> None:
        self._session.write(data)

    def outgoing(self) -> bytes:
        return self._outgoing.read()
