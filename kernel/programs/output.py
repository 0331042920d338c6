"""What a command has printed and nobody has taken: its two ends, with secrets struck before anything is cut."""

from lockgate.capabilities.programs import Exit
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.secrets import Striker

KEPT_BYTES = 15_000
MAX_OUTPUT = 64 * 1024 * 1024


class Output:
    head, tail, size = b"", b"", 0

    async def collect(self, running: Running, folder: str, command: str, striker: Striker) -> Exit | None:
        """Gives the shell its command. Returns when its output ends, or with the offence of printing too much."""
        await running.feed(f"{folder}\n{command}".encode() + b"\xff")  # no text holds that byte, so it shows the end
        async for data in running.stdout:
            self._add(striker.feed(bytes(data), last=False))
            if self.size > MAX_OUTPUT:
                return Exit(code=0, offence=f"printed more than {MAX_OUTPUT:,} bytes")
        self._add(striker.feed(b"", last=True))
        return None

    def _add(self, data: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head, self.tail = self.head + data[:room], (self.tail + data[room:])[-KEPT_BYTES:]
        self.size += len(data)
