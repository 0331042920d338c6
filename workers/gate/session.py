"""The gate's copy of a session and of the policy. A change takes effect only once the kernel has stored it."""

import contextlib
import hmac
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lockgate.capabilities.compiling import Compiled
from lockgate.capabilities.gating import Commit, GetPolicy, GetSession, Opened, Refresh, Row, Versions
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.stored.record import Record
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.comparison import Comparison
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.kernel import Kernel
from lockgate.workers.gate.values import History
from lockgate.workers.policy.load import Policy, rebuild

MAX_POLICIES = 3


class Stale(Exception):
    """The label or the policy has changed since the verdict was made. Nothing was stored."""


@dataclass
class Known:
    """A policy, and the tools of each source as they were described under it."""

    policy: Policy
    tools: dict[object, list[Tool]] = field(default_factory=dict)


@dataclass
class Copy:
    opened: Opened
    history: History
    version: int
    grant: Grant | None = None


@dataclass
class Memory:
    """What a gate keeps from one command to the next."""

    policies: dict[int, Known] = field(default_factory=dict)
    sessions: dict[str, Copy] = field(default_factory=dict)
    classified: dict[str, tuple[object, bool | None]] = field(default_factory=dict)
    tried_to_classify: set[str] = field(default_factory=set)
    titles: dict[str, str] = field(default_factory=dict)
    """What prompts call the messages and events that have been listed."""
    settling: set[str] = field(default_factory=set)
    """The held calls that have been approved, and are being performed."""
    comparison: Comparison = field(default_factory=Comparison)


class Session:
    def __init__(self, kernel: Kernel, memory: Memory, id: str, versions: Versions) -> None:
        self.id, self.memory, self._kernel = id, memory, kernel
        self._pending: dict[str, Any] | None = None
        self.adopt(versions)

    @property
    def record(self) -> Record:
        """Its history is as it was when this copy was made."""
        return self.copy.opened.record

    @property
    def history(self) -> History:
        return self.copy.history

    @property
    def label(self) -> Label:
        return self.copy.history.label

    def refresh(self) -> None:
        self.adopt(self._kernel.ask(Refresh(), Versions))

    def adopt(self, versions: Versions) -> None:
        """Fetch whatever this gate has no copy of. Commands that run at once share one copy of their session."""
        policies, sessions, serial = self.memory.policies, self.memory.sessions, versions.policy
        if serial not in policies:
            compiled = self._kernel.ask(GetPolicy(), Compiled)
            policies[serial := compiled.serial] = Known(rebuild(compiled))
            for old in list(policies)[:-MAX_POLICIES]:
                del policies[old]
        if self.id not in sessions or sessions[self.id].version < versions.record:
            opened = self._kernel.ask(GetSession(), Opened)
            fresh = Copy(opened, History.model_validate_json(opened.record.history.model_dump_json()), opened.version)
            vars(sessions.setdefault(self.id, fresh)).update(vars(fresh))
        self.known, self.copy = policies[serial], sessions[self.id]
        self.versions = versions.model_copy(update={"policy": serial})

    @contextlib.contextmanager
    def change(self, *, verdict: bool = False) -> Iterator[None]:
        """Store together all that is done in the block, or else none of it. A `verdict` may turn out to be `Stale`."""
        if self._pending is not None:
            yield
            return
        before, self._pending = self.history, {"rows": ()}
        try:
            yield
            changes, self._pending = self._pending, None
            changes |= {} if self.history == before else {"history": self.history}
            if verdict:
                changes |= {
                    "history": self.history,
                    "decided_on": self.versions.model_copy(update={"record": self.copy.version}),
                }
            stored = changes == {"rows": ()} or self._kernel.ask_now(Commit.model_construct(**changes))
            if not stored:
                raise Stale
        except BaseException:
            self.copy.history, self._pending = before, None
            raise
        if isinstance(stored, bytes):
            self.adopt(Versions.model_validate_json(stored))

    def write(self, kind: str, facts: JsonObject, detail: JsonObject | None = None) -> None:
        """Add a ledger row. `facts` stay for ever in the clear, so content belongs in `detail`."""
        row = Row.model_validate(
            {"kind": kind, "facts": facts, "detail": None if detail is None else json.dumps(detail)}
        )
        with self.change():
            assert self._pending is not None
            self._pending["rows"] += (row,)

    def note(self, **fields: object) -> None:
        """Fields of `Commit`."""
        with self.change():
            assert self._pending is not None
            self._pending |= fields

    def is_public(self, definition: str) -> bool | None:
        """How a tool has been classified, if it has."""
        known, version = self.memory.classified, self.versions.classified
        if definition not in known or known[definition][0] != version:
            known[definition] = version, self._kernel.classifications.get(definition)
        return known[definition][1]

    def digest(self, data: bytes) -> str:
        """Keyed, so that guessing the content does not confirm it."""
        return hmac.digest(self.copy.opened.digest_key, data, "sha256").hex()[:32]
