"""The time that calls' limits and handles are measured in. It stands still while the person is being asked."""

import contextlib
import math
from collections.abc import Iterator

import trio

from lockgate.capabilities import clock


class Stopwatch:
    def __init__(self) -> None:
        self._stood, self._stopped_at, self._waiting = 0.0, 0.0, 0
        self._limits: dict[trio.CancelScope, float] = {}

    def now(self) -> float:
        return (self._stopped_at if self._waiting else clock.now()) - self._stood

    @contextlib.contextmanager
    def move_on_after(self, seconds: float) -> Iterator[None]:
        with trio.CancelScope() as scope, contextlib.ExitStack() as stack:
            self._limits[scope] = self.now() + seconds
            stack.callback(self._limits.pop, scope)
            self._set_waiting(self._waiting)
            yield

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._set_waiting(self._waiting + 1)
        try:
            yield
        finally:
            self._set_waiting(self._waiting - 1)

    def _set_waiting(self, count: int) -> None:
        now, self._stopped_at, self._waiting = self.now(), clock.now(), count
        self._stood = self._stopped_at - now
        for scope, end in self._limits.items():
            scope.deadline = math.inf if count else trio.current_time() + end - now
