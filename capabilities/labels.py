"""Labels and their join.

A join is never below either side: the level is the higher, topics and authors only grow, readers
only shrink, and trust is lost for good. A label has a bounded size however much has been read.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lockgate.capabilities.values import Value

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]

ANY = "*"
"""Stands for every topic or author, once there are too many to list."""
MAX_TOPICS = 64
MAX_AUTHORS = 2_000


class Source(Value):
    """What first caused one part of a label."""

    caused: str  # "level", "trust", "readers" or "topic:NAME"
    name: str


class Label(Value):
    level: str
    topics: tuple[str, ...] = ()
    readers: tuple[str, ...] | None = None
    """Who, besides the owner, may already see all of the private part. None: everyone."""
    trusted: bool = True
    """False once an outsider could have written any of it."""
    authors: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()

    def source_of(self, part: str) -> str | None:
        return next((source.name for source in self.sources if source.caused == part), None)

    def written_by(self, name: str) -> bool:
        return name in self.authors or ANY in self.authors


@dataclass(frozen=True)
class StoredLabel:
    """What sessions, or the owner, have left on a file."""

    label: Label
    overrides: str | None = None
    """The owner has set it in place of the policy's label, for as long as that is no higher than this level."""
    marks: tuple[Label, ...] = ()
    """Of the programs that may be writing it."""


@dataclass(frozen=True)
class Levels:
    """The levels of a policy, lowest first."""

    names: tuple[str, ...] = ("public", "internal", "confidential")

    @property
    def lowest(self) -> str:
        return self.names[0]

    @property
    def highest(self) -> str:
        return self.names[-1]

    def rank(self, level: str) -> int:
        """A level that this policy does not name ranks above all, so renaming one releases nothing."""
        return self.names.index(level) if level in self.names else len(self.names)

    def above(self, level: str, clearance: str) -> bool:
        return self.rank(level) > self.rank(clearance)

    def private(self, label: Label) -> bool:
        return label.level != self.lowest

    def label(
        self,
        source: str,
        level: str,
        *,
        topics: tuple[str, ...] = (),
        readers: tuple[str, ...] = (),
        trusted: bool = False,
        authors: tuple[str, ...] = (),
    ) -> Label:
        """The label of something that comes from one source."""
        private = level != self.lowest
        topics = _union(topics, (), MAX_TOPICS)
        parts = [
            *(["level", "readers"] if private else []),
            *([] if trusted else ["trust"]),
            *(f"topic:{topic}" for topic in topics),
        ]
        return Label(
            level=level,
            topics=topics,
            readers=tuple(sorted(set(readers))) if private else None,
            trusted=trusted,
            authors=_union(authors, (), MAX_AUTHORS),
            sources=tuple(Source(caused=part, name=source) for part in parts),
        )

    def join(self, held: Label, read: Label) -> Label:
        """The label of something that holds `held` and then reads `read`."""
        level = read.level if self.above(read.level, held.level) else held.level
        topics = _union(held.topics, read.topics, MAX_TOPICS)
        readers = _intersection(held.readers, read.readers)
        trusted = held.trusted and read.trusted
        authors = _union(held.authors, read.authors, MAX_AUTHORS)
        if (level, topics, readers, trusted, authors) == (
            held.level,
            held.topics,
            held.readers,
            held.trusted,
            held.authors,
        ):
            return held
        changed = {
            "level": level != held.level,
            "readers": readers != held.readers,
            "trust": trusted != held.trusted,
            **{f"topic:{topic}": topic not in held.topics for topic in topics},
        }
        kept = [source for source in held.sources if not changed.get(source.caused, True)]
        added = [source for source in read.sources if changed.get(source.caused, False)]
        if topics == (ANY,) and ANY not in (*held.topics, *read.topics):
            added += [Source(caused=f"topic:{ANY}", name=source.name) for source in read.sources[-1:]]
        return Label(
            level=level,
            topics=topics,
            readers=readers,
            trusted=trusted,
            authors=authors,
            sources=(*kept, *added),
        )


def _union(first: tuple[str, ...], second: tuple[str, ...], most: int) -> tuple[str, ...]:
    names = {*first, *second}
    return (ANY,) if ANY in names or len(names) > most else tuple(sorted(names))


def _intersection(first: tuple[str, ...] | None, second: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if first is None or second is None:
        return second if first is None else first
    return tuple(sorted(set(first) & set(second)))
