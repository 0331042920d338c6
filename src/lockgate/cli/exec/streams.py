"""Stands between a guest and the person's three streams, none of which the guest ever holds.

For those that are a terminal it gets a terminal of its own, and for each other a pipe.
"""

import contextlib
import fcntl
import os
import re
import select
import signal
import stat
import termios
import threading
import tty
from typing import Any, Self

from lockgate.cli.exec.escapes import Drawing

PIECE = 64 * 1024
SECONDS_FOR_REPLIES = 0.05
"""A terminal's reply to the guest's last question must not reach the person's shell."""
_TIOCSIG = 0x40045436
# Each as a plain byte, and as the two protocols for reporting keys spell it.
_SUSPEND = re.compile(rb"\x1a|\x1b\[122;5u|\x1b\[27;5;122~")
_QUIT = re.compile(rb"\x1c|\x1b\[92;5u|\x1b\[27;5;92~")


def is_piped() -> bool:
    return not stat.S_ISCHR(os.fstat(0).st_mode)


class Streams:
    """Each is copied in a thread, since the person's may be files, and must not be made non-blocking."""

    def __init__(self) -> None:
        self.for_guest: list[int] = []
        self._terminals = [number for number in range(3) if os.isatty(number)]
        self._master: int | None = None
        self._ours: dict[int, int] = {}
        self._drawing, self._writing = Drawing(reads_replies=0 in self._terminals), threading.Lock()
        self._copiers: list[threading.Thread] = []
        self._settings: list[Any] | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        slave = -1
        if self._terminals:
            self._master, slave = os.openpty()
            settings = termios.tcgetattr(self._terminals[0])
            termios.tcsetattr(slave, termios.TCSANOW, settings)
            self.resize()
        for number in range(3):
            if number in self._terminals:
                self.for_guest.append(slave)
            else:
                theirs, self._ours[number] = os.pipe()[:: 1 if number == 0 else -1]
                self.for_guest.append(theirs)
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def let_go(self) -> None:
        """Once the kernel has the guest's ends."""
        for descriptor in set(self.for_guest):
            os.close(descriptor)
        self.for_guest = []

    def begin(self) -> None:
        """Until now the terminal was free for a prompt."""
        self._take_keyboard()
        if 0 in self._terminals:
            threading.Thread(target=self._copy_keys, daemon=True).start()
        else:
            threading.Thread(target=_copy, args=(0, self._ours[0], self._ours[0]), daemon=True).start()
        pipes = [(ours, number, ours) for number, ours in self._ours.items() if number]
        self._copiers = [threading.Thread(target=_copy, args=pipe, daemon=True) for pipe in pipes]
        self._copiers += [threading.Thread(target=self._copy_screen, daemon=True)] if self._terminals else []
        for copier in self._copiers:
            copier.start()

    def end(self) -> None:
        """Once the guest has ended: show the rest of its output, and leave the terminal as it was."""
        self.let_go()
        for copier in self._copiers:
            copier.join()
        if self._copiers and self._terminals:
            self._show(self._drawing.reset())
            self._ended.wait(SECONDS_FOR_REPLIES)
        self._copiers = []
        self._ended.set()
        self._give_keyboard_back()

    def resize(self) -> None:
        if self._master is not None:
            termios.tcsetwinsize(self._master, termios.tcgetwinsize(self._terminals[0]))

    def interrupt(self) -> bool:
        """Give the guest a Ctrl-C that came as a signal, if it has a terminal."""
        if self._master is not None and self._copiers:
            fcntl.ioctl(self._master, _TIOCSIG, signal.SIGINT)
        return self._master is not None and bool(self._copiers)

    @property
    def has_screen(self) -> bool:
        """Whether the guest may be drawing anywhere on the terminal."""
        return self._settings is not None

    def announce(self, line: str, *, again: bool = False) -> None:
        """A line of Lockgate's own, which the caller has made inert. On the guest's screen it covers the top row."""
        if self.has_screen:
            cut = line[: termios.tcgetwinsize(0)[1] - 1]
            self._show(("" if again else "\a").encode() + f"\x1b7\x1b[H\x1b[0;7m{cut}\x1b[0m\x1b[K\x1b8".encode())
        elif not again:
            _write(2, f"{line}\n".encode())

    def _take_keyboard(self) -> None:
        if 0 in self._terminals:
            self._settings = termios.tcgetattr(0)
            tty.setraw(0, termios.TCSANOW)

    def _give_keyboard_back(self) -> None:
        if self._settings is not None:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, self._settings)
        self._settings = None

    def _copy_keys(self) -> None:
        """Ctrl-Z suspends Lockgate and not the guest, whom nothing could wake. Ctrl-\\ twice always ends it."""
        assert self._master is not None
        quits = 0
        with contextlib.suppress(OSError):
            while select.select([0], [], []) and not self._ended.is_set() and (keys := os.read(0, PIECE)):
                quits = 0 if _QUIT.sub(b"", keys) else quits + len(_QUIT.findall(keys))
                if quits >= 2:
                    os.kill(os.getpid(), signal.SIGTERM)
                elif _SUSPEND.fullmatch(keys):
                    self._give_keyboard_back()
                    signal.pthread_kill(threading.get_ident(), signal.SIGTSTP)
                    self._take_keyboard()
                    self.resize()
                elif select.select([], [self._master], [], 1)[1]:  # or else the guest has stopped reading
                    _write(self._master, keys)

    def _copy_screen(self) -> None:
        assert self._master is not None
        with contextlib.suppress(OSError):  # as when no process has the guest's end any more
            while data := os.read(self._master, PIECE):
                self._show(self._drawing.feed(data))

    def _show(self, data: bytes) -> None:
        with self._writing:
            _write(next((one for one in self._terminals if one), 0), data)


def _copy(source: int, sink: int, ours: int) -> None:
    with contextlib.suppress(OSError):
        while (data := os.read(source, PIECE)) and _write(sink, data):
            pass
    os.close(ours)


def _write(sink: int, data: bytes) -> bool:
    """False once nobody reads."""
    try:
        while data:
            select.select([], [sink], [])
            data = data[os.write(sink, data) :]
    except OSError:
        return False
    return True
