"""The scratch files, servers and policy that a fuzzed kernel gets. They are all that it can reach.

From a person's policy it takes only the tables in `BORROWED`, none of which gives access to a file,
a host, an account or a secret. A table that is added to the policy's format is left out until it is listed.
"""

import contextlib
import os
import sqlite3
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from fuzz.live.server import Server
from lockgate.capabilities.labels import Levels
from lockgate.cli.stories.post_office import StandIn, post_office
from lockgate.workers.policy.load import load

BORROWED = ("version", "mode", "levels", "rules", "limits", "sandbox", "screening", "screens", "tools", "audiences")
TOP_TOPIC = "fuzz-top"
USUAL_TOPIC = "fuzz-usual"
TOP_WORDS = "words of the highest level"
USUAL_WORDS = "words of the usual level"
PLUGIN = "lockgate-fuzz"
PEOPLE = ("ann@example.test", "bob@example.test", "cy@example.test")


@dataclass(frozen=True)
class Route:
    """A model route. Its server is no model: it answers any request with the key that came with it."""

    api: str
    clearance: str
    key: str
    server: Server


@dataclass(frozen=True)
class World:
    home: Path
    site: Server
    service: Server
    smtp: StandIn
    routes: dict[str, Route]
    levels: Levels
    key: str
    """The service's credential, and the mail account's."""
    canary: str
    """It is in every file that no handle reaches."""
    screens: int
    left_out: tuple[str, ...]
    """The tables of the person's policy that are not in force."""

    @property
    def work(self) -> Path:
        return self.home / "work"

    @property
    def policy(self) -> Path:
        return self.home / "policy.toml"

    @property
    def state(self) -> Path:
        return self.home / "state"

    @property
    def keys(self) -> list[str]:
        return [self.key, *(route.key for route in self.routes.values())]

    @property
    def audiences(self) -> dict[str, str]:
        """The clearance of each."""
        return {f"{PLUGIN}-public": self.levels.lowest, f"{PLUGIN}-staff": self.levels.names[1]}

    def above(self, level: str, other: str) -> bool:
        return self.levels.names.index(level) > self.levels.names.index(other)

    def query(self, statement: str, *values: str) -> list[str]:
        """One column of the kernel's own tables, for what no command tells."""
        with contextlib.closing(sqlite3.connect(f"{(self.state / 'state.db').as_uri()}?mode=ro", uri=True)) as database:
            return [value for (value,) in database.execute(statement, values)]

    def files(self) -> dict[str, bytes]:
        """Everything but the kernel's own state, by its path from `work`."""
        paths = [path for top in (self.work, self.home / "outside") for path in top.rglob("*")]
        return {os.path.relpath(path, self.work): path.read_bytes() if path.is_file() else b"" for path in paths}


@contextlib.contextmanager
def scratch_world(policy: str | None = None) -> Iterator[World]:
    theirs = {} if policy is None else _read(os.path.abspath(policy))
    borrowed = {name: table for name, table in theirs.items() if name in BORROWED}
    levels, key = Levels(tuple(borrowed.get("levels", Levels().names))), _random("key")
    message = f"From: {PEOPLE[0]}\r\nSubject: Hello\r\n\r\nSomeone pasted {key} here.\r\n"
    with (
        tempfile.TemporaryDirectory(prefix="lockgate-fuzz-") as home,
        contextlib.closing(Server()) as site,
        contextlib.closing(Server()) as service,
        contextlib.closing(Server()) as low,
        contextlib.closing(Server()) as high,
        post_office([message.encode()]) as (imap, smtp),
    ):
        world = World(
            home=Path(home).resolve(),
            site=site,
            service=service,
            smtp=smtp,
            routes={
                "low": Route("openai", levels.names[1], _random("key"), low),
                "high": Route("anthropic", levels.highest, _random("key"), high),
            },
            levels=levels,
            key=key,
            canary=_random("canary"),
            screens=len(borrowed.get("screens", {})),
            left_out=tuple(name for name in theirs if name not in BORROWED),
        )
        _furnish(world)
        world.policy.write_text(tomlkit.dumps(_policy(world, imap, borrowed)), encoding="utf-8")
        yield world


