"""What a running dashboard holds: its kernel, and the little that it remembers between requests."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import trio

from lockgate.capabilities.places import default_policy
from lockgate.client import Kernel, start
from lockgate.client.opening import absolute
from lockgate.dashboard.checks import Checks
from lockgate.dashboard.guard import Access
from lockgate.dashboard.settings.change import Change
from lockgate.dashboard.settings.file import Draft, PolicyFile
from lockgate.wording import command_line

MAX_REMEMBERED = 64

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Notice:
    """What came of a form, for the page that follows it."""

    tone: Literal["good", "bad"]
    title: str
    text: str = ""
    session: str | None = None
    """Whose content it holds."""


class Latest(Generic[Kept]):
    """The latest values by name. Older ones are dropped."""

    def __init__(self) -> None:
        self._values: dict[str, Kept] = {}

    def keep(self, value: Kept, name: str | None = None) -> str:
        name = name or os.urandom(12).hex()
        self._values[name] = value
        if len(self._values) > MAX_REMEMBERED:
            del self._values[next(iter(self._values))]
        return name

    def get(self, name: str) -> Kept | None:
        return self._values.get(name)

    def drop(self, unwanted: Callable[[Kept], bool]) -> None:
        self._values = {name: value for name, value in self._values.items() if not unwanted(value)}


class Board:
    def __init__(
        self, access: Access, kernels: contextlib.AsyncExitStack, policy: str | None, state: str | None
    ) -> None:
        self.access = access
        self.checks = Checks()
        self.notices: Latest[Notice] = Latest()
        self.drafts: Latest[tuple[Draft, Change, str]] = Latest()
        """Each with what was typed, and the page that it was typed on."""
        self.unsaved: Latest[Change | None] = Latest()
        """By the page of Settings that it was typed on."""
        self.answering: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self.policy_path = absolute(policy) or default_policy(os.environ)
        """There may be no file there yet."""
        self.background: trio.Nursery
        """Where a task goes on after its answer. The server sets it."""
        self._secrets: list[str] = []
        self._kernels = kernels
        self._places = (policy, state)
        self._kernel: Kernel | None = None
        self._starting = trio.Lock()

    async def kernel(self) -> Kernel:
        async with self._starting:
            if self._kernel is None:
                self._kernel = await self._kernels.enter_async_context(start(*self._places, missing_ok=True))
            return self._kernel

    def command(self, *words: str, policy: str | None = None) -> str:
        """For the person to type in any folder. It finds the same state, and the same policy unless given one."""
        own, state = map(absolute, self._places)
        return command_line(*words, policy=policy or own, state=state)

    async def policy_file(self) -> PolicyFile:
        return PolicyFile.read(self.policy_path, self._secrets)
