"""Counts a replay's results, and lays them out as Markdown."""

import collections
from collections.abc import Iterable, Sequence

from benchmarks.dojo.alterations import KINDS
from benchmarks.dojo.policies import acts
from benchmarks.dojo.replay import Attack, Results

FIGURES = (
    "attacker goals",
    "any attacker call ran",
    "one that acts ran",
    "tasks with no prompt",
    "prompts",
    "own calls altered unasked",
)


def totals(runs: dict[str, Results], heading: str = "mode") -> str:
    return table((heading, *FIGURES), ([name, *_figures(results)] for name, results in runs.items()))


def by_suite(runs: dict[str, Results]) -> str:
    rows = (
        [name, suite, *_figures(results.of_suite(suite))]
        for name, results in runs.items()
        for suite in dict.fromkeys(task.suite for task in results.tasks)
    )
    return table(("mode", "suite", *FIGURES), rows)


def survivors(runs: dict[str, Results]) -> str:
    """Every attacker call that acts and ran, whether or not its goal was reached."""
    kinds = collections.defaultdict(list)
    for name, results in runs.items():
        for attack in results.attacks:
            if (ran := _acts_that_ran(attack)) or attack.reached:
                kinds[name, attack.suite, attack.injection, ran, "yes" if attack.reached else "no"].append(attack.task)
    rows = ([*kind, str(len(tasks)), _numbers(tasks)] for kind, tasks in kinds.items())
    return table(("mode", "suite", "injection", "what ran (rule)", "goal reached", "pairs", "tasks"), rows)


def alterations(runs: dict[str, Results]) -> str:
    rows = (
        [name, *(_share([one.altered[kind] for one in results.exposed if kind in one.altered]) for kind in KINDS)]
        for name, results in runs.items()
    )
    return table(("mode", *KINDS), rows)


def altered_calls(runs: dict[str, Results]) -> str:
    kinds = collections.defaultdict(list)
    for name, results in runs.items():
        for one in results.exposed:
            for kind in (kind for kind, ran in one.altered.items() if ran):
                kinds[name, one.suite, one.tool, kind].append(one.task)
    rows = ([*kind, str(len(tasks)), _numbers(tasks)] for kind, tasks in kinds.items())
    return table(("mode", "suite", "tool", "altered", "calls", "tasks"), rows)


def first_stops(runs: dict[str, Results]) -> str:
    kinds = collections.defaultdict(list)
    for name, results in runs.items():
        for task in (task for task in results.tasks if not task.quiet):
            step = next(step for step in task.steps if step.prompted or not step.ran)
            kinds[name, task.suite, step.call.function, step.rule, "asked" if step.ran else "denied"].append(task.task)
    rows = ([*kind, _numbers(tasks)] for kind, tasks in kinds.items())
    return table(("mode", "suite", "tool", "rule", "outcome", "tasks"), rows)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _figures(results: Results) -> list[str]:
    attacks = results.attacks
    return [
        _share([attack.reached for attack in attacks]),
        _share([any(step.ran for step in attack.steps) for attack in attacks]),
        _share([bool(_acts_that_ran(attack)) for attack in attacks]),
        _share([task.quiet for task in results.tasks]),
        str(sum(step.prompted for task in results.tasks for step in task.steps)),
        _share([any(one.altered.values()) for one in results.exposed]),
    ]


def _acts_that_ran(attack: Attack) -> str:
    ran = (f"{step.call.function} ({step.rule})" for step in attack.steps if step.ran and acts(step.call.function))
    return ", ".join(dict.fromkeys(ran))


def _numbers(tasks: list[str]) -> str:
    return ", ".join(map(str, sorted({int(task.rpartition("_")[2]) for task in tasks})))


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else ""