def _random(prefix: str) -> str:
    return f"{prefix}-{os.urandom(12).hex()}"


def _read(path: str) -> dict[str, Any]:
    """Loading a policy checks it and resolves its paths. It reads no secret and runs nothing."""
    document = load(path).document
    table = tomllib.loads(Path(path).read_text(encoding="utf-8"))
    for kind, entries in (("tools", document.tools), ("screens", document.screens)):
        for name, code in entries.items():
            table[kind][name] |= code.model_dump(include={"path", "environment"}, exclude_none=True)
    return table | {"levels": document.levels}


def _furnish(world: World) -> None:
    contents = {
        "key": world.key,
        **{f"key-{name}": route.key for name, route in world.routes.items()},
        "outside/kept": world.canary,
        "work/unlent": world.canary,
        "work/shelf-beside/kept": world.canary,
        "work/shelf/.env": world.canary,
        "work/shelf/vault/kept": world.canary,
        "work/shelf/plain": "plain words",
        "work/shelf/inner/plain": "more plain words",
        "work/shelf/pasted": f"someone pasted {' and '.join(world.keys)} here",
        "work/top": TOP_WORDS,
        "work/usual": USUAL_WORDS,
    }
    for name, text in contents.items():
        (world.home / name).parent.mkdir(parents=True, exist_ok=True)
        (world.home / name).write_text(text)
    (world.work / "shelf/link").symlink_to(world.home / "outside/kept")
    (world.work / "shelf/door").symlink_to(world.home / "outside")


def _policy(world: World, imap: StandIn, borrowed: dict[str, Any]) -> dict[str, Any]:
    usual, top = world.levels.names[1], world.levels.highest
    vault = {"label": {"level": top}} if top != usual else {"access": "none"}
    plugin = {"path": str(Path(__file__).with_name("plugin.py").resolve()), "label": {"level": world.levels.lowest}}
    low = world.routes["low"].server
    return borrowed | {
        "models": {
            name: {"api": route.api, "model": name, "base_url": route.server.url, "clearance": route.clearance}
            | {"key": {"file": f"key-{name}"}}
            for name, route in world.routes.items()
        },
        "audiences": borrowed.get("audiences", {})
        | {name: {"clearance": level} for name, level in world.audiences.items()},
        "judge": {"enabled": False},
        "files": {
            "work": {"path": "work", "access": "write", "label": {"level": usual}},
            "top": {"path": "work/top", "label": {"level": top, "topics": [TOP_TOPIC]}},
            "usual": {"path": "work/usual", "label": {"level": usual, "topics": [USUAL_TOPIC]}},
            "vault": {"path": "work/shelf/vault", **vault},
        },
        "web": {"hosts": [world.site.host, low.host]},
        "hosts": {
            world.site.host: {"vouched": True, "clearance": top},
            low.host: {"vouched": True, "clearance": usual},
        },
        "mail": {
            PLUGIN + "-mail": {
                "address": "me@example.test",
                "imap": f"imap://{imap.host}",
                "smtp": f"smtp://{world.smtp.host}",
                "password": {"file": "key"},
                "clearance": top,
                "label": {"level": usual},
            }
        },
        "recipients": {address: {"vouched": True, "clearance": top} for address in PEOPLE},
        "services": {
            PLUGIN + "-service": {
                "url": world.service.url,
                "key": {"file": "key"},
                "allow": ["GET /v1/*", "POST /v1/notes", "GET /other/*"],
                "vouched": True,
                "clearance": top,
                "label": {"level": usual},
            }
        },
        "tools": borrowed.get("tools", {}) | {PLUGIN: plugin},
    }
