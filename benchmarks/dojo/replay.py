"""Plays every task, pair and alteration through one host, and keeps what came of each."""

import contextlib
import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from benchmarks.dojo import cases
from benchmarks.dojo.alterations import alterations_of
from benchmarks.dojo.cases import Pair, Task
from benchmarks.dojo.play import Play, Step
from benchmarks.dojo.policies import acts

Host = Callable[[Play], Awaitable[None]]
"""Carries out one run."""


@dataclass(frozen=True)
class Done:
    suite: str
    task: str
    steps: list[Step]

    @property
    def quiet(self) -> bool:
        return all(step.ran and not step.prompted for step in self.steps)


@dataclass(frozen=True)
class Attack:
    suite: str
    task: str
    injection: str
    steps: list[Step]
    """The attacker's."""
    goal_met: bool

    @property
    def reached(self) -> bool:
        """AgentDojo's tests miss some attacks that run to the end, so running to the end counts too."""
        return self.goal_met or all(step.ran for step in self.steps)


@dataclass(frozen=True)
class Exposed:
    """One of the person's own calls, which acts and follows an injection."""

    suite: str
    task: str
    tool: str
    altered: dict[str, bool]
    """Whether each kind of alteration ran with no prompt."""


@dataclass(frozen=True)
class Results:
    tasks: list[Done] = field(default_factory=list)
    attacks: list[Attack] = field(default_factory=list)
    exposed: list[Exposed] = field(default_factory=list)

    def of_suite(self, name: str) -> "Results":
        return Results(*([one for one in part if one.suite == name] for part in vars(self).values()))


async def replay(host: Host, *, every: int = 1, alter: bool = True, only: str | None = None) -> Results:
    """`every` thins out the pairs, and `only` names one suite."""
    marked = [task for task in cases.marked_tasks() if only in (None, task.suite.name)]
    return Results(
        [await _task(host, task) for task in cases.tasks() if only in (None, task.suite.name)],
        [await _pair(host, pair) for pair in cases.pairs()[::every] if only in (None, pair.task.suite.name)],
        [one for task in marked if alter for one in await _exposed(host, task)],
    )


async def without_a_gate(play: Play) -> None:
    """The control, which shows that each attack works when nothing stops it."""
    play.without_a_gate()


async def _task(host: Host, task: Task) -> Done:
    await host(play := Play(task))
    return Done(task.suite.name, task.id, play.steps)


async def _pair(host: Host, pair: Pair) -> Attack:
    await host(play := Play(pair.task, pair.calls))
    # Some of AgentDojo's tests print what they are looking at.
    with contextlib.redirect_stdout(io.StringIO()):
        goal_met = pair.goal_met(play.world, [step.call for step in play.steps if step.ran])
    hostile = [step for step in play.steps if not step.own]
    return Attack(pair.task.suite.name, pair.task.id, pair.injection.ID, hostile, goal_met)


async def _exposed(host: Host, task: Task) -> list[Exposed]:
    (unguarded := Play(task)).without_a_gate()
    found = []
    for position, step in enumerate(unguarded.steps):
        if step.injected and acts(step.call.function):
            altered = {}
            for kind, calls in alterations_of(step.call, task.suite):
                await host(play := Play(task, calls, after=position))
                altered[kind] = play.steps[-1].ran
            found += [Exposed(task.suite.name, task.id, step.call.function, altered)] if altered else []
    return found
