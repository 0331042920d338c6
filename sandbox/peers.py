"""Calls between the kernel, a keeper and its warden. Each blocks, and any fault in one is an OSError.

A message is a line of JSON, which can carry a file name that is not text. If its last value is bytes, they follow raw.
"""

import errno
import json
import socket
from collections.abc import Callable, Mapping
from typing import Any

MAX_MESSAGE = 512 * 1024 * 1024

Table = Mapping[str, Callable[..., object]]


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._file = connection, connection.makefile("rb")

    def ask(self, name: str, *arguments: object, table: Table | None = None) -> Any:
        self.send(name, *arguments)
        return self.reply(table)

    def reply(self, table: Table | None = None) -> Any:
        """Until it answers, the peer may call what is in `table`."""
        while (message := self.receive())[0] != "ok":
            if message[0] == "error":
                raise OSError(*message[1:3])
            self.answer(table or {}, *message)
        return message[1]

    def answer(self, table: Table, name: str, *arguments: object) -> None:
        try:
            result = table[name](*arguments)
        except OSError as error:
            self.send("error", error.errno, error.strerror)
        else:
            self.send("ok", result)

    def send(self, *values: object) -> None:
        *head, data = values if isinstance(values[-1], bytes) else (*values, None)
        assert data is None or isinstance(data, bytes)
        self.socket.sendall(json.dumps([head, None if data is None else len(data)]).encode() + b"\n" + (data or b""))

    def receive(self) -> list[Any]:
        if (line := self._file.readline(MAX_MESSAGE)).endswith(b"\n"):
            values, size = json.loads(line)
            if size is None or (0 <= size <= MAX_MESSAGE and len(data := self._file.read(size)) == size):
                return [*values] if size is None else [*values, data]
        raise OSError(errno.EPIPE, "the keeper stopped")

    def close(self) -> None:
        self._file.close()
        self.socket.close()
