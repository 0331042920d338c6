"""Makes a failing case smaller, by leaving out ever shorter runs of its steps, and then of the values in them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from pydantic import JsonValue

from lockgate.fuzzing.findings import Case

Part = TypeVar("Part")
Fails = Callable[[Any], Awaitable[bool]]

MAX_PIECES = 32
"""A long text is cut into this many pieces, since trying each character would take too long."""


async def shrunk(case: Case, still_fails: Callable[[Case], Awaitable[bool]], *, values: bool = False) -> Case:
    def with_steps(steps: Sequence[JsonValue]) -> Case:
        return case.model_copy(update={"steps": tuple(steps)})

    steps = await _fewer(list(case.steps), lambda fewer: still_fails(with_steps(fewer)))
    # A second pass drops what was needed only by something that the first has dropped.
    while values and (smaller := await _each(steps, lambda new: still_fails(with_steps(new)))) != steps:
        steps = smaller
    return with_steps(steps)


async def _fewer(parts: list[Part], fails: Fails) -> list[Part]:
    size = len(parts)
    while size:
        # From the end, since what follows the fault is never needed.
        end = len(parts)
        while end > 0:
            start = max(end - size, 0)
            if await fails(shorter := parts[:start] + parts[end:]):
                parts = shorter
            end = start
        size = min(size // 2, len(parts))
    return parts


async def _each(values: list[JsonValue], fails: Fails) -> list[JsonValue]:
    values = list(values)

    async def smaller_at(index: int) -> JsonValue:
        return await _smaller(values[index], lambda new: fails([*values[:index], new, *values[index + 1 :]]))

    for index in range(len(values)):
        values[index] = await smaller_at(index)
    return values


async def _smaller(value: JsonValue, fails: Fails) -> JsonValue:
    match value:
        case dict():
            kept = dict(await _fewer(list(value.items()), lambda items: fails(dict(items))))
            inner = await _each(list(kept.values()), lambda new: fails(dict(zip(kept, new, strict=True))))
            return dict(zip(kept, inner, strict=True))
        case list():
            return await _each(await _fewer(value, fails), fails)
        case str():
            text = "".join(await _fewer(value.splitlines(keepends=True), lambda lines: fails("".join(lines))))
            size = len(text) // MAX_PIECES + 1
            pieces = [text[start : start + size] for start in range(0, len(text), size)]
            return "".join(await _fewer(pieces, lambda fewer: fails("".join(fewer))))
        case int() | float() if value and await fails(type(value)()):
            return type(value)()
    return value
