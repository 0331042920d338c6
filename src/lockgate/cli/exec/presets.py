"""What a guest is started with: the variables, arguments and first files of `presets.toml`."""

import contextlib
import hashlib
import os
import re
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

from lockgate.capabilities.policy import Table
from lockgate.client import UsageError
from lockgate.sandbox.programs.messages import PROXY_HOST, PROXY_PORT

PLACEHOLDER = "lockgate-placeholder"
_PASSED_ON = re.compile(r"TERM|COLORTERM|TERM_PROGRAM|NO_COLOR|LANG|LC_[A-Z]+|TZ")


@dataclass(frozen=True)
class Preset:
    api: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    args: Sequence[str] = ()
    unasked: Sequence[str] = ()
    files: dict[str, str] = field(default_factory=dict)

    def applied(self, command: Sequence[str], table: Table) -> tuple[tuple[str, ...], dict[str, str]]:
        """The guest's arguments and variables."""
        route = next((one for one in table.guest_routes if one.api == self.api), None)
        if self.api is not None and route is None:
            raise UsageError(
                f'{command[0]} needs a route with api = "{self.api}"; add one under [models] in {table.path}'
            )
        values = {"url": f"http://{PROXY_HOST}:{PROXY_PORT}", "key": PLACEHOLDER, "model": route.model if route else ""}

        def filled(text: str) -> str:
            return re.sub(r"\{(url|key|model)\}", lambda found: values[found[1]], text)

        environment = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        environment |= {name: filled(value) for name, value in self.env.items() if value}
        program = os.path.abspath(command[0]) if "/" in command[0] else command[0]
        return (program, *map(filled, self.args), *command[1:]), environment

    def furnish(self, folder: str) -> None:
        """Only a new home, since an agent can leave links in one that it has had."""
        if self.files and not os.path.lexists(folder):
            os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=os.path.dirname(folder), prefix=".") as draft:
                for name, text in self.files.items():
                    (path := Path(draft, "new", "own", "home", name)).parent.mkdir(0o700, parents=True, exist_ok=True)
                    path.write_text(text)
                with contextlib.suppress(OSError):  # another run has just made it
                    os.rename(Path(draft, "new"), folder)


def choose(name: str | None, program: str) -> Preset:
    tables = tomllib.loads(resources.files(__package__).joinpath("presets.toml").read_text())
    shared = tables.pop("all")["env"]
    if name not in (None, "none", *tables):
        raise UsageError(f"there is no preset {name!r}; there are {', '.join(tables)} and none")
    preset = Preset(**tables.get(name or os.path.basename(program), {}))
    return replace(preset, env=shared | preset.env)


def home_for(program: str, folder: str) -> str:
    """One for each folder, so that what an agent has read in one project neither reaches nor labels another."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", os.path.basename(program))[:16] or "agent"
    return f"{name}-{hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:8]}"
