"""Approvals: an answer counts only for the prompt that was shown, and a repeated one does nothing more."""

import functools
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

import trio
from starlette.requests import Request
from starlette.responses import Response

from lockgate.client import Ask, Kernel, LockgateError, Result, UsageError
from lockgate.dashboard.board import Notice
from lockgate.dashboard.cards import cards_of
from lockgate.dashboard.pages.activity import levels_of
from lockgate.dashboard.timeline import height
from lockgate.dashboard.visit import Visit

CALLS_PER_PAGE = 50
LONGEST_RESULT = 2_000
SECONDS_FOR_A_RUN = 3

_GONE = Notice("bad", "That call has already been answered.", "Nothing more was done.")
_CHANGED = Notice("bad", "That call has changed since it was shown.", "Nothing was done. Read it again below.")


def fingerprint(ask: Ask) -> str:
    """Covers all that the page shows: the arguments, the destinations, the label and the reason."""
    return hashlib.sha256(ask.model_dump_json().encode()).hexdigest()


async def held(request: Request) -> Response:
    visit = Visit(request)
    overview, kernel, session = await visit.overview(), await visit.board.kernel(), visit.asked("session")
    asks = await kernel.held()
    if session:
        (info,) = await kernel.sessions(1, session=session)
        asks = [ask for ask in asks if ask.id in info.held]
    return visit.page(
        "approvals.html",
        overview,
        cards=await cards_of(visit.board, asks[:CALLS_PER_PAGE]),
        more=len(asks[CALLS_PER_PAGE:]),
        session=session,
        standing=await kernel.standing(),
        fingerprint=fingerprint,
        height=functools.partial(height, await levels_of(visit)),
    )


async def answer(request: Request) -> Response:
    visit, id = Visit(request), request.path_params["held"]
    board, kernel = visit.board, await visit.board.kernel()
    async with board.answering[id]:
        ask = await _find(kernel, id)
        if ask is None:
            # After a double click, the browser shows only the second reply.
            notice = board.notices.get(f"{id}:{visit.posted('choice')}") or _GONE
        elif visit.posted("shown") != fingerprint(ask):
            notice = _CHANGED
        else:
            notice = replace(await _answer(visit, kernel, ask), session=ask.session)
            board.notices.keep(notice, f"{id}:{visit.posted('choice')}")
    return visit.go("/approvals", notice)


async def _find(kernel: Kernel, id: str) -> Ask | None:
    return next((ask for ask in await kernel.held() if ask.id == id), None)


async def _answer(visit: Visit, kernel: Kernel, ask: Ask) -> Notice:
    choice = next((choice for choice in ask.choices if choice == visit.posted("choice")), None)
    if choice is None:
        raise UsageError(f"this call takes one of these answers: {', '.join(ask.choices)}")
    resume = ask.task is not None and (ask.job is not None or bool(visit.posted("resume")))
    give = functools.partial(kernel.answer, ask.id, choice, duration=visit.posted("duration") or "1h", resume=resume)
    result = await visit.board.background.start(_in_the_background, give)
    if isinstance(result, LockgateError):
        return Notice("bad", "The answer did not go through.", str(result))
    goes_on = "The task goes on, and its session will show how it ends. " if resume else ""
    if isinstance(result, Result):
        notice = _performed(result)
        return replace(notice, title=goes_on + notice.title)
    with trio.move_on_after(SECONDS_FOR_A_RUN):
        while await _find(kernel, ask.id):
            await trio.sleep(0.05)
    if choice == "no":
        return Notice("good", f"Denied. {ask.tool} was not performed.", goes_on)
    return Notice("good", "Approved. The run that was waiting goes on.")


async def _in_the_background(give: Callable[..., Awaitable[object]], task_status: trio.TaskStatus[object]) -> None:
    """It has started once the call is answered. What fails after that is in the session's ledger."""
    waiting = [task_status]
    try:
        await give(on_answered=lambda result: waiting.pop().started(result))
    except LockgateError as error:
        if waiting:
            task_status.started(error)


def _performed(result: Result) -> Notice:
    text = result.text if len(result.text) <= LONGEST_RESULT else f"{result.text[:LONGEST_RESULT]}…"
    if result.verdict != "allow":
        return Notice("bad", f"{result.tool} was decided again, and not performed.", result.reason)
    if result.error:
        return Notice("bad", f"Approved, but {result.tool} failed.", text)
    return Notice("good", f"Approved. {result.tool} was performed, and returned:", text)
