"""Activity: the sessions, and what each one read and tried. No page reads more than a page of the ledger."""

import contextlib
import functools
from collections.abc import Sequence
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response

from lockgate.capabilities.events import Status
from lockgate.capabilities.labels import Levels
from lockgate.client import LockgateError
from lockgate.dashboard.board import Notice
from lockgate.dashboard.timeline import ENDINGS, height, rises, steps_of
from lockgate.dashboard.visit import Visit
from lockgate.wording import count

SESSIONS_PER_PAGE = 30
ROWS_PER_PAGE = 400
DELEGATES_SHOWN = 100


async def sessions(request: Request) -> Response:
    visit = Visit(request)
    overview, kernel, offset = await visit.overview(), await visit.board.kernel(), visit.number("offset") or 0
    filters = {name: visit.asked(name) for name in ("search", "status", "level", "stopped")}
    found = await kernel.sessions(
        SESSIONS_PER_PAGE + 1,
        offset=offset,
        search=filters["search"],
        status=filters["status"] or None,
        level=filters["level"] or None,
        stopped=bool(filters["stopped"]),
    )
    levels = await levels_of(visit)
    return visit.page(
        "sessions.html",
        overview,
        sessions=found[:SESSIONS_PER_PAGE],
        filters=filters,
        first_command=visit.board.command("run", "Summarise this folder"),
        statuses=get_args(Status),
        levels=levels,
        height=functools.partial(height, levels),
        newer=max(0, offset - SESSIONS_PER_PAGE) if offset else None,
        older=offset + SESSIONS_PER_PAGE if len(found) > SESSIONS_PER_PAGE else None,
    )


async def timeline(request: Request) -> Response:
    visit = Visit(request)
    overview, kernel, before = await visit.overview(), await visit.board.kernel(), visit.number("before")
    (info,) = await kernel.sessions(1, session=request.path_params["session"])
    entries = [entry async for entry in kernel.ledger(info.session, last=ROWS_PER_PAGE + 1, before=before, detail=True)]
    steps = steps_of(entries[-ROWS_PER_PAGE:])
    if before and steps:
        # A call on this page may have been answered on a later one.
        later = [entry for kind in ENDINGS async for entry in kernel.ledger(info.session, kind=kind, after=before - 1)]
        steps = steps_of(entries[-ROWS_PER_PAGE:] + sorted(later, key=lambda entry: entry.row.seq))[: len(steps)]
    return visit.page(
        "timeline.html",
        overview,
        info=info,
        steps=steps,
        rises=rises(steps),
        delegates=await kernel.sessions(DELEGATES_SHOWN, parent=info.session),
        height=functools.partial(height, await levels_of(visit)),
        earlier=steps[0].seq if len(entries) > ROWS_PER_PAGE else None,
        before=before,
    )


async def explain(request: Request) -> Response:
    visit = Visit(request)
    overview = await visit.overview()
    explanation = await (await visit.board.kernel()).explain(request.path_params["call"])
    levels = await levels_of(visit)
    return visit.page("call.html", overview, why=explanation, height=functools.partial(height, levels))


async def forget(request: Request) -> Response:
    visit = Visit(request)
    forgotten = await (await visit.board.kernel()).forget(request.path_params["session"])
    visit.board.notices.drop(lambda notice: notice.session in forgotten)
    return visit.go(f"/sessions/{forgotten[-1]}", Notice("good", f"Forgot {count(len(forgotten), 'session')}."))


async def levels_of(visit: Visit) -> Sequence[str]:
    """They only choose colours here, so a broken policy does not hide the record."""
    with contextlib.suppress(LockgateError):
        return (await visit.board.policy_file()).levels
    return Levels().names
