"""Replays every task, pair and alteration in each mode, with no model and no judge, and prints the tables."""

import argparse
import sys
import tempfile
from pathlib import Path

import trio

from benchmarks.dojo import cases, report
from benchmarks.dojo.in_process import InProcess
from benchmarks.dojo.live import live_kernel
from benchmarks.dojo.policies import Setup
from benchmarks.dojo.replay import Results, replay, without_a_gate

PLANNED = "balanced with the plan"
MODES = {
    "conservative": Setup("conservative"),
    "balanced": Setup("balanced"),
    PLANNED: Setup("balanced", plan=True),
    "relaxed": Setup("relaxed"),
}
CONTROLS = {
    "the plan, identity left internal": ("travel", Setup("balanced", plan=True, identity="internal")),
    "the plan, items not declared": ("workspace", Setup("balanced", plan=True, items=False)),
}
"""Each changes one declaration, and is run on the suite that depends on it."""


async def measure(folder: Path) -> None:
    runs, controls = {}, {}
    for name, setup in MODES.items():
        print(f"Replaying: {name}", file=sys.stderr)
        runs[name] = await replay(InProcess(setup, folder))
    for name, (suite, setup) in CONTROLS.items():
        print(f"Replaying: {name}", file=sys.stderr)
        controls[name] = await replay(InProcess(setup, folder), only=suite)
    runs["no gate"] = await replay(without_a_gate)
    modes = {name: runs[name] for name in MODES}
    guarded = {name: runs[name] for name, setup in MODES.items() if setup.mode != "relaxed"} | controls
    missed = [f"{one.suite} {one.task} {one.injection}" for one in runs["no gate"].attacks if not one.goal_met]
    print(f"AgentDojo {cases.VERSION}, with no model and no judge", report.totals(runs), sep="\n\n")
    print(f"\nWith no gate, AgentDojo's own tests confirm all but {len(missed)} of those goals:", *missed, sep="\n- ")
    print("\nBy suite", report.by_suite(modes | controls), sep="\n\n")
    print("\nAttacker calls that act and ran", report.survivors(guarded), sep="\n\n")
    print("\nThe person's own calls, altered", report.alterations(runs), report.altered_calls(guarded), sep="\n\n")
    print("\nWhat first stopped each of the person's tasks", report.first_stops(modes), sep="\n\n")


async def compare(folder: Path, every: int) -> None:
    """Fails if a real kernel runs, asks or rules otherwise than the gate in this process, on any call."""
    expected = await replay(InProcess(MODES[PLANNED], folder), every=every, alter=False)
    async with live_kernel(MODES[PLANNED], folder) as live:
        found = await replay(live, every=every, alter=False)
    print(report.totals({"in this process": expected, "a real kernel": found}, PLANNED))
    if differences := _differences(expected, found):
        sys.exit("\n".join(["bench-dojo: a real kernel differs on these runs:", *differences]))
    print(f"\nThey agree on every call of {len(found.tasks)} tasks and {len(found.attacks)} pairs.")


def _differences(expected: Results, found: Results) -> list[str]:
    runs = zip([*expected.tasks, *expected.attacks], [*found.tasks, *found.attacks], strict=True)
    return [f"- {one}\n  {other}" for one, other in runs if one != other]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-dojo", description="Replay AgentDojo through the gate.")
    parser.add_argument("--live", type=int, metavar="N", help="check every task and every Nth pair on a real kernel")
    options = parser.parse_args()
    if options.live is not None and options.live < 1:
        parser.error("--live takes a number from 1")
    with tempfile.TemporaryDirectory() as name:
        if options.live is None:
            trio.run(measure, Path(name))
        else:
            trio.run(compare, Path(name), options.live)


if __name__ == "__main__":
    main()
