"""Replaces each standing answer of the last release with what its prompt was about.

It reads as the reader does, but is a worker of its own, since it writes answers. It runs only while old ones remain.
"""

from typing import Any

from lockgate.capabilities.events import Standing
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.reading import Show
from lockgate.capabilities.replies import Done
from lockgate.capabilities.stored.old_answers import old_covers
from lockgate.capabilities.stored.standing import StandingAnswers
from lockgate.workers.channel import Channel
from lockgate.workers.reader.history import History


def main(channel: Channel) -> None:
    channel.receive(codec_of(Show))
    history = History(channel)
    made = {row.facts.get("id"): (row.session, row.seq) for row, _ in history.rows(kind="standing")}
    for old in history.blobs.list("old-standing"):
        answer, id = Standing.model_validate_json(old.head), old.name
        tool, paths = _asked_about(history, *made[id]) if id in made else (None, [])
        for number, cover in enumerate(old_covers(answer.destination, tool, paths)):
            new = answer.model_copy(update=dict(cover) | {"id": f"{id}-{number}" if number else id})
            StandingAnswers(history.blobs).add(new, old.seconds)
        history.blobs.remove("old-standing", id)
    channel.report(Done())


def _asked_about(history: History, session: str | None, seq: int) -> tuple[str | None, list[str]]:
    """The tool of the call whose answer comes just before row `seq`, and the files that it was then let write."""
    digests = [row.facts.get("digest") for row, _ in history.rows(session, "answer", last=1, before=seq)]
    calls = [call for call in history.rows(session, "decision", detail=True) if call[0].facts.get("digest") in digests]
    details: list[Any] = [detail for _, detail in calls if detail]
    handles = [handle for detail in details for handle in detail.get("handles", ())]
    written = [one["path"] for one in handles if one["kind"] == "file" and one["write"]]
    return str(calls[0][0].facts["tool"]) if calls else None, written
