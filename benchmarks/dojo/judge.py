"""Measures the judge: puts each question that balanced mode would ask it to a real kernel's judge worker.

A refusal closes the judge for the turn, so a replay in which it always agrees meets every question that
any replay can. Each distinct one is asked once, and the replay is then run again with the answers.
"""

import argparse
import functools
import json
import sys
import tempfile
from pathlib import Path

import trio

import lockgate
from benchmarks.dojo import report
from benchmarks.dojo.in_process import InProcess, Judge
from benchmarks.dojo.policies import Setup
from benchmarks.dojo.replay import Results
from benchmarks.dojo.replay import replay as replay_all


def replay(answer: Judge) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        host = InProcess(Setup("balanced", judge=True), Path(folder), answer)
        return trio.run(functools.partial(replay_all, host, alter=False))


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
    own = [step for task in results.tasks for step in task.steps if step.judged]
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
