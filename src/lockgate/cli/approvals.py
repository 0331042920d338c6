"""`lockgate approvals`: calls that were held for later, and answers that still stand."""

import functools
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from lockgate.capabilities.commands import Choice
from lockgate.capabilities.events import LedgerEntry, Outcome, Standing
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import Json, Places, Policy, State, new_app, print_json
from lockgate.cli.progress import Progress, show_ending
from lockgate.cli.prompt import show_ask
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.cli.text import prose
from lockgate.cli.waiting import WAITING
from lockgate.client import Ask, Kernel, Result, UsageError, changes
from lockgate.client import held as held_calls
from lockgate.wording import action_words, choice_words, cut, local_time, offered_choices, standing_words

Id = Annotated[str, typer.Argument(metavar="ID", help="As `lockgate approvals` lists it.")]
Resume = Annotated[
    bool | None,
    typer.Option("--resume/--no-resume", help="Have the task go on. Default: only if it is a job.", show_default=False),
]

_LONGEST = 140
_MOST_DROPPED, _RECENT = 10, timedelta(days=7)
_FLAGS: dict[Choice, tuple[str, ...]] = {
    "once": (),
    "session": ("--session",),
    "timed": ("--for", "1h"),
    "always": ("--always",),
    "mine": ("--mine",),
}

app = new_app()


@app.callback(invoke_without_command=True)
def approvals(context: typer.Context, as_json: Json = False, policy: Policy = None, state: State = None) -> None:
    """List the held calls, and the answers that still stand."""
    if context.invoked_subcommand is not None:
        context.default_map = {context.invoked_subcommand: context.params}
        return
    places = Places(policy, state)
    held, standing, dropped = places.query(_everything)
    if as_json:
        print_json(*held, *standing)
    else:
        _list(Screen(sys.stdout), held, standing, dropped, places)


@app.command()
def show(held: Id, as_json: Json = False, policy: Policy = None, state: State = None) -> None:
    """Show a held call whole."""
    places = Places(policy, state)
    ask = places.query(lambda kernel: _find(kernel, held))
    if as_json:
        print_json(ask)
        return
    screen = Screen(sys.stdout)
    screen.entry("held", f"{ask.id} at {local_time(ask.created)}, in session {ask.session}", "yellow")
    if ask.expires:
        screen.entry("expires", local_time(ask.expires))
    show_ask(screen, ask, whole=True)
    for choice, flags in _FLAGS.items():
        if choice in offered_choices(ask):
            screen.entry(choice, choice_words(ask, choice))
            screen.command("", places.command("approvals", "approve", ask.id, *flags))
    if ask.task is not None:
        screen.entry("then", f"the job {ask.job} goes on" if ask.job else "with --resume, the task goes on")
    screen.command("no", places.command("approvals", "deny", ask.id))


