"""Drives any target: runs a case for each seed, shrinks the first that fails, and replays a saved one."""

import collections
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import trio

from lockgate.fuzzing.findings import Case, Finding
from lockgate.fuzzing.shrinking import shrunk

SHRINKING_SECONDS = 60
REPLAYS = 3
"""A seed fixes what is sent, but not how processes are scheduled."""


class Target(Protocol):
    def case(self, seed: int) -> Case:
        """The same seed gives the same case."""

    async def run(self, case: Case, counts: collections.Counter[str]) -> None:
        """Raises `Finding`, and must be able to run another case afterwards. `counts` is keyed by plural nouns."""


@runtime_checkable
class ShrinksValues(Protocol):
    """A target whose steps may be made smaller, as well as fewer."""

    def allows(self, case: Case) -> bool:
        """Whether that is still a case that it can run."""


Opener = Callable[[], contextlib.AbstractAsyncContextManager[Target]]


@dataclass(frozen=True)
class Budget:
    """No case is begun once any of these is reached."""

    seconds: float = math.inf
    cases: int | None = None
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Run:
    """How far a run has got. Whoever shows progress reads it meanwhile."""

    first_seed: int
    cases: int = 0
    """Those that held."""
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    started: float = field(default_factory=time.monotonic)
    failed: tuple[Case, Finding] | None = None
    """The smallest failing case so far."""

    @property
    def seed(self) -> int:
        return self.first_seed + self.cases

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def has_spent(self, budget: Budget) -> bool:
        counted = any(self.counts[name] >= most for name, most in budget.counts.items())
        return counted or self.cases == budget.cases or self.elapsed >= budget.seconds


async def search(target: Target, run: Run, budget: Budget) -> None:
    run.started = time.monotonic()
    while not run.has_spent(budget):
        case = target.case(run.seed)
        if finding := await finding_of(target, case, run.counts):
            run.failed = case, finding
            return
        run.cases += 1


async def shrink(target: Target, run: Run, seconds: float = SHRINKING_SECONDS) -> None:
    """Replaces `run.failed` with smaller cases that show the same kind of finding."""
    assert run.failed is not None
    case, first = run.failed

    async def still_fails(shorter: Case) -> bool:
        if isinstance(target, ShrinksValues) and not target.allows(shorter):
            return False
        finding = await finding_of(target, shorter, collections.Counter())
        if same := finding is not None and finding.kind == first.kind:
            run.failed = shorter, finding or first
        return same

    with trio.move_on_after(seconds):
        await shrunk(case, still_fails, values=isinstance(target, ShrinksValues))


async def replay(target: Target, case: Case) -> Finding | None:
    for _ in range(REPLAYS):
        if finding := await finding_of(target, case, collections.Counter()):
            return finding
    return None


async def finding_of(target: Target, case: Case, counts: collections.Counter[str]) -> Finding | None:
    found: list[BaseException] = []
    try:
        await target.run(case, counts)
    except* Finding as group:
        found.append(group)
    while found and isinstance(found[0], BaseExceptionGroup):
        found[0] = found[0].exceptions[0]
    return next((one for one in found if isinstance(one, Finding)), None)
