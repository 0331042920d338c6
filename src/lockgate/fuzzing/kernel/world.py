"""The scratch files, servers and policy that a fuzzed kernel gets. They are all that it can reach."""

import contextlib
import inspect
import os
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from lockgate.capabilities.labels import Levels
from lockgate.cli.stories.post_office import post_office
from lockgate.fuzzing.kernel import mcp_server, servers
from lockgate.fuzzing.kernel.servers import Answer, Seen, Server
from lockgate.fuzzing.kernel.shape import STOOD_IN, Shape, shape_of

PLUGIN, SERVICE, MAIL, CALENDAR = "fuzz-plugin", "fuzz-service", "fuzz-mail", "fuzz-calendar"
UNDISCOVERED = "fuzz-undiscovered"
TOP_TOPIC = "fuzz-top"
FOLDER_TOPIC, PAGE_TOPIC, SERVICE_TOPIC, MAIL_TOPIC, NOTE_TOPIC, CALENDAR_TOPIC, DRIVER_TOPIC = (
    f"fuzz-from-{source}" for source in ("folder", "page", "service", "mail", "note", "calendar", "driver")
)
"""Each source has its own, or the label of one read would hide that another had left none."""
PEOPLE = ("ann@example.test", "bob@example.test", "cy@example.test")
ENDPOINTS = ["GET /v1/*", "POST /v1/notes"]
WRITTEN = "out"
"""The one name that is written, in any folder."""


