"""The gate saw only the links in a call's arguments, so the call may store no others."""

from collections.abc import Sequence

from lockgate.capabilities.links import links_in
from lockgate.kernel.calls.permits import Call


def require_given(call: Call, links: Sequence[str], target: str) -> None:
    if set(links) - set(links_in("\n".join(call.plan.free_texts))):
        raise call.stop("link", "The event holds a link that was not in the call's arguments.", target)
