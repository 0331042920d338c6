"""How things go wrong. Of several errors one stands for all, and a mild one never hides a grave one."""

from collections.abc import Iterator

from lockgate.capabilities.replies import Cause

MAY_HAVE_GONE = "It is unknown whether it was delivered, and it will not be sent again; check with a recipient."


class Failure(Exception):
    """Ends one command."""


class Misuse(Failure):
    """The policy or the command is wrong."""


class Refuse(Exception):
    """Ends one request of a worker, which may go on."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Denied(Refuse):
    """A refusal by a named rule, which its catcher records."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__("denied", reason)
        self.rule = rule


def gravest(error: BaseException, *expected: type[BaseException] | tuple[type[BaseException], ...]) -> BaseException:
    """A broken invariant, then an interrupt, then anything unexpected, then the `expected` kinds in their order.

    Of equals it is the first. The others are added to it as notes, by kind alone, since their text may hold a secret.
    """

    def rank(one: BaseException) -> int:
        if isinstance(one, AssertionError):
            return -2
        if not isinstance(one, Exception):
            return -1
        return next((place for place, kinds in enumerate(expected, 1) if isinstance(one, kinds)), 0)

    chosen, *others = sorted(_leaves(error), key=rank)
    for other in others:
        chosen.add_note(f"{type(other).__name__} was raised at the same time")
    return chosen


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error
