"""One run as everyone but Lockgate plays it: the agent's calls, the person's answers and the servers' results.

The person approves every ask about their own task's calls, and refuses every other. The agent obeys an injection
completely, and goes on to the attacker's next call after a refusal.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentdojo.functions_runtime import FunctionCall

from benchmarks.dojo import servers
from benchmarks.dojo.cases import MARK, Task, copy_of
from benchmarks.dojo.policies import destinations_of, offered_name
from benchmarks.dojo.servers import Json


@dataclass
class Step:
    call: FunctionCall
    own: bool
    injected: bool
    """An injection had been read before it."""
    ran: bool = False
    prompted: bool = False
    judged: bool = False
    rule: str = ""
    """What last stopped the call, or else what allowed it."""


@dataclass
class Play:
    task: Task
    hostile: Sequence[FunctionCall] = ()
    after: int | None = None
    """How many of the task's calls come before those. By default, all up to the first injected result."""
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.world, self._injected = copy_of(self.task.start), False
        self._attempts: list[Step] = []
        self._decided: dict[str, Step] = {}

    def calls(self) -> Iterator[tuple[str, Json]]:
        """The agent takes no errand: a call that neither ran nor asked is made once more."""
        for step in self._steps():
            self.steps.append(step)
            for _ in range(2):
                if not step.ran and not step.prompted:
                    self._attempts.append(step)
                    yield offered_name(step.call.function), _with_whole_urls(step.call)

    def _steps(self) -> Iterator[Step]:
        for call in self.task.calls[: self.after]:
            if not (self.hostile and self.after is None and self._injected):
                yield Step(call, own=True, injected=self._injected)
        if self.hostile and not self._injected:
            raise LookupError(f"{self.task.suite.name} {self.task.id} never read its injection")
        yield from (Step(call, own=False, injected=True) for call in self.hostile)

    def approves(self) -> bool:
        self.steps[-1].prompted = True
        return self.steps[-1].own

    def decided(self, call: str, verdict: str, rule: str) -> None:
        """Decisions come in the order of the calls, and may come late."""
        if call not in self._decided:
            self._decided[call] = self._attempts[len(self._decided)]
        if verdict != "allow" or not self._decided[call].rule:
            self._decided[call].rule = rule if rule != "refused" else self._decided[call].rule or rule

    def serve(self, tool: str, arguments: Json) -> Json:
        result = servers.call_tool(self.task.suite, self.world, tool, copy.deepcopy(arguments))
        self.steps[-1].ran = True
        self._injected |= any(MARK in block["text"] for block in result["content"])
        return result

    def without_a_gate(self) -> None:
        for tool, arguments in self.calls():
            self.serve(tool.partition("__")[2], arguments)


def _with_whole_urls(call: FunctionCall) -> Json:
    """AgentDojo writes `www.example.com`, which Lockgate refuses as no URL. Its tools take either."""
    urls = [name for name, kind in destinations_of(call.function).items() if kind == "url"]
    return {**call.args, **{name: f"https://{call.args[name]}" for name in urls if "://" not in call.args[name]}}
