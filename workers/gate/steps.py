"""What a turn's plan has left to give, and which of its steps are for a call. All of it is pure."""

import contextlib
from collections.abc import Iterator

from lockgate.capabilities.links import link_spans, supplied_by
from lockgate.capabilities.steps import MOST_ALLOWED
from lockgate.capabilities.stored.effects import same_effect
from lockgate.capabilities.urls import Url
from lockgate.workers.gate.values import History, Planned, Request

FETCH, SEARCH = "fetch", "web_search"


def has_left(history: History, planned: Planned, counter: str) -> bool:
    """A step counts its own calls and the links that it follows apart."""
    within = history.used.get(counter, 0) < planned.step.times and sum(history.used.values()) < MOST_ALLOWED
    return within and planned.step.step not in history.closed


def with_calls_left(history: History) -> Iterator[Planned]:
    return (one for one in history.plan or () if has_left(history, one, one.calls))


def link_counter(history: History, url: str) -> str | None:
    """What following this link would spend, if a step covers it. A bare step to fetch is for a search's results."""
    plan = history.plan or ()
    for one in plan:
        step = one.step
        found = any(found_by(other, url) in history.found for other in plan if other is one or step.tool == FETCH)
        mailed = step.tool == FETCH and any(supplied_by(sender, url) in history.mailed for sender in one.senders)
        if (mailed or (found and step.link_from is None)) and has_left(history, one, one.links):
            return one.links
    return None


def found_by(planned: Planned, url: str) -> str:
    return supplied_by(f"step:{planned.step.step}", url)


def urls_in(text: str) -> list[str]:
    """Each link as it would be dialled, so that no spelling of it can carry a message."""
    urls = []
    for start, end in link_spans(text):
        with contextlib.suppress(ValueError):
            urls.append(str(Url.parse(link if "://" in (link := text[start:end]) else f"https://{link}")))
    return urls


def errand_tools(tool: str) -> tuple[str, ...]:
    return (SEARCH, FETCH) if tool in (SEARCH, FETCH) else (tool,)


def steps_for(history: History, request: Request) -> list[Planned]:
    """Those that could be what the call is trying to do."""
    people = {one.party for one in request.destinations if one.kind == "person" and not one.owned}
    return [
        one
        for one in history.plan or ()
        if request.tool in (*same_effect(one.step.tool), *errand_tools(one.step.tool))
        and (not one.step.to or people <= one.parties)
    ]
