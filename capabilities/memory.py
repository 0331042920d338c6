"""What a tool can ask of memory. A note is a labelled blob, and only a driver matches its words."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Handle
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.values import Value

NOTE_PREFIX = "note:"
"""Before its id, wherever a note is named among other things: as a source, and by `undo` and `relabel`."""
LONGEST_NOTE, LONGEST_QUERY, MAX_RECALLED, MAX_NOTES = 4_000, 400, 50, 2_000


class AddNote(Value):
    kind: Literal["add_note"] = "add_note"
    handle: Handle
    text: Annotated[str, Field(min_length=1, max_length=LONGEST_NOTE)]


class FindNotes(Value):
    kind: Literal["find_notes"] = "find_notes"
    handle: Handle
    query: Annotated[str, Field(max_length=LONGEST_QUERY)]
    limit: Annotated[int, Field(ge=1, le=MAX_RECALLED)]
    level: Annotated[str, Field(max_length=64)] | None = None


class RemoveNote(Value):
    kind: Literal["remove_note"] = "remove_note"
    handle: Handle
    id: Annotated[str, Field(max_length=64)]


class Recalled(Value):
    kind: Literal["notes"] = "notes"
    notes: tuple[JsonObject, ...]
    hidden: int = 0
