"""Carrying on when the context fills: a summary replaces the history, and the task is kept word for word.

The history is summarised as plain text, with its longest parts shortened until the whole fits. That
works however far the history has overflowed, and on a route with a smaller context than the last.
"""

from collections.abc import Iterator, Sequence

from lockgate.capabilities.replies import Route
from lockgate.workers.agent import prompts
from lockgate.workers.agent.apis import Models
from lockgate.workers.agent.entries import Entry, Note, Outcomes, Summary, Task, Turn
from lockgate.workers.agent.exchange import BYTES_PER_TOKEN, Prompt
from lockgate.workers.agent.failures import Failure, TooLong, Transient, named
from lockgate.workers.agent.images import MAX_BYTES_IN_A_REQUEST, MAX_IN_A_REQUEST
from lockgate.workers.agent.progress import Progress
from lockgate.workers.agent.transcript import Transcript

_ATTEMPTS = 5
_SHORTEST_PART = 200


def is_due(route: Route, prompt: Prompt) -> bool:
    """Whether the context is nearly full of something that a summary would shorten."""
    used = prompt.tokens()
    reserve = min(route.max_tokens, route.context // 4) + route.context // 20
    # Where the tools alone all but fill the context, a summary on every turn would gain nothing.
    worthwhile = used - prompt.fixed_tokens() > route.context // 8
    images = prompt.images
    too_many = len(images) > MAX_IN_A_REQUEST or sum(len(one.data) for one in images) > MAX_BYTES_IN_A_REQUEST
    return (too_many or (used > route.context - reserve and worthwhile)) and _can_shorten(prompt.entries)


def summarise(models: Models, route: Route, transcript: Transcript, progress: Progress) -> None:
    if not _can_shorten(transcript.entries):
        raise Failure(
            f"the task and its tools do not fit the context of {named(route)}; "
            "shorten the task, or use a model with a larger context"
        )
    progress.notice(f"the context of {named(route)} is full; summarising the conversation")
    _restart(models, route, transcript, progress, answered=False)


def compact(models: Models, route: Route, transcript: Transcript, progress: Progress) -> None:
    """Because the person asked. Their last task may have been answered, and is then not to be taken up again."""
    if not _can_shorten(transcript.entries):
        raise Failure("the conversation is already as short as a summary would make it")
    last = transcript.entries[-1]
    _restart(models, route, transcript, progress, answered=isinstance(last, Turn) and not last.calls)


def _restart(models: Models, route: Route, transcript: Transcript, progress: Progress, *, answered: bool) -> None:
    parts = [part.encode() for entry in transcript.entries for part in _parts(entry)]
    size = sum(len(part) + 2 for part in parts)
    room = min(size, route.context * 2 // 3 * BYTES_PER_TOKEN)
    for _ in range(_ATTEMPTS):
        try:
            text = _summary_of(models, route, _fitted(parts, room))
        except TooLong:
            # The route's `context` may overstate what the server was started with.
            room //= 3
            continue
        if room < size:
            progress.notice(f"only about {room:,} of the conversation's {size:,} bytes fitted in to be summarised")
        transcript.restart(Summary(text=text, task=_kept(transcript.task(), room // 4), answered=answered))
        return
    raise Failure(f"even a shortened history is too long for {named(route)}; check its context setting")


def _can_shorten(history: Sequence[Entry]) -> bool:
    match history:
        case [Summary()] | [Task(attachment=None)]:
            return False
    return True


def _summary_of(models: Models, route: Route, record: str) -> str:
    request = Task(text=f"{prompts.fenced('record', record)}\n\nSummarise this record.")
    limit = max(min(route.max_tokens, route.context // 5), 1)
    # A summary that reached the limit is still worth having.
    text = models.ask(route, Prompt(prompts.SUMMARISER, [request], limit)).text
    if not text.strip():
        raise Transient(f"{named(route)} gave an empty summary")
    return text


def _kept(task: Task, room: int) -> Task:
    """A long attachment lives on in the summary alone."""
    return task if len((task.attachment or "").encode()) <= room else Task(text=task.text, images=task.images)


def _parts(entry: Entry) -> Iterator[str]:
    match entry:
        case Task():
            if entry.attachment:
                yield f"Attachment: {entry.attachment}"
            yield f"Person: {entry.text}"
        case Summary():
            yield f"Summary of earlier work: {entry.text}"
            yield from _parts(entry.task)
        case Turn():
            if entry.text:
                yield f"Agent: {entry.text}"
            yield from (f"Call {call.id}: {call.tool} {call.arguments}" for call in entry.calls)
        case Outcomes():
            yield from (f"{'Error' if one.error else 'Result'} {one.call}: {one.text}" for one in entry.results)
        case Note():
            yield f"Lockgate: {entry.text}"


def _fitted(parts: list[bytes], room: int) -> str:
    share = max(_fair_share(parts, room), _SHORTEST_PART)
    record = b"\n\n".join(_shortened(part, share) for part in parts)
    # A cut may fall inside a character.
    return _shortened(record, room).decode(errors="ignore")


def _fair_share(parts: list[bytes], room: int) -> int:
    """The greatest length to which the longest parts can be cut for all of them to fit."""
    left = room - 2 * len(parts)
    for done, length in enumerate(sorted(map(len, parts))):
        share = left // (len(parts) - done)
        if length > share:
            return share
        left -= length
    return room


def _shortened(part: bytes, length: int) -> bytes:
    if len(part) <= length:
        return part
    gap = f"\n[... the middle of these {len(part):,} bytes is left out ...]\n".encode()
    half = max(length - len(gap), 2) // 2
    return part[:half] + gap + part[-half:]