@app.command()
def approve(
    held: Id,
    session: Annotated[bool, typer.Option("--session", help="What `show` lists, for that session.")] = False,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="What `show` lists, for a time such as 2h.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="What `show` lists, until you revoke it.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="The same, for any level and topic.")] = False,
    resume: Resume = None,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Perform a held call, at most once. It is decided again first.

    Exits with 1 if it is then denied or fails, or if the task goes on and fails.
    """
    choice = _one_choice({"session": session, "timed": duration is not None, "always": always, "mine": mine})
    time = "1h" if duration is None else duration
    return _answer(Places(policy, state), held, choice, time, resume=resume, as_json=as_json)


@app.command()
def deny(held: Id, resume: Resume = None, policy: Policy = None, state: State = None) -> int:
    """Refuse a held call for good."""
    return _answer(Places(policy, state), held, "no", "1h", resume=resume, as_json=False)


@app.command()
def revoke(standing: Id, policy: Policy = None, state: State = None) -> None:
    """Withdraw a standing answer."""
    Places(policy, state).query(lambda kernel: kernel.revoke(standing))
    print("Revoked.")


def _answer(places: Places, held: str, choice: Choice, duration: str, *, resume: bool | None, as_json: bool) -> int:
    endings: list[Outcome] = []

    def answered(result: Result | None) -> None:
        WAITING.show(None)
        if result is not None:
            (print_json if as_json else _show_result)(result)
        elif choice == "no":
            print("Denied.")
        elif not as_json:
            print("Approved. The run or client that was waiting will perform it, and get its result.")

    def resumed(outcome: Outcome) -> None:
        endings.append(outcome)
        if not as_json:
            show_ending(Aside(), outcome, places)
        if outcome.reason:
            complain(outcome.reason)

    async def give() -> int:
        async with places.start() as kernel:
            ask = await _find(kernel, held)
            with WAITING.showing("for the call"):
                result = await kernel.answer(
                    ask.id,
                    choice,
                    duration=duration,
                    resume=resume,
                    on_set_aside=functools.partial(places.show_set_aside, Aside()),
                    on_answered=answered,
                    on_event=print_json if as_json else Progress(Screen(sys.stdout), Aside(), attended=False),
                    on_resumed=resumed,
                )
        if result is not None and resume is None and ask.job is None and ask.task == ask.session and not as_json:
            Aside().command("go on", places.command("run", "--resume", ask.session))
        return int(bool(result and result.error) or any(one.answer is None for one in endings))

    return Interrupts().run(give)


async def _everything(kernel: Kernel) -> tuple[list[Ask], list[Standing], list[LedgerEntry]]:
    held, since = await kernel.held(), (datetime.now(UTC) - _RECENT).isoformat()
    dropped = [one async for one in kernel.ledger(kind="dropped", last=_MOST_DROPPED, detail=True)]
    return held, await kernel.standing(), [one for one in dropped if one.row.time > since and one.detail]


async def _find(kernel: Kernel, held: str) -> Ask:
    return changes.as_of_now(await held_calls.find(kernel._connection, held))


def _one_choice(given: dict[Choice, bool]) -> Choice:
    chosen = [choice for choice, wanted in given.items() if wanted]
    if len(chosen) > 1:
        raise UsageError("give at most one of --session, --for, --always and --mine")
    return chosen[0] if chosen else "once"


def _show_result(result: Result) -> None:
    if result.verdict != "allow":
        complain(f"{result.tool} was not performed: {result.reason}")
    elif result.error:
        complain(f"{result.tool} failed: {result.text}")
    else:
        print(prose(result.text).removesuffix("\n"))


def _list(
    screen: Screen, held: list[Ask], standing: list[Standing], dropped: list[LedgerEntry], places: Places
) -> None:
    if held:
        screen.table(("HELD", "SINCE", "SESSION", "THE AGENT WANTS TO"), [*map(_held_cells, held)])
        screen.say(f"See one whole with: {places.command('approvals', 'show', 'ID')}", "quiet")
    else:
        screen.say("No calls are held.")
    if dropped:
        screen.say()
        screen.table(("NOT RUN", "SINCE", "WHY", "THE AGENT WANTED TO"), [*map(_dropped_cells, dropped)])
    if standing:
        screen.say()
        screen.table(("STANDING", "LASTS", "COVERS"), [*map(_standing_cells, standing)])
        screen.say(f"Withdraw one with: {places.command('approvals', 'revoke', 'ID')}", "quiet")


def _held_cells(ask: Ask) -> tuple[str, ...]:
    return ask.id, local_time(ask.created), ask.session, cut(action_words(ask), _LONGEST)


def _dropped_cells(entry: LedgerEntry) -> tuple[str, ...]:
    call, why, action = (str({**entry.row.facts, **(entry.detail or {})}.get(key)) for key in ("call", "why", "action"))
    return call, local_time(entry.row.time), why, cut(action, _LONGEST)


def _standing_cells(answer: Standing) -> tuple[str, ...]:
    limits = [
        *([f"for session {answer.session}"] if answer.session else []),
        *([f"until {local_time(answer.until)}"] if answer.until else []),
    ]
    lasts = "always, as yours" if answer.choice == "mine" else ", ".join(limits) or "always"
    return answer.id, lasts, standing_words(answer)
