"""Offers the agent the notes that the person dictated, where reading them changes nothing that is decided later."""

from lockgate.capabilities.gating import DictatedNotes, GetNotes
from lockgate.capabilities.relayed import ToolCall
from lockgate.workers.gate.calls.admission import rule_on
from lockgate.workers.gate.calls.catalog import tools_of
from lockgate.workers.gate.calls.screening import screen
from lockgate.workers.gate.context import Context

MAX_CHARACTERS = 8_000
_HEADING = "The person asked in earlier sessions that these be remembered, newest first. `recall` may find more."


async def dictated_notes(context: Context) -> dict[str, str]:
    """By id. None where `recall` would not simply be allowed. Screens see them as its result."""
    if context.session.record.parent or context.audience or "memory" not in context.grant().uses:
        return {}
    notes, room = {}, MAX_CHARACTERS
    for id, text in context.kernel.ask(GetNotes(), DictatedNotes).notes:
        if (room := room - len(text)) >= 0:
            notes[id] = text
    recall = ToolCall(tool="recall", arguments={})
    if not notes or rule_on(context, await tools_of(context, context.grant()), recall)[1].verdict != "allow":
        return {}
    sifted = await screen(context, "result", "recall", [*notes.values()])
    return {id: text for id, text in zip(notes, sifted.texts, strict=True) if text}


def briefing_on(notes: dict[str, str]) -> str:
    return "".join([f"\n\n{_HEADING}", *(f"\n- {text}" for text in notes.values())]) if notes else ""
