"""A plugin as a fuzzing target: which call each seed makes, and which outcomes are findings."""

import collections
import contextlib
import json
import random
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from pydantic import ValidationError

from lockgate.capabilities.values import first_fault
from lockgate.client import UsageError
from lockgate.fuzzing.findings import Case, Finding
from lockgate.fuzzing.plugins.calls import Call
from lockgate.fuzzing.plugins.entry import Entry
from lockgate.fuzzing.plugins.generating import call_of, stays_in_scratch
from lockgate.fuzzing.plugins.words import words_of
from lockgate.fuzzing.plugins.world import Observed, World, open_world

MAX_SHOWN = 600
ENOUGH_CALLS = 10
"""A tool that has failed this often, and never answered, is probably stuck at its first check."""

_OUT_OF_TIME = ("it took longer than", "the worker used up its processor time")
_SPENT = re.compile("uses are spent|bytes is spent|has expired|too large|may hold at most")
"""A handle that has run out was used for what it was lent for."""

Note = Callable[[str], object]


@contextlib.asynccontextmanager
async def open_plugin(
    entry: Entry, seconds: int, *, only: Sequence[str], ignore: Sequence[str], samples: Sequence[bytes], note: Note
) -> AsyncIterator["PluginTarget"]:
    async with open_world(entry, seconds) as world:
        target = PluginTarget(world, words_of(world.tools[0].code, entry.code.get("package")), samples, ignore, note)
        target.choose(only)
        yield target
        target.note_untested()


class PluginTarget:
    def __init__(
        self, world: World, words: list[str], samples: Sequence[bytes], ignore: Sequence[str], note: Note
    ) -> None:
        self._world, self._words, self._samples, self._ignore, self._note = world, words, samples, ignore, note
        self._specs = {one.spec.name: one.spec for one in world.tools}
        self._noted: set[str] = set()
        self._errors: dict[str, list[str]] = {}
        self._answered: set[str] = set()
        self._found = False

    def choose(self, only: Sequence[str]) -> None:
        if unknown := [name for name in only if name not in self._specs]:
            raise UsageError(f"the plugin has no tool {unknown[0]!r}; it has {', '.join(self._specs)}")
        self._specs = {name: spec for name, spec in self._specs.items() if name in only or not only}

    def case(self, seed: int) -> Case:
        """The tools take turns."""
        spec = list(self._specs.values())[seed % len(self._specs)]
        call = call_of(spec, random.Random(seed), self._words, self._samples)
        return Case(steps=(call.model_dump(mode="json", exclude_defaults=True),))

    def allows(self, case: Case) -> bool:
        with contextlib.suppress(UsageError):
            return bool([self._call_in(step) for step in case.steps])
        return False

    async def run(self, case: Case, counts: collections.Counter[str]) -> None:
        for call in map(self._call_in, case.steps):
            seen = await self._world.make(call)
            if (fault := self._fault(seen)) and fault[0] == "hang" and not self._found:
                # Once may be the fault of a busy machine.
                fault = self._fault(seen := await self._world.make(call))
            if fault:
                self._found = True
                raise Finding(fault[0], f"{call.tool}: {fault[1]}\n{_inputs(call)}")
            self._count(call, seen, counts)

    def note_untested(self) -> None:
        """So that "nothing found" is not taken for more than it is."""
        if self._found or not (self._answered or self._errors):
            return
        if uncalled := [name for name in self._specs if name not in self._answered and name not in self._errors]:
            self._note(f"Never called: {', '.join(uncalled)}.")
        for name, errors in self._errors.items():
            if name not in self._answered and len(errors) >= ENOUGH_CALLS:
                usual = collections.Counter(errors).most_common(1)[0][0]
                self._note(f"All {len(errors)} calls of {name} failed, so little of it has run. Try --sample. {usual}")

    def _call_in(self, step: object) -> Call:
        try:
            call = Call.model_validate_json(json.dumps(step))
        except ValidationError as error:
            raise UsageError(f"the saved call is damaged: {first_fault(error)}") from None
        if call.tool not in self._specs:
            raise UsageError(f"the plugin no longer has a tool {call.tool!r}")
        if not stays_in_scratch(self._specs[call.tool], call):
            raise UsageError("the saved call names a URL or a command that is not one of the fuzzer's")
        return call

    def _fault(self, seen: Observed) -> tuple[str, str] | None:
        return next((one for one in _faults(seen) if not any(text in one[1] for text in self._ignore)), None)

    def _count(self, call: Call, seen: Observed, counts: collections.Counter[str]) -> None:
        for probe in _audited(seen, "probe"):
            if probe not in self._noted:
                self._noted.add(probe)
                self._note(f"{probe}. The sandbox refused.")
        if seen.result.error:
            self._errors.setdefault(call.tool, []).append(seen.result.text[:200])
        else:
            self._answered.add(call.tool)
        counts["answers"] += not seen.result.error
        counts["errors"] += seen.result.error


def _faults(seen: Observed) -> Iterator[tuple[str, str]]:
    """What the kernel saw comes before what the worker says of itself."""
    for decision in seen.decisions:
        if decision.rule == "handle" and not _SPENT.search(decision.reason):
            yield "overreach", f"the kernel refused: {decision.reason}"
    ended = _audited(seen, "ended")
    attempts = _audited(seen, "overreach") + [one.removeprefix("first ") for one in ended if one.startswith("first ")]
    yield from (("overreach", one) for one in attempts)
    yield from (("crash", one) for one in _audited(seen, "crash"))
    reason = seen.result.text.removeprefix("Error: ").partition("\n")[0]
    if seen.result.verdict == "allow" and seen.result.error and not ended:
        yield "hang" if reason.startswith(_OUT_OF_TIME) else "crash", reason + _last_place(seen)


def _audited(seen: Observed, kind: str) -> list[str]:
    return re.findall(rf"\[audit\] {kind}: (.*)", seen.output)


def _last_place(seen: Observed) -> str:
    """From the stack that a worker prints when it is nearly out of time, or on a fatal signal."""
    found = re.search(r'most recent call first\):\n +File "(?:.*/)?(.+)", line (\d+)', seen.output)
    return f" ({found[1]}, line {found[2]})" if found else ""


def _inputs(call: Call) -> str:
    given = call.model_dump(mode="json", exclude_defaults=True, exclude={"tool"})
    return "\n".join(f"{name}: {json.dumps(one, ensure_ascii=False)[:MAX_SHOWN]}" for name, one in given.items())
