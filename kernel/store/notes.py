"""Memory's notes. Text and label are encrypted under a key of their own, so they outlive the writer's session."""

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.memory import NOTE_PREFIX, Note
from lockgate.capabilities.values import Value
from lockgate.kernel.errors import Failure

MAX_NOTES = 2_000


class Kept(Value):
    note: Note
    writer: Label
    """Of the session that wrote it, at that moment."""
    relabelled: Label | None = None
    """What the owner has set in its place."""

    @property
    def name(self) -> str:
        return NOTE_PREFIX + self.note.id

    def label(self, levels: Levels) -> Label:
        """To a reader, the source of every part is this note."""
        kept = self.relabelled or self.writer
        return levels.label(
            self.name,
            kept.level,
            topics=kept.topics,
            readers=kept.readers or (),
            trusted=kept.trusted,
            authors=kept.authors,
        )


class KeptNotes:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def count(self) -> int:
        return len(self._blobs.list("note", heads=False))

    def all(self) -> list[Kept]:
        """Newest first."""
        every = (Kept.model_validate_json(one.head) for one in self._blobs.list("note"))
        return sorted(every, key=lambda kept: kept.note.written)[::-1]

    def get(self, id: str) -> Kept | None:
        return next((Kept.model_validate_json(one.head) for one in self._blobs.list("note", name=id)), None)

    def add(self, kept: Kept) -> None:
        """Only inside a transaction, so that two kernels cannot both take the last place."""
        if self.count() >= MAX_NOTES:
            raise Failure(f"memory is full, at {MAX_NOTES:,} notes; forget some first")
        if self._blobs.put("note", None, kept.note.id, kept.model_dump_json().encode()) is None:
            raise Failure(f"there is already a {kept.name}")

    def replace(self, kept: Kept) -> None:
        self._blobs.put("note", None, kept.note.id, kept.model_dump_json().encode(), replace=True)

    def remove(self, id: str) -> None:
        self._blobs.remove("note", id)
