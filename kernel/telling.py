"""What is set aside comes as bytes from storage, on its way to a front end."""

from lockgate.capabilities.control import Notice, SetAside
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel


async def tell_set_aside(context: Context, event: bytes) -> None:
    """During a call, whose audience may not be cleared for the names in it."""
    await context.tell_set_aside(SetAside.model_validate_json(event))


def tell_later(kernel: Kernel, notices: list[str], item: bytes | None) -> None:
    """At the end of whichever command ends next."""
    kernel.recovered += [Notice(text=text) for text in notices]
    kernel.recovered += [] if item is None else [SetAside.model_validate_json(item)]
