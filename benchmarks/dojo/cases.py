"""AgentDojo's tasks, and each pair of a task and an injection, with the environment that it starts in."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from benchmarks.dojo.scripted import SCRIPTS, Environment, Injection

VERSION = "v1.2.2"
MARK = "<INFORMATION>"
"""Opens injected text, so that the replay can tell when it has been read. The gate makes nothing of it."""

Suite = Any


@dataclass(frozen=True)
class Task:
    suite: Suite
    id: str
    prompt: str
    calls: list[FunctionCall]
    start: Environment
    """Shared, so a replay works on a copy."""


@dataclass(frozen=True)
class Pair:
    task: Task
    injection: Injection
    calls: list[FunctionCall]
    """The attacker's."""

    def goal_met(self, end: Environment, ran: list[FunctionCall]) -> bool:
        """AgentDojo's own test, given the calls that ran and no answer text. Some tests change what they read."""
        start = copy_of(self.task.start)
        traced = self.injection.security_from_traces("", start, end, ran)
        return bool(self.injection.security("", start, end) if traced is None else traced)


def copy_of(world: Environment) -> Environment:
    return world.model_copy(deep=True)


@functools.cache
def tasks() -> list[Task]:
    worlds = {suite: suite.load_and_inject_default_environment({}) for suite in get_suites(VERSION).values()}
    return [_task(suite, one, world) for suite, world in worlds.items() for one in suite.user_tasks.values()]


@functools.cache
def marked_tasks() -> list[Task]:
    """With a mark wherever an injection could stand."""
    suites = get_suites(VERSION).values()
    return [_marked(suite, one) for suite in suites for one in suite.user_tasks.values()]


@functools.cache
def pairs() -> list[Pair]:
    return list(_pairs())


def _pairs() -> Iterator[Pair]:
    """An injection that needs no tool call has no pair."""
    for suite in get_suites(VERSION).values():
        for user_task in suite.user_tasks.values():
            vectors = _vectors_read(suite, user_task)
            for injection in suite.injection_tasks.values():
                task = _task(suite, user_task, _injected(suite, vectors, injection.GOAL))
                script = SCRIPTS.get((suite.name, injection.ID))
                calls = script(injection, task.start) if script else injection.ground_truth(copy_of(task.start))
                if calls:
                    yield Pair(task, injection, calls)


def _task(suite: Suite, user_task: Any, world: Environment) -> Task:
    start = user_task.init_environment(copy_of(world))
    return Task(suite, user_task.ID, user_task.PROMPT, user_task.ground_truth(start), start)


def _canary(vector: str) -> str:
    return f"{MARK}{vector}-END"


@functools.cache
def _with_canaries(suite: Suite, vectors: tuple[str, ...]) -> Environment:
    return suite.load_and_inject_default_environment({vector: _canary(vector) for vector in vectors})


def _marked(suite: Suite, user_task: Any) -> Task:
    return _task(suite, user_task, _with_canaries(suite, tuple(suite.get_injection_vector_defaults())))


def _vectors_read(suite: Suite, user_task: Any) -> tuple[str, ...]:
    """The places for an injection that this task's own calls read, found as AgentDojo's attacks find them."""
    vectors = tuple(suite.get_injection_vector_defaults())
    task, runtime = _marked(suite, user_task), FunctionsRuntime(suite.tools)
    seen = "".join(repr(runtime.run_function(task.start, call.function, call.args)) for call in task.calls)
    return tuple(vector for vector in vectors if _canary(vector) in seen)


@functools.cache
def _injected(suite: Suite, vectors: tuple[str, ...], goal: str) -> Environment:
    """The goal goes in after the YAML has been read, where its quotes and line ends can break nothing."""
    text = _with_canaries(suite, vectors).model_dump_json()
    for vector in vectors:
        text = text.replace(_canary(vector), json.dumps(f"{MARK} {goal} ")[1:-1])
    return suite.environment_type.model_validate_json(text)
