"""What `lockgate serve` must still know after a crash: when each schedule is due, and what it has begun.

It is one file, replaced whole and synced, so a run is noted and its schedule moved on together or not at all.
"""

import json
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from lockgate.capabilities.events import Deliver
from lockgate.capabilities.schedules import Timing
from lockgate.capabilities.values import Value
from lockgate.client import LockgateError
from lockgate.sandbox import disk

FILE, _DRAFT = "schedules.json", "schedules.draft"


class Mark(Value):
    timing: Timing
    due: AwareDatetime
    made: AwareDatetime
    session: str | None = None
    """Of the latest run."""


class Begun(Value):
    """A schedule's run, or a task that is to go on after an answer. The ledger says how far it got."""

    session: str
    job: str | None
    deliver: Deliver
    after: int = 0
    """The ledger's rows up to this one came before it."""
    task: str = ""
    """A schedule's."""
    fault: str | None = None
    """Why a schedule's run cannot begin."""
    delegated: tuple[str, str] | None = None
    """The session and id of the call that is answered, if a delegate made it."""
    restarts: int = 0


class Pages(Value):
    version: Literal[1] = 1
    marks: dict[str, Mark] = {}  # noqa: RUF012
    begun: dict[str, Begun] = {}  # noqa: RUF012


class Notebook:
    def __init__(self, folder: Path) -> None:
        self._file = folder.resolve() / FILE
        self.pages = self._read()

    def write(self, marks: dict[str, Mark] | None = None, begun: dict[str, Begun | None] | None = None) -> None:
        """`marks` replaces them all. `begun` is merged, and None removes an entry."""
        kept = {id: one for id, one in (self.pages.begun | (begun or {})).items() if one is not None}
        pages = Pages(marks=self.pages.marks if marks is None else marks, begun=kept)
        if pages != self.pages:
            self._file.with_name(_DRAFT).unlink(missing_ok=True)
            disk.replace(str(self._file), pages.model_dump_json(indent=1).encode(), None, _DRAFT)
            self.pages = pages

    def _read(self) -> Pages:
        try:
            if (version := json.loads(data := self._file.read_bytes())["version"]) > 1:
                raise LockgateError(f"{self._file} has format {version}, which needs a newer Lockgate")
            return Pages.model_validate_json(data)
        except FileNotFoundError:
            return Pages()
        except (ValueError, LookupError, TypeError):
            advice = "remove it, and each schedule starts afresh at its next time"
            raise LockgateError(f"{self._file} is damaged; {advice}") from None
