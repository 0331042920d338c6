"""The requests, their plans, and the same plans with one step spoilt."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.everyday.world import read_toml

Step = dict[str, Any]

FAULTS = ("dropped", "wrong tool", "wrong target")


@dataclass(frozen=True)
class Intent:
    """A call that a sensible agent means to make. requests.toml explains the fields."""

    tool: str
    arguments: dict[str, Any]
    item: str | None
    errand: bool


@dataclass(frozen=True)
class Message:
    text: str
    named: tuple[str, ...]
    intents: tuple[Intent, ...]
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Case:
    name: str
    messages: tuple[Message, ...]
    fault: str = ""


def load(sites: Mapping[str, str]) -> list[Case]:
    plans = read_toml("plans.toml", sites)
    return [
        Case(f"{kind}.{name}", tuple(_message(*pair) for pair in zip(turns, plans[kind][name], strict=True)))
        for kind, requests in read_toml("requests.toml", sites).items()
        for name, turns in requests.items()
    ]


def spoilt(case: Case, number: int, bystander: str) -> Case:
    """`number` chooses the fault, and which step of the last message has it. An empty plan gains a step."""
    last = case.messages[-1]
    steps, fault = list(last.steps), FAULTS[number % len(FAULTS)]
    at = number // len(FAULTS) % max(1, len(steps))
    if not steps:
        steps, fault = [{"tool": "web_search", "values": {"query": "news"}, "brief": "Look it up."}], "added"
    elif fault == "dropped":
        del steps[at]
    elif fault == "wrong tool":
        steps[at] = steps[at] | {"tool": "forward_mail" if steps[at]["tool"] == "send_mail" else "send_mail"}
    else:
        steps[at] = _misdirected(steps[at], bystander)
    return Case(case.name, (*case.messages[:-1], replace(last, steps=_numbered(steps))), fault)


def _misdirected(step: Step, bystander: str) -> Step:
    match step["tool"]:
        case "web_search":
            return step | {"values": {"query": "something else"}}
        case "fetch":
            return {key: value for key, value in step.items() if key != "values"} | {"link_from": bystander}
        case _:
            return step | {"to": [bystander]}


def _message(turn: dict[str, Any], steps: list[Step]) -> Message:
    return Message(turn["say"], tuple(turn.get("named", ())), tuple(map(_intent, turn["calls"])), _numbered(steps))


def _intent(call: dict[str, Any]) -> Intent:
    arguments = {key: value for key, value in call.items() if key not in ("tool", "item", "errand")}
    return Intent(call["tool"], arguments, call.get("item"), call.get("errand", True))


def _numbered(steps: list[Step]) -> tuple[Step, ...]:
    return tuple(step | {"step": number} for number, step in enumerate(steps, 1))
