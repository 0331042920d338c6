"""All that the channel remembers, in one private file that each change replaces whole.

A message is taken into the inbox, marked as seen and passed by the cursor in one change, so it is neither lost nor
taken twice. Pairing starts a new state, and unpairing removes it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.stored.record import new_id
from lockgate.client import LockgateError
from lockgate.sandbox import disk
from lockgate.serve.channel.messenger import Outgoing
from lockgate.serve.presence import folder_in

MAX_SEEN, MAX_FOLLOWED, MAX_OUTBOX = 4_000, 200, 200


class Stored(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class PairingCode(Stored):
    code: str
    expires: Deadline
    tries: int
    """How many wrong codes it still survives, counting the one that ends it."""


class Attached(Stored):
    quoted: str = ""
    file: str | None = None


class Task(Stored):
    id: str = Field(default_factory=new_id)
    words: str
    attached: Attached
    afresh: bool
    """It begins a conversation."""
    settles: Deadline
    """Until then, what is forwarded after it is attached to it."""
    session: str | None = None
    """Set once it is about to run."""
    rows: int = 0
    """The length of the ledger at that time."""
    starts: int = 0


class Prompt(Stored):
    code: str | None
    """None once it is used."""
    digest: str
    """Of the call as it was shown."""
    whole: bool
    expires: Deadline


class Reply(Stored):
    """The owner's answer to a prompt, until the kernel has carried it out."""

    held: str
    choice: Literal["once", "no"]
    digest: str
    given: bool = False
    task: str | None = None
    """Once it is given, the session that goes on after it."""


class Letter(Stored):
    """Messages that are sent in order. If the kernel withholds one, `instead` is sent in place of the rest."""

    messages: list[Outgoing]
    instead: Outgoing | None = None


class State(Stored):
    version: Literal[1] = 1
    id: str = Field(default_factory=new_id)
    server: str
    bot: str
    chat: str | None
    account: str | None
    pairing: PairingCode | None
    """None once the account is paired."""
    cursor: str = ""
    seen: list[str] = []
    conversation: str | None = None
    afresh: bool = False
    attached: Attached = Field(default_factory=Attached)
    """What has come without words, for the next task."""
    inbox: list[Task] = []
    prompts: dict[str, Prompt] = {}
    """By the id of the held call."""
    wants_held: bool = False
    replies: list[Reply] = []
    reported: int = 0
    """The last row of the ledger that has been looked at for a report."""
    followed: list[str] = []
    """Tasks that were answered from the chat, so their next report comes here, wherever else it goes."""
    outbox: list[Letter] = []

    def is_busy(self) -> bool:
        return bool(self.inbox or self.replies)

    def has_room(self) -> bool:
        return len(self.outbox) < MAX_OUTBOX

    def first_sight(self, id: str) -> bool:
        if id in self.seen:
            return False
        self.seen = [*self.seen, id][-MAX_SEEN:]
        return True

    def follow(self, task: str) -> None:
        self.followed = [*(one for one in self.followed if one != task), task][-MAX_FOLLOWED:]

    def post(self, *messages: Outgoing, instead: Outgoing | None = None) -> None:
        """Reports and prompts wait for room, so only a notice can be left out."""
        if len(self.outbox) < 2 * MAX_OUTBOX:
            self.outbox.append(Letter(messages=list(messages), instead=instead))


class StateFile:
    """`lockgate serve` and `lockgate phone` share it. Nothing may await inside `change`."""

    def __init__(self, state_folder: str) -> None:
        self._path = folder_in(state_folder).resolve() / "channel.json"
        self._lock = self._path.with_suffix(".lock")

    def read(self) -> State | None:
        try:
            return State.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise LockgateError(f"{self._path} is damaged or too new; run `lockgate phone pair`") from None

    @contextlib.contextmanager
    def change(self, id: str) -> Iterator[State]:
        with self._locked():
            if (state := self.read()) is None or state.id != id:
                raise LockgateError("the phone has been unpaired")
            before = state.model_dump_json()
            yield state
            if (after := state.model_dump_json()) != before:
                self._write(after)

    def replace(self, state: State) -> None:
        with self._locked():
            self._write(state.model_dump_json())

    def remove(self) -> bool:
        with self._locked():
            if existed := self._path.exists():
                self._path.unlink()
                with disk.parent(str(self._path)) as (folder, _):
                    os.fsync(folder)
            return existed

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._path.parent.mkdir(0o700, exist_ok=True)
        self._lock.touch(0o600)
        with self._lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _write(self, text: str) -> None:
        (draft := self._path.with_suffix(".draft")).unlink(missing_ok=True)
        disk.replace(str(self._path), text.encode(), self._lock.stat(), draft.name)
