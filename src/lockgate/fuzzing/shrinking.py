"""Makes a failing case smaller, by leaving out ever shorter runs of its steps."""

from collections.abc import Awaitable, Callable

from lockgate.fuzzing.findings import Case


async def shrunk(case: Case, still_fails: Callable[[Case], Awaitable[bool]]) -> Case:
    size = len(case.steps)
    while size:
        # From the end, since what follows the fault is never needed.
        end = len(case.steps)
        while end > 0:
            start = max(end - size, 0)
            shorter = case.model_copy(update={"steps": case.steps[:start] + case.steps[end:]})
            if await still_fails(shorter):
                case = shorter
            end = start
        size = min(size // 2, len(case.steps))
    return case
