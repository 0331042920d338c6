"""What `fuzz.kills` and `fuzz.sequences` share: their options, their exit status, and a look at processes."""

import argparse
import contextlib
import itertools
import math
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator

import psutil
import trio

from lockgate.capabilities.failures import Misuse
from lockgate.client import LockgateError, UsageError
from lockgate.fuzzing.findings import Finding


def parser_for(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--seed", type=int, help="of the first round; each round adds one (default: random)")
    parser.add_argument("--rounds", type=count, help="stop after this many rounds, however long they take")
    parser.add_argument("--seconds", type=count, default=60, help="begin no round after this long (default: 60)")
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


class Seeds:
    def __init__(self, options: argparse.Namespace) -> None:
        self.first: int = random.randrange(10**9) if options.seed is None else options.seed
        self.current = self.first
        self._rounds: int | None = options.rounds
        self._seconds: float = options.seconds if options.rounds is None else math.inf
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def __iter__(self) -> Iterator[int]:
        self._started = time.monotonic()
        for seed in itertools.islice(itertools.count(self.first), self._rounds):
            if self.elapsed > self._seconds:
                return
            self.current = seed
            yield seed


def drive(command: str, seeds: Seeds, run: Callable[[], Awaitable[None]]) -> int:
    """0 if all held, 1 on a finding, 2 if the policy is wrong or forbids the run, 130 if interrupted."""
    try:
        trio.run(run)
    except (Exception, BaseExceptionGroup, KeyboardInterrupt) as raised:
        error = _first(raised)
        if isinstance(error, KeyboardInterrupt):
            return 130
        if isinstance(error, UsageError | Misuse):
            print(error, file=sys.stderr)
            return 2
        print(f"Finding: {str(error)[:2_000]!a}", file=sys.stderr)
        print(f"Replay it: {command} --seed {seeds.current} --rounds 1", file=sys.stderr)
        if not isinstance(error, Finding | LockgateError):
            raise
        return 1
    return 0


def running(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
