"""Events that come as bytes from a keeper or from storage, on their way to a front end.

Each is decoded as the one kind that it should be, so a keeper cannot show a prompt.
"""

from lockgate.capabilities.events import Finding, Notice, SetAside, SetAsideFile, Undone
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front

_KINDS: dict[str, type[Finding | SetAside | SetAsideFile | Undone]] = {
    "finding": Finding,
    "set_aside": SetAside,
    "set_aside_file": SetAsideFile,
    "undone": Undone,
}


async def tell(front: Front, kind: str, event: bytes | str) -> None:
    await front.emit(_KINDS[kind].model_validate_json(event))


async def tell_set_aside(context: Context, event: bytes) -> None:
    """During a call, whose audience may not be cleared for the names in it."""
    await context.tell_set_aside(SetAside.model_validate_json(event))


def tell_later(kernel: Kernel, notices: list[str], item: bytes | None) -> None:
    """At the end of whichever command ends next."""
    kernel.recovered += [Notice(text=text) for text in notices]
    kernel.recovered += [] if item is None else [SetAside.model_validate_json(item)]
