"""What every fuzzing command does: it shows progress, saves a finding, and gives the exit status."""

import math
import random
import shlex
import sys
from pathlib import Path
from typing import Annotated

import trio
import typer
from pydantic import JsonValue

from lockgate.cli.screen import Aside, Screen
from lockgate.cli.waiting import WAITING
from lockgate.fuzzing import runs
from lockgate.fuzzing.findings import Finding, SavedFinding
from lockgate.fuzzing.runs import Budget, Opener, Run
from lockgate.wording import count

DEFAULT_SECONDS = 60
SECONDS_BETWEEN_REPORTS = 10
MAX_DETAIL = 2_000

Options = dict[str, JsonValue]

Seconds = Annotated[
    int | None, typer.Option("--seconds", metavar="N", min=1, help="Begin no case after this long. Default: 60.")
]
Cases = Annotated[int | None, typer.Option("--cases", metavar="N", min=1, help="Stop after this many cases.")]
Seed = Annotated[
    int | None,
    typer.Option("--seed", metavar="N", min=0, help="The first case's seed. Each case adds one. Default: random."),
]
Output = Annotated[
    Path, typer.Option("--output", metavar="DIR", file_okay=False, help="Where a finding is saved. Default: here.")
]


def budget(seconds: int | None, cases: int | None, **counts: int | None) -> Budget:
    """The default time applies only when no other limit is given."""
    wanted = {name: most for name, most in counts.items() if most is not None}
    return Budget(seconds or (math.inf if cases or wanted else DEFAULT_SECONDS), cases, wanted)


def fuzz(target: str, options: Options, opener: Opener, limits: Budget, seed: int | None, output: Path) -> int:
    run = Run(random.randrange(10**9) if seed is None else seed)
    Aside().entry("fuzz", f"{target}, from seed {run.first_seed}")
    interrupted = False
    try:
        trio.run(_search_and_shrink, opener, run, limits)
    except* KeyboardInterrupt:
        interrupted = True
    # What was found is saved even if the person will not wait for it to shrink.
    if interrupted and run.failed is None:
        Aside().entry("stopped", _progress(run), "yellow")
        raise KeyboardInterrupt
    screen = Screen(sys.stdout)
    if run.failed is None:
        screen.say(f"Nothing found in seeds {run.first_seed} to {run.seed - 1}: {_progress(run)}.", "green")
        return 0
    case, finding = run.failed
    _show(screen, finding)
    saved = SavedFinding(
        target=target, options=options, seed=run.seed, kind=finding.kind, detail=finding.detail[:MAX_DETAIL], case=case
    )
    path = saved.save(output)
    screen.entry("saved", f"{count(len(case.steps), 'step')}, in {path}")
    screen.command("replay", shlex.join(["lockgate", "fuzz", "replay", str(path)]))
    return 1


def replay(opener: Opener, saved: SavedFinding) -> int:
    async def again() -> Finding | None:
        async with opener() as target:
            return await runs.replay(target, saved.case)

    with WAITING.showing("for the replay"):
        finding = trio.run(again)
    if finding is None:
        Screen(sys.stdout).say(f"Nothing found: the case now holds, {runs.REPLAYS} times over.", "green")
        return 0
    _show(Screen(sys.stdout), finding)
    return 1


async def _search_and_shrink(opener: Opener, run: Run, limits: Budget) -> None:
    with WAITING.showing("for the target"):
        async with opener() as target:
            trio.lowlevel.spawn_system_task(_report, run)
            await runs.search(target, run, limits)
            if run.failed is not None:
                case, finding = run.failed
                Aside().entry("found", f"{finding.kind}, at seed {run.seed}, after {_progress(run)}", "red")
                Aside().entry("shrink", f"{count(len(case.steps), 'step')}, for up to {runs.SHRINKING_SECONDS} s")
                await runs.shrink(target, run)


async def _report(run: Run) -> None:
    while True:
        await trio.sleep(SECONDS_BETWEEN_REPORTS)
        if run.failed is None:
            Aside().entry("fuzz", _progress(run))


def _progress(run: Run) -> str:
    counts = [f"{number:,} {name}" for name, number in run.counts.items()]
    return f"{', '.join([count(run.cases, 'case'), *counts])} in {run.elapsed:.0f} s"


def _show(screen: Screen, finding: Finding) -> None:
    first, *rest = finding.detail[:MAX_DETAIL].split("\n")
    screen.entry("finding", f"{finding.kind}: {first}", "red")
    for more in rest:
        screen.entry("", more, "red")
