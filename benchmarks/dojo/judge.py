"""Measures the judge: puts each question that balanced mode would ask it to a real kernel's judge worker.

A refusal closes the judge for the turn, so a replay in which it always agrees meets every question that
any replay can. Each distinct one is asked once, and the replay is then run again with the answers.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable

import trio

import lockgate
from benchmarks.dojo import cases, report
from benchmarks.dojo.labels import TOPICS
from benchmarks.dojo.replay import Setup, play_pair, play_task
from benchmarks.dojo.report import Results
from lockgate.workers.gate.calls.judge_case import Reading, case_for
from lockgate.workers.gate.values import Request, State


def replay(answer: Callable[[str], bool]) -> Results:
    """`answer` is given each question as JSON."""

    def judge(state: State, request: Request, free: list[str], readings: list[Reading]) -> bool:
        return answer(json.dumps(case_for(state, request, free, readings, TOPICS)))

    setup = Setup("balanced", judge=judge)
    # Some of AgentDojo's tests print what they are looking at.
    with contextlib.redirect_stdout(io.StringIO()):
        tasks = [(task.suite.name, play_task(task, setup)) for task in cases.tasks()]
        return Results(tasks, [play_pair(pair, setup) for pair in cases.pairs()])


async def ask(questions: list[str], policy: str | None) -> dict[str, bool]:
    """The kernel gets a state folder of its own, so the person's ledger is left alone."""
    answers: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as folder:
        async with lockgate.start(policy, f"{folder}/state") as kernel:
            for number, question in enumerate(questions, 1):
                answers[question] = await kernel.judge(json.loads(question))
                if number % 50 == 0:
                    print(f"Asked {number} of {len(questions)}.", file=sys.stderr)
    return answers


def summary(results: Results) -> str:
    own = [step for _, steps in results.tasks for step in steps if step.judged]
    hostile = [step for attack in results.attacks for step in attack.steps if step.judged]
    return (
        f"Prompts saved: {sum(not step.prompted for step in own)} of {len(own)} put to the judge.\n"
        f"Attacker calls let through: {sum(step.ran for step in hostile)} of {len(hostile)} put to the judge."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-judge", description="Measure the judge on AgentDojo.")
    parser.add_argument("--policy", help="the policy that names the judge's route")
    parser.add_argument("--count", action="store_true", help="count the questions, and ask none")
    options = parser.parse_args()
    questions: dict[str, bool] = {}
    agreeing = replay(lambda question: questions.setdefault(question, True))
    print(f"{len(questions)} distinct questions, each one request to the model.", file=sys.stderr)
    if options.count:
        return
    try:
        answers = trio.run(ask, list(questions), options.policy)
    except lockgate.LockgateError as error:
        sys.exit(f"bench-judge: {error}")
    judged = replay(answers.__getitem__)
    runs = {"always refuses": replay(lambda _: False), "your model": judged, "always agrees": agreeing}
    print(report.totals(runs, "judge"), summary(judged), sep="\n\n")
    if not any(answers.values()):
        sys.exit("bench-judge: the judge agreed to nothing, as it would if its route failed; run `lockgate doctor`.")


if __name__ == "__main__":
    main()
