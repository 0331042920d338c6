"""The scratch kernel that a plugin is fuzzed under. Its policy names a temporary folder and stand-ins, and no more.

Every prompt is approved, so that a call gets as far as its handles let it.
"""

import contextlib
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from pydantic import JsonValue

from lockgate.capabilities.events import Decision, Event, Printed, Result, ToolReach
from lockgate.capabilities.memory import MAX_RECALLED, NOTE_PREFIX
from lockgate.client import Kernel, LockgateError, Session, UsageError, start
from lockgate.fuzzing.plugins.calls import CALENDAR, MAILBOX, MESSAGE, NOTE, OWNER, WEB, Call, as_bytes
from lockgate.fuzzing.plugins.entry import Entry, Table
from lockgate.fuzzing.plugins.servers import CALDAV, Imap, Smtp, StandIn, Web, serving

SECONDS_TO_LOAD = 60


@dataclass(frozen=True)
class Observed:
    result: Result
    decisions: list[Decision]
    output: str


@contextlib.asynccontextmanager
async def open_world(entry: Entry, seconds: int) -> AsyncIterator["World"]:
    """`seconds` is how long one call may take."""
    with (
        tempfile.TemporaryDirectory(prefix="lockgate-fuzz-") as folder,
        serving(Web) as web,
        serving(Imap) as imap,
        serving(Smtp) as smtp,
    ):
        world = World(entry, Path(folder).resolve(), web, imap, smtp)
        world.write_policy(SECONDS_TO_LOAD)
        async with contextlib.AsyncExitStack() as stack:
            try:
                await world.load(await stack.enter_async_context(start(world.policy, world.root / "state")), seconds)
            except UsageError as error:
                raise UsageError(str(error).removeprefix(f"{world.policy}: ")) from None
            yield world


class World:
    def __init__(self, entry: Entry, root: Path, web: StandIn, imap: StandIn, smtp: StandIn) -> None:
        self.root, self.policy = root, root / "policy.toml"
        self.tools: list[ToolReach] = []
        self._entry, self._work, self._web, self._imap, self._smtp = entry, root / "work", web, imap, smtp
        self._kinds: set[str] = set()
        self._stand_for = {WEB: f"http://{web.host}"}
        self._kernel: Kernel
        self._work.mkdir()
        (root / "contacts.vcf").touch()
        (root / "key").touch(mode=0o600)
        (root / "key").write_text("stand-ins-need-no-key")

    async def load(self, kernel: Kernel, seconds: int) -> None:
        """Reads the plugin's tools, and gives the policy what they need."""
        self._kernel = kernel
        self.tools = await self._reach()
        self._kinds = {need.kind for tool in self.tools for need in tool.spec.needs}
        self.write_policy(seconds)
        await self._reach()
        if "message" in self._kinds:
            self._imap.serve(Call(tool="", mail=("Subject: Hello\r\n\r\nHello.\r\n",)))
            listing = await (await kernel.session(folder=self._work)).call("list_mail")
            if not (found := re.search(rf"{MAILBOX}/\S+", listing.text)):
                raise LockgateError(f"the stand-in mailbox could not be listed: {listing.text}")
            self._stand_for[MESSAGE] = found[0]

    async def make(self, call: Call) -> Observed:
        """In a new session, and with nothing left of earlier calls."""
        events: list[Event] = []
        self._lay_out(call)
        session = await self._kernel.session(folder=self._work, on_ask=lambda ask: True, output=True)
        if "memory" in self._kinds:
            await self._replace_notes(session, call.notes)
        arguments = {name: self._filled(one) for name, one in call.arguments.items()}
        result = await session.with_callbacks(lambda ask: True, events.append).call(call.tool, **arguments)
        output = "".join(one.text for one in events if isinstance(one, Printed))
        return Observed(result, [one for one in events if isinstance(one, Decision)], output)

    def write_policy(self, seconds: int) -> None:
        entry, origin, kinds = self._entry, self._stand_for[WEB], self._kinds
        levels = entry.settings.get("levels")
        highest = levels[-1] if isinstance(levels, list) and levels else "confidential"
        login = {"password": {"file": "key"}}
        policy: Table = entry.settings | {
            "mode": "relaxed",
            "limits": entry.settings.get("limits", {}) | {"tool_seconds": seconds},
            "owner": {"addresses": [OWNER]},
            # No model is asked anything, but a result is handed over only if some route is cleared for it.
            "models": {"unused": {"api": "openai", "model": "unused", "base_url": origin, "clearance": highest}},
            "judge": {"enabled": False},
            "tools": {entry.name: entry.code | {"audit": True}},
            "files": {"work": {"path": str(self._work), "access": "write"}},
            "web": {"hosts": [self._web.host]},
            "services": {name: {"url": f"{origin}/service", "allow": one} for name, one in self._services().items()},
        }
        if kinds & {"mailbox", "message"}:
            servers = {"imap": f"imap://{self._imap.host}", "smtp": f"smtp://{self._smtp.host}"}
            policy["mail"] = {MAILBOX: {"address": OWNER} | servers | login}
        if kinds & {"calendar", "event"}:
            policy["calendars"] = {CALENDAR: {"caldav": origin + CALDAV, "user": OWNER, "timezone": "UTC"} | login}
        if "contacts" in kinds:
            policy["contacts"] = {"path": "contacts.vcf"}
        if kinds & {"command", "background"}:
            policy["shell"] = {"folders": ["work"], "seconds": seconds}
        policy["memory"] = {"enabled": "memory" in kinds}
        (draft := self.root / "draft").write_text(tomlkit.dumps(policy), encoding="utf-8")
        draft.replace(self.policy)

    def _services(self) -> dict[str, list[str]]:
        """What the person's policy allows of each, or else what the tools ask for."""
        asked: dict[str, list[str]] = {}
        for need in (need for tool in self.tools for need in tool.spec.needs):
            if need.service is not None:
                asked.setdefault(need.service, []).extend(need.allow or ["GET /*"])
        return {name: self._entry.endpoints.get(name, allow) for name, allow in asked.items()}

    async def _reach(self) -> list[ToolReach]:
        everything, _ = await self._kernel.reach(folder=self._work)
        return [one for one in everything if one.plugin == self._entry.name]

    def _lay_out(self, call: Call) -> None:
        for old in self._work.iterdir():
            if old.is_dir() and not old.is_symlink():
                shutil.rmtree(old)
            else:
                old.unlink()
        for name, data in call.files.items():
            (self._work / name).parent.mkdir(parents=True, exist_ok=True)
            (self._work / name).write_bytes(as_bytes(data))
        (self.root / "contacts.vcf").write_bytes(as_bytes(call.contacts))
        self._web.serve(call)
        self._imap.serve(call)

    async def _replace_notes(self, session: Session, notes: tuple[str, ...]) -> None:
        def ids(result: Result) -> list[str]:
            return re.findall(rf"{NOTE_PREFIX}\w+", result.text)

        for old in ids(await session.call("recall", limit=MAX_RECALLED)):
            await session.call("forget", id=old)
        new = [id for text in notes for id in ids(await session.call("remember", text=text))]
        self._stand_for[NOTE] = new[0].removeprefix(NOTE_PREFIX) if new else "none"

    def _filled(self, value: JsonValue) -> JsonValue:
        if isinstance(value, list):
            return [self._filled(one) for one in value]
        for mark, meaning in self._stand_for.items():
            if isinstance(value, str) and value.startswith(mark):
                return meaning + value.removeprefix(mark)
        return value
