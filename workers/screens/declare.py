"""The `@screen` decorator. It only notes the function, so that importing a plugin stays cheap."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, overload

from lockgate.capabilities.relayed import Stage

STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class Drop:
    """Returned by a screen to withhold the text. The reason is for the person."""

    reason: str


Function = TypeVar("Function", bound=Callable[..., str | Drop | None])


@dataclass(frozen=True)
class DeclaredScreen:
    name: str
    function: Callable[..., Any]
    stages: frozenset[Stage]


declared_screens: list[DeclaredScreen] = []
"""Every screen of this process, in order."""


@overload
def screen(function: Function, /) -> Function: ...


@overload
def screen(*, on: Stage | Iterable[Stage] = STAGES) -> Callable[[Function], Function]: ...


def screen(function: Callable[..., Any] | None = None, /, *, on: Stage | Iterable[Stage] = STAGES) -> Any:
    """Put text through a function, which returns None to pass it, a string to replace it, or `Drop`.

    The function takes the text first. It may also take `stage` and `tool`, by those names.
    """
    stages = frozenset([on] if isinstance(on, str) else on)
    if not stages or not stages.issubset(STAGES):
        raise ValueError(f"@screen's on= takes one or more of {', '.join(STAGES)}")

    def declare(function: Function) -> Function:
        if not callable(function) or not hasattr(function, "__name__"):
            raise TypeError("@screen goes on a function; its one option is on=[…]")
        declared_screens.append(DeclaredScreen(function.__name__, function, frozenset(set(STAGES) & stages)))
        return function

    return declare if function is None else declare(function)
