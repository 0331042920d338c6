"""Runs a plugin's tools from plain synchronous code, through a real kernel, gate and sandbox.

The kernel has a policy and a state folder of its own, and with no judge it asks no model anything.
"""

import contextlib
import functools
import os
import sys
import textwrap
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomlkit
from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import JsonValue

from lockgate.capabilities.events import Event, Printed
from lockgate.capabilities.specs import ToolSpec
from lockgate.cli.text import prose
from lockgate.client import Kernel, Result, Session, start
from lockgate.client.session import OnAsk

NAME = "plugin"
"""Its name in the policy, as in `use:plugin` and `[tools.plugin]`."""

Place = str | os.PathLike[str]


class Bench:
    def __init__(self, portal: BlockingPortal, kernel: Kernel, policy_file: Path) -> None:
        self.portal = portal
        self.kernel = kernel
        self._policy_file = policy_file

    def load(
        self,
        path: Place | None = None,
        *,
        package: str | None = None,
        environment: Place | None = None,
        policy: str = "",
        grants: Iterable[str] | None = None,
        on_ask: OnAsk | None = None,
        folder: Path,
    ) -> "ConfinedPlugin":
        """A new session with the plugin. Raises UsageError if the policy is wrong or the plugin does not load."""
        places = {key: os.path.abspath(one) for key, one in (("path", path), ("environment", environment)) if one}
        text = _policy(policy, places | ({"package": package} if package else {}), folder)
        self.apply(text)
        wanted = None if grants is None else [*grants, f"use:{NAME}"]
        session = self.portal.call(
            functools.partial(self.kernel.session, wanted, folder=folder, on_ask=on_ask, on_event=_show, output=True)
        )
        offers = self.portal.call(session.tools)
        return ConfinedPlugin(self, session, text, {one.spec.name: one.spec for one in offers if one.plugin == NAME})

    def apply(self, policy: str) -> None:
        """The kernel reads its policy again at each decision."""
        if self._policy_file.read_text(encoding="utf-8") != policy:
            draft = self._policy_file.with_suffix(".draft")
            draft.write_text(policy, encoding="utf-8")
            draft.replace(self._policy_file)

    def clear(self) -> None:
        """So that no answer given in one test stands in the next."""
        self.apply("")
        for standing in self.portal.call(self.kernel.standing):
            self.portal.call(self.kernel.revoke, standing.id)


class ConfinedPlugin:
    def __init__(self, bench: Bench, session: Session, policy: str, tools: dict[str, ToolSpec]) -> None:
        self.tools = tools
        """Those that a model would be offered, as it would see them."""
        self._bench = bench
        self._session = session
        self._policy = policy

    def call(self, tool: str, /, **arguments: JsonValue) -> Result:
        """A denial, a held call and a tool's failure are results with `error` set."""
        self._bench.apply(self._policy)
        return self._bench.portal.call(functools.partial(self._session.call, tool, **arguments))


@contextlib.contextmanager
def open_bench(home: Path) -> Iterator[Bench]:
    policy_file = home / "policy.toml"
    policy_file.touch()
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(start(policy_file, home / "state")) as one,
    ):
        yield Bench(portal, one, policy_file)


def _show(event: Event) -> None:
    """pytest shows it with a test that fails. It is escaped, because a plugin may print whatever it has read."""
    if isinstance(event, Printed):
        sys.stderr.write(prose(event.text))


def _policy(given: str, code: dict[str, str], folder: Path) -> str:
    document = tomllib.loads(textwrap.dedent(given))
    document.setdefault("tools", {}).setdefault(NAME, {}).update(code)
    document.setdefault("files", {}).setdefault("work", {"access": "write"}).setdefault("path", str(folder))
    document.setdefault("judge", {}).setdefault("enabled", False)
    return tomlkit.dumps(document)
