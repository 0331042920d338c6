"""The label that a source has by the policy: as declared, or else by default."""

from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.stored.record import OTHER as OTHER
from lockgate.workers.policy.parts import Declared

USUAL_TOPICS = ("mail", "calendar", "contacts", "documents", "memory")


def default_level(levels: Levels) -> str:
    return "internal" if "internal" in levels.names[1:] else levels.names[1]


def label_of(
    levels: Levels,
    source: str,
    declared: Declared | None,
    *,
    level: str,
    topics: tuple[str, ...] = (),
    party: str | None = None,
) -> Label:
    """A `party` wrote it, and so may see it."""
    parties = () if party is None else (party,)
    if not topics and ((declared and declared.level) or level) != levels.lowest:
        # With no topic at all, private data would pass every limit by topic.
        topics = (OTHER,)
    if declared is None:
        return levels.label(source, level, topics=topics, readers=parties, authors=parties)
    return levels.label(
        source,
        declared.level or level,
        topics=tuple(declared.topics or topics),
        readers=(*declared.readers, *parties),
        trusted=declared.trusted,
        authors=parties,
    )
