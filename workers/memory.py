"""Handles to memory. The kernel keeps each note's label, and joins it to the call that recalls the note."""

from lockgate.capabilities.memory import AddNote, FindNotes, Recalled, RemoveNote
from lockgate.capabilities.replies import Done
from lockgate.capabilities.values import Value
from lockgate.workers.handles import Handle


class Note(Value):
    id: str
    written: str
    """A time in UTC, as ISO 8601."""
    text: str


class Notes(Value):
    notes: tuple[Note, ...]
    hidden: int = 0
    """How many notes were passed over for their labels. They were not searched, so no query changes this."""


class Memory(Handle):
    """Reads the notes whose labels are allowed in this session."""

    kind = "memory"
    takes = "nothing"

    def recall(self, query: str = "", *, limit: int = 20, level: str | None = None) -> Notes:
        """The newest notes that hold every word of `query`. `level` looks above the usual level."""
        found = self._link.ask(FindNotes(handle=self.token, query=query, limit=limit, level=level), Recalled)
        return Notes(notes=tuple(map(Note.model_validate, found.notes)), hidden=found.hidden)


class WritableMemory(Handle):
    """Adds and removes notes, and cannot read them. `lockgate undo` reverses both."""

    kind = "memory"
    access = "write"
    takes = "nothing"

    def remember(self, text: str) -> Note:
        return Note.model_validate(self._link.ask(AddNote(handle=self.token, text=text), Recalled).notes[0])

    def forget(self, id: str) -> None:
        """Raises FileNotFoundError unless the session could recall that note."""
        self._link.ask(RemoveNote(handle=self.token, id=id), Done)
