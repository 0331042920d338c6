"""The bundled memory tools. They say nothing of labels: those are the kernel's to keep."""

from typing import Annotated

from pydantic import Field

from lockgate.capabilities.memory import LONGEST_NOTE, LONGEST_QUERY, MAX_RECALLED, NOTE_PREFIX
from lockgate.workers import Item, Memory, ToolError, WritableMemory, tool


@tool
def remember(text: Annotated[str, f"At most {LONGEST_NOTE} characters."], memory: WritableMemory) -> str:
    """Keep one fact for later sessions. Write it so that it makes sense alone, in words you would search for."""
    if not text.strip():
        raise ToolError("The note is empty.")
    # As a bound in the schema, this would be more than llama.cpp can make a grammar of.
    if len(text) > LONGEST_NOTE:
        raise ToolError(f"A note may have at most {LONGEST_NOTE} characters.")
    return f"Remembered as {NOTE_PREFIX}{memory.remember(text).id}"


@tool
def recall(
    memory: Memory,
    query: Annotated[
        str, "Words that a note must all hold, in any of their forms.", Field(max_length=LONGEST_QUERY)
    ] = "",
    limit: Annotated[int, Field(ge=1, le=MAX_RECALLED)] = 20,
    level: Annotated[
        str | None, "Also read notes up to this level, which then restricts the session.", Field(max_length=64)
    ] = None,
) -> list[Item]:
    """Read notes kept by earlier sessions, newest first. With no query, the latest."""
    found = memory.recall(query, limit=limit, level=level)
    items = [Item(f"{NOTE_PREFIX}{note.id} ({note.written[:10]})\n{note.text}") for note in found.notes]
    if not items:
        items.append(Item("No note holds all of those words. Try fewer." if query.strip() else "No notes."))
    if found.hidden:
        items.append(Item(f"[{found.hidden:,} not searched, because of their labels.]"))
    return items


@tool
def forget(id: Annotated[str, "As recall shows it.", Field(max_length=64)], memory: WritableMemory) -> str:
    """Remove one note. The person can undo this."""
    memory.forget(id)
    return "Forgotten."
