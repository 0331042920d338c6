"""What the commands share: their common options, and a kernel started from them."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import trio
import typer

from lockgate.capabilities.events import Notice, SetAside
from lockgate.capabilities.values import Value
from lockgate.cli.screen import Aside, Screen
from lockgate.cli.waiting import WAITING
from lockgate.client import Kernel, start
from lockgate.wording import command_line, set_aside_words

Answer = TypeVar("Answer")

Policy = Annotated[
    str | None,
    typer.Option("--policy", metavar="FILE", help="The policy. Default: ~/.config/lockgate/policy.toml."),
]
State = Annotated[
    str | None,
    typer.Option("--state", metavar="DIR", help="The state folder. Default: ~/.local/state/lockgate."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Grants = Annotated[
    list[str] | None,
    typer.Option(
        "--grant",
        metavar="KIND:WHAT",
        help="read:PATH, write:PATH, web:HOST, send:ADDRESS or use:NAME. May be repeated. The task gets these alone.",
    ),
]
Duration = Annotated[str | None, typer.Option("--for", metavar="TIME", help="How long the grants last, such as 10m.")]
Resume = Annotated[
    str | None, typer.Option("--resume", metavar="SESSION", help='Carry on a session: its id, a prefix, or "last".')
]
Level = Annotated[str | None, typer.Option("--level", metavar="NAME", help="Start at this level.")]
Audience = Annotated[str | None, typer.Option("--audience", metavar="NAME", help="Who will see the answer.")]


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


def print_json(*values: Value) -> None:
    """Whoever reads these may be writing to the terminal too."""
    WAITING.show(None)
    for value in values:
        print(value.model_dump_json(ensure_ascii=True), flush=True)


@dataclass(frozen=True)
class Places:
    policy: str | None
    state: str | None
    for_owner: bool = True
    """False where someone else may read standard error. What recovery finds is then shown without details."""

    def __post_init__(self) -> None:
        # An unset shell variable must not quietly select the default, or the working folder.
        for option, value in (("--policy", self.policy), ("--state", self.state)):
            if value == "":
                raise typer.BadParameter("it is empty", param_hint=option)

    def absolute(self) -> "Places":
        """For commands that will be typed in some other folder."""
        policy, state = (path and os.path.abspath(os.path.expanduser(path)) for path in (self.policy, self.state))
        return Places(policy, state, self.for_owner)

    @contextlib.asynccontextmanager
    async def start(self) -> AsyncIterator[Kernel]:
        def show(found: Notice | SetAside) -> None:
            if not self.for_owner:
                Aside().entry("recover", "A command was cut short earlier. The ledger says what was found.", "yellow")
                Aside().command("see", self.command("ledger", "show"))
            elif isinstance(found, SetAside):
                self.show_set_aside(Aside(), found)
            else:
                Aside().entry("recover", found.text, "yellow")

        with WAITING.showing("for the kernel to start"):
            async with start(self.policy, self.state, on_recovered=show) as kernel:
                yield kernel

    def query(self, question: Callable[[Kernel], Awaitable[Answer]], waiting: str | None = "for the kernel") -> Answer:
        """Start a kernel, put one question to it, and stop it. `waiting` is None if it prints as it goes."""

        async def put() -> Answer:
            async with self.start() as kernel:
                with WAITING.showing(waiting):
                    return await question(kernel)

        return trio.run(put)

    def show_set_aside(self, screen: Screen, item: SetAside) -> None:
        screen.entry("aside", set_aside_words(item.paths, item.count, item.reason), "yellow")
        screen.command("restore", self.command("restore", str(item.id)), "yellow")

    def command(self, *words: str) -> str:
        """A command for the person to type, which will find the same policy and state."""
        return command_line(*words, policy=self.policy, state=self.state)
