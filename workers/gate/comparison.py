"""The labels that past sessions would have had under today's policy and under a draft, as their calls are replayed.

A session is taken to have read what it did read, and each policy labels that anew. Where the two agree, the recorded
label stands, since it knows more: the readers of a message, say, or a level that a tool raised.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from lockgate.capabilities.labels import Label, Levels

Side = Literal["today", "draft"]
_PARTS = ("level", "topics", "readers", "trusted")


@dataclass(frozen=True)
class _Labels:
    today: Label
    draft: Label
    parent: str | None


@dataclass
class Comparison:
    levels: dict[Side, Levels] = field(default_factory=lambda: {"today": Levels(), "draft": Levels()})
    _sessions: dict[str, _Labels] = field(default_factory=dict)
    _read_today: Label | None = None

    def label(self, side: Side, session: str, parent: str | None, recorded: Label) -> Label:
        """What to decide the session's next call against."""
        if session not in self._sessions:
            inherited = self._sessions.get(parent or "") or _Labels(recorded, recorded, None)
            self._sessions[session] = replace(inherited, parent=parent)
        if side == "today":
            unexplained = self._beyond(recorded, self._sessions[session].today)
            self._join(session, unexplained, unexplained)
        both = self._sessions[session]
        own = both.today if side == "today" else both.draft
        differing = [part for part in _PARTS if getattr(both.today, part) != getattr(both.draft, part)]
        changes = {part: getattr(own, part) for part in (*differing, "sources")}
        return recorded.model_copy(update=changes) if differing else recorded

    def read(self, side: Side, session: str, label: Label | None) -> None:
        """The call was run. `label` is None if this side would not know its tool, or bars what it names."""
        if side == "today":
            self._read_today = label
        elif (either := label or self._read_today) is not None:
            for one in self._with_parents(session):
                self._join(one, self._read_today or either, either)

    def _with_parents(self, session: str | None) -> list[str]:
        """What a delegate reads comes back to the sessions above it."""
        if session is None or session not in self._sessions:
            return []
        return [session, *self._with_parents(self._sessions[session].parent)]

    def _join(self, session: str, today: Label, draft: Label) -> None:
        both = self._sessions[session]
        today, draft = self.levels["today"].join(both.today, today), self.levels["draft"].join(both.draft, draft)
        self._sessions[session] = _Labels(today, draft, both.parent)

    def _beyond(self, recorded: Label, replayed: Label) -> Label:
        """The part of a recorded label that no replayed call accounts for, such as an attachment's."""
        levels = self.levels["today"]
        return Label(
            level=recorded.level if levels.above(recorded.level, replayed.level) else levels.lowest,
            topics=tuple(topic for topic in recorded.topics if topic not in replayed.topics),
            readers=recorded.readers if replayed.readers is None else None,
            trusted=recorded.trusted or not replayed.trusted,
            sources=recorded.sources,
        )
