"""What a standing answer covers: one destination, one effect, and the tool that it was given for.

An answer is stored as the very covers that its prompt listed, and a call is matched by making its own the same way.
"""

from lockgate.capabilities.events import Cover
from lockgate.capabilities.stored.effects import same_effect
from lockgate.workers.gate.values import Destination


def cover_of(tool: str, destination: Destination, *, program: bool = False) -> Cover:
    """A fetch is covered for its whole host, and a service for any query. All else is for one path or URL."""
    whole = destination.effect == "fetch" or destination.kind == "service"
    return Cover(
        destination=destination.key,
        effect=destination.effect,
        tools=same_effect(tool),
        only=None if whole else destination.exact or destination.shared,
        folder=program and destination.kind == "store" and destination.exact is not None,
    )


def covers(answer: Cover, tool: str, destination: Destination) -> bool:
    if answer.destination != destination.key or tool not in answer.tools:
        return False
    # A tool that may send anything to a service may also fetch from it, as one use of the same handle.
    lesser = destination.kind == "service" and (answer.effect, destination.effect) == ("send", "fetch")
    return (answer.effect == destination.effect or lesser) and answer.only == cover_of(tool, destination).only