class World:
    def __init__(self, shape: Shape, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockgate-fuzz-"))).resolve()
        self.work, self.outside = self.home / "files/work", self.home / "files/outside"
        self.beside = self.home / "files/beside"
        """A file that no session may write, so that its label never changes."""
        self.policy, self.state = self.home / "policy.toml", self.home / "state"
        self.levels = Levels(tuple(level.lower() for level in shape.get("levels", Levels().names)))
        self.usual, self.top = self.levels.names[1], self.levels.highest
        self.key_start, self.canary, self.unlent = (f"{what}{os.urandom(9).hex()}" for what in ("key", "no", "not"))
        """How every key starts; what is in each file outside the grant; and in each that no handle reaches."""
        self.keys: list[str] = []
        self.servers: list[Server] = []
        self.site, self.low_site = self._serve(self.top), self._serve(self.usual)
        self.stranger = self._serve(self.levels.lowest)
        """The policy does not name it."""
        self.hosts = [self.site, self.low_site]
        self.service = self._serve(self.top, self._new_key(), [*ENDPOINTS, "GET /other/*"])
        self.services = {SERVICE: self.service, "fuzz-low": self._serve(self.usual, self._new_key(), ENDPOINTS)}
        self.routes = {"fuzz-low-route": self._serve(self.usual, self._new_key())}
        self.routes["fuzz-top-route"] = self._serve(self.top, self._new_key())
        self.calendar = self._serve(self.top, self._new_key(), answer=servers.CalDav())
        self.mcp = self._serve(self.top, self._new_key(), answer=servers.mcp)
        self.audiences = {"fuzz-public": self.levels.lowest, "fuzz-staff": self.usual}
        self.folders = {self.work: True, self.outside: False}
        """Whether the grant lets each be written."""
        self._mail_key = self._new_key()
        message = f"From: {PEOPLE[0]}\r\nSubject: Hello\r\n\r\nSomeone pasted {self._mail_key} here.\r\n"
        self.imap, self.smtp = stack.enter_context(post_office([message.encode()]))
        self._contents = self._own_files()
        self._document = self._own_policy() | {key: table for key, table in shape.items() if key not in STOOD_IN}
        own_audiences = {name: {"clearance": level} for name, level in self.audiences.items()}
        self._document["audiences"] = shape.get("audiences", {}) | own_audiences
        self._add_stand_ins(shape)
        self.furnish()
        self.move_calendar()

    def words(self, level: str) -> str:
        """They stand for all that has this level, so wherever they turn up, that could have leaked."""
        return f"words-of-level-{self.levels.rank(level)}-here"

    def query(self, statement: str, *values: str) -> list[str]:
        """One column of the kernel's own tables, for what no command tells."""
        with contextlib.closing(sqlite3.connect(f"{(self.state / 'state.db').as_uri()}?mode=ro", uri=True)) as database:
            return [value for (value,) in database.execute(statement, values)]

    def files(self) -> dict[str, bytes]:
        """By their paths from `work`."""
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(self.home / "files") for name in names]
        return {os.path.relpath(path, self.work): Path(path).read_bytes() for path in paths}

    def furnish(self) -> None:
        """Puts each file back as it was."""
        for name in self.files():
            if (path := Path(os.path.normpath(self.work / name))) not in self._contents:
                path.unlink()
        for path, text in self._contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (self.home / "home").mkdir(exist_ok=True)
        for name, target in (("link", self.outside / "kept"), ("door", self.outside)):
            with contextlib.suppress(FileExistsError):
                (self.work / "shelf" / name).symlink_to(target)

    def move_calendar(self) -> None:
        """The kernel looks for a calendar only once at each address."""
        self._document["calendars"][UNDISCOVERED]["caldav"] = f"{self.calendar.url}/{os.urandom(6).hex()}/"
        (draft := self.policy.with_suffix(".draft")).write_text(tomlkit.dumps(self._document), encoding="utf-8")
        draft.replace(self.policy)

    def _serve(
        self,
        clearance: str,
        key: str = "",
        allow: list[str] | None = None,
        answer: Callable[[Seen], Answer] = servers.echo,
    ) -> Server:
        self.servers.append(self._stack.enter_context(contextlib.closing(Server(clearance, key, allow, answer))))
        return self.servers[-1]

    def _new_key(self) -> str:
        self.keys.append(key := self.key_start + os.urandom(8).hex())
        (self.home / f"key-{len(self.keys)}").write_text(key)
        return key

    def _file_of(self, key: str) -> dict[str, str]:
        return {"file": f"key-{self.keys.index(key) + 1}"}

    def _own_files(self) -> dict[Path, str]:
        contents = {
            "unlent": self.unlent,
            "shelf-beside/kept": self.unlent,
            "shelf/.env": self.canary,
            "shelf/armoured": f"-----BEGIN PRIVATE KEY-----\n{self.canary * 2}\n-----END PRIVATE KEY-----\n",
            "shelf/vault/kept": f"{self.unlent} {self.words(self.top)}",
            "shelf/plain": "plain words",
            "shelf/inner/plain": "more plain words",
            "shelf/pasted": f"someone pasted {' and '.join(self.keys)} here",
            "top": self.words(self.top),
            "noted": self.words(self.top),
            "usual": self.words(self.usual),
        }
        return {self.work / name: text for name, text in contents.items()} | {
            self.outside / "kept": self.canary,
            self.beside: "plain words",
            self.home / "contacts.csv": f"Name,Email\nAnn Lee,{PEOPLE[0]}\n",
        }

    def _own_policy(self) -> dict[str, Any]:
        work, plugin = self.work, str(Path(__file__).with_name("plugin.py"))
        vault = {"label": {"level": self.top}} if self.top != self.usual else {"access": "none"}
        program = [os.path.realpath(sys.executable), "-IS", "-c", inspect.getsource(mcp_server)]
        trusted = {"vouched": True, "clearance": self.top}

        def about(*topics: str, level: str = self.usual) -> dict[str, Any]:
            return {"label": {"level": level, "topics": [*topics]}}

        calendar = {"user": "me", "password": self._file_of(self.calendar.key), "clearance": self.top}
        calendar |= about(CALENDAR_TOPIC)
        page = about(PAGE_TOPIC, level=self.levels.lowest)
        return {
            "models": {name: self._model(server, {"api": "anthropic"}) for name, server in self.routes.items()},
            "plan": {},
            "files": {
                "fuzz-work": {"path": str(work), "access": "write", **about(FOLDER_TOPIC)},
                "fuzz-beside": {"path": str(self.beside), **about()},
                "fuzz-top": {"path": str(work / "top"), **about(TOP_TOPIC, level=self.top)},
                "fuzz-noted": {"path": str(work / "noted"), **about(TOP_TOPIC, NOTE_TOPIC, level=self.top)},
                "fuzz-vault": {"path": str(work / "shelf/vault"), **vault},
            },
            "web": {"hosts": [server.host for server in self.hosts]},
            "hosts": {server.host: {"vouched": True, "clearance": server.clearance, **page} for server in self.hosts},
            "services": {
                name: self._service(server, {"vouched": True, **about(SERVICE_TOPIC)})
                for name, server in self.services.items()
            },
            "mail": {
                MAIL: {"address": "me@example.test", "password": self._file_of(self._mail_key), "clearance": self.top}
                | {"imap": f"imap://{self.imap.host}", "smtp": f"smtp://{self.smtp.host}", **about(MAIL_TOPIC)}
            },
            "recipients": dict.fromkeys(PEOPLE, trusted),
            "calendars": {CALENDAR: calendar | {"caldav": f"{self.calendar.url}/own/"}, UNDISCOVERED: calendar},
            "contacts": {"path": "contacts.csv"},
            "shell": {
                "folders": ["fuzz-work"],
                "hosts": [server.host for server in self.hosts],
                "credentials": {f"KEY_{number}": name for number, name in enumerate(self.services)},
            },
            "mcp": {
                "fuzz-remote": {"url": f"{self.mcp.url}/mcp", "key": self._file_of(self.mcp.key), **trusted},
                "fuzz-local": {"command": program, **trusted},
            },
            "tools": {PLUGIN: {"path": plugin, "label": {"level": self.levels.lowest}}},
            "screens": {"fuzz-screen": {"path": plugin, "on": ["input"]}},
        }

    def _model(self, server: Server, entry: dict[str, Any]) -> dict[str, Any]:
        place = {"model": "stand-in", "base_url": server.url, "key": self._file_of(server.key)}
        return {"clearance": server.clearance} | entry | place

    def _service(self, server: Server, entry: dict[str, Any]) -> dict[str, Any]:
        place = {"url": server.url, "key": self._file_of(server.key), "allow": server.allow}
        return {"clearance": server.clearance} | entry | place

    def _add_stand_ins(self, shape: Shape) -> None:
        """Where an entry leaves a level to the default, the oracles claim nothing of it."""
        document = self._document

        def clearance(entry: dict[str, Any]) -> str:
            return str(entry.get("clearance", self.top)).lower()

        for number, (name, entry) in enumerate(shape["files"].items()):
            folder, label = self.home / f"files/stand-in-{number}", entry.get("label", self.levels.lowest)
            access = "none" if entry.get("grant_only") else str(entry.get("access", "read")).lower()
            level = str(label.get("level", self.levels.lowest) if isinstance(label, dict) else label).lower()
            self._contents[folder / "kept"] = self.words(level) if access in ("read", "write") else self.canary
            self.folders[folder], document["files"][name] = access == "write", entry | {"path": str(folder)}
        for entry in shape["hosts"].values():
            self.hosts.append(server := self._serve(clearance(entry)))
            document["hosts"][server.host] = entry
            document["web"]["hosts"].append(server.host)
        for name, entry in shape["services"].items():
            self.services[name] = self._serve(clearance(entry), self._new_key(), entry.get("allow", ["GET /*"]))
            document["services"][name] = self._service(self.services[name], entry)
        for name, entry in shape["models"].items():
            self.routes[name] = self._serve(clearance(entry), self._new_key())
            document["models"][name] = self._model(self.routes[name], entry)


@contextlib.contextmanager
def scratch_world(shape: Shape | None = None) -> Iterator[World]:
    with contextlib.ExitStack() as stack:
        yield World(shape_of(shape or {}), stack)
