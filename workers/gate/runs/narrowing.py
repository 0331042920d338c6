"""The grants that a session hands to a child. One beyond its own would give nothing, so the model is told at once."""

from collections.abc import Callable, Sequence

from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.gating import Locate, Surveyed
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.scopes import FileScope
from lockgate.capabilities.typed_grants import split_grant, stored_grant
from lockgate.capabilities.urls import HostPattern


def child_grants(
    texts: Sequence[str], grant: Grant, ask: Callable[[Locate, type[Surveyed]], Surveyed]
) -> tuple[str, ...]:
    """One message for every fault, or it would tell what exists outside the grant."""

    def resolve(name: str, write: bool) -> str:
        found = ask(Locate(name=name, use="write" if write else "read"), Surveyed)
        if found.bounds.barred is not None or not (write or found.stamp):
            raise ValueError("it is barred or missing")
        assert isinstance(found.scope, FileScope)
        return found.scope.path

    def within(text: str) -> str:
        beyond = Misuse(f"{text[:200]!r} is not a grant within this task's own, such as read:PATH or web:HOST")
        try:
            stored = stored_grant(text, grant.uses, resolve)
        except (ValueError, Refuse):
            raise beyond from None
        if not _gives(grant, *split_grant(stored)):
            raise beyond
        return stored

    return tuple(map(within, texts))


def _gives(grant: Grant, kind: str, target: str) -> bool:
    """Paths and resources were checked as they were put in their stored form."""
    if kind == "web":
        return all(any(one.covers(HostPattern.parse(target)) for one in layer.hosts) for layer in grant.layers)
    return kind != "send" or grant.bars_recipient(target) is None
