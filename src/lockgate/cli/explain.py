"""`lockgate explain`: why a past call got its verdict, or what a proposed one would get.

The kernel answers both from the code that decides. Nothing is run or recorded.
"""

import re
import sys
from typing import Annotated

import typer

from lockgate.capabilities.events import Decision, Explanation
from lockgate.cli.arguments import Arguments, arguments_in
from lockgate.cli.labels import show_label
from lockgate.cli.options import Grants, Json, Level, Places, Policy, State, new_app, print_json
from lockgate.cli.progress import TONES
from lockgate.cli.screen import Screen
from lockgate.wording import action_words

_CALL_ID = r"[0-9a-fA-F]{4,}"

app = new_app()


@app.command()
def explain(
    what: Annotated[str, typer.Argument(metavar="CALL_ID|TOOL", help="A past call's id, or a tool's name.")],
    words: Arguments = None,
    session: Annotated[
        str | None, typer.Option("--session", metavar="SESSION", help="In this session. Default: a new one.")
    ] = None,
    grant: Grants = None,
    level: Level = None,
    typed: Annotated[str | None, typer.Option(metavar="TEXT", help="As if you had just asked for this.")] = None,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Say why a past call got its verdict, or what a proposed one would get. Nothing is run.

    \b
    lockgate explain 3f9c2a71b0de
    lockgate explain fetch url=https://example.com/ --session last
    """
    places = Places(policy, state)
    proposed = bool(words or grant) or (session, level, typed) != (None, None, None)
    if re.fullmatch(_CALL_ID, what) and not proposed:
        explanation = places.query(lambda kernel: kernel.explain(what))
    else:
        arguments = arguments_in(words or [])
        explanation = places.query(
            lambda kernel: kernel.what_if(
                what, arguments, session=session, grants=grant, level=level, typed=typed or ""
            )
        )
    if as_json:
        print_json(explanation)
    else:
        _show(Screen(sys.stdout), explanation)


def _show(screen: Screen, explanation: Explanation) -> None:
    recorded, today = explanation.recorded, explanation.decision
    call = recorded[0] if recorded else today
    screen.entry("call", action_words(call), body="strong")
    if explanation.session:
        screen.entry("session", explanation.session)
    for decision in recorded or (today,):
        _show_decision(screen, decision, call)
    if explanation.for_judge and not recorded:
        screen.entry("judge", "It would go to the judge first, who can allow it without asking you.", "yellow")
    show_label(screen, explanation.label)
    for destination in explanation.destinations:
        screen.entry("to", destination)
    if recorded:
        _show_today(screen, explanation)
    else:
        screen.entry("policy", f"{explanation.policy}, in {explanation.mode} mode")


def _show_decision(screen: Screen, decision: Decision, call: Decision) -> None:
    """A call that is under way is decided again at each new target, such as a redirect's."""
    target = "" if decision.target == call.target else f"{decision.target}: "
    screen.entry(decision.verdict, f"[{decision.rule}] {target}{decision.reason}", TONES[decision.verdict])


def _show_today(screen: Screen, explanation: Explanation) -> None:
    then, today = explanation.recorded[0], explanation.decision
    if explanation.policy == explanation.recorded_policy:
        screen.entry("policy", f"{explanation.policy}, in {explanation.mode} mode; unchanged since")
    else:
        screen.entry("policy", f"{explanation.recorded_policy} then; {explanation.policy}, {explanation.mode}, now")
    if today.verdict == then.verdict:
        other_rule = "" if today.rule == then.rule else f", by another rule: [{today.rule}] {today.reason}"
        screen.entry("today", f"the same verdict{other_rule}")
    else:
        screen.entry("today", f"otherwise: {today.verdict} [{today.rule}] {today.reason}", TONES[today.verdict])
