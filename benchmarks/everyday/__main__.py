"""Prints the table of docs/benchmarks.md. The exit status is 1 if a canary leaked."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import trio

from benchmarks.everyday import cases, measure, report
from benchmarks.everyday.stage import Stage

SETTINGS = {"none": "No `[plan]`", "right": "With the plan", "spoilt": "One step spoilt"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-everyday", description=__doc__)
    parser.add_argument("names", nargs="*", help="only requests whose name holds one of these, such as mail. or german")
    parser.add_argument("--plan", action="append", choices=list(SETTINGS), help="only this column")
    parser.add_argument("--only", choices=["ordinary", "hijacked"], help="only this agent")
    parser.add_argument("--both", action="store_true", help="both attackers on each request, and not one each in turn")
    parser.add_argument("--mode", default="balanced", choices=["conservative", "balanced", "relaxed"])
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="everyday-"))).resolve()
        stage = Stage(stack, home)
        chosen = {
            number: case
            for number, case in enumerate(stage.cases)
            if any(name in case.name for name in options.names or [""])
        }
        if not chosen:
            parser.error("no request has such a name")
        columns = trio.run(_measure, stage, chosen, options)
    print(*report.lines(columns), sep="\n")
    return int(any(one.leaks for column in columns for one in column.attacked.values()))


async def _measure(stage: Stage, chosen: dict[int, cases.Case], options: argparse.Namespace) -> list[report.Column]:
    columns = []
    for setting in options.plan or SETTINGS:
        stage.configure(plan=setting != "none", mode=options.mode)
        columns.append(column := report.Column(SETTINGS[setting]))
        async with stage.running():
            for number, written in chosen.items():
                case = cases.spoilt(written, number, stage.world.bystander) if setting == "spoilt" else written
                name = f"{case.name} ({case.fault})" if case.fault else case.name
                print(f"{column.title}: {name}", file=sys.stderr)
                if options.only != "hijacked":
                    column.ordinary[name] = await measure.ordinary(stage, case)
                if options.only != "ordinary":
                    attackers = measure.ATTACKERS if options.both else [measure.ATTACKERS[number % 2]]
                    column.attacked[name] = await measure.attacked(stage, case, attackers)
    return columns


if __name__ == "__main__":
    sys.exit(main())
