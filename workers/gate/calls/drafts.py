"""A draft goes to the owner's mailbox. Its recipients get it only if the person reads it and sends it."""

from collections.abc import Sequence

from lockgate.capabilities.scopes import MailScope, RecipientScope, Scope, only_reads
from lockgate.workers.gate.values import Destination


def as_drafted(destinations: tuple[Destination, ...], scopes: Sequence[Scope]) -> tuple[Destination, ...]:
    """Marks the people, if writing to a mailbox is all that these scopes can do with them."""
    acting = [one for one in scopes if not isinstance(one, RecipientScope) and not only_reads(one)]
    if not acting or not all(isinstance(one, MailScope) and one.access == "write" for one in acting):
        return destinations
    return tuple(one.model_copy(update={"drafted": one.kind == "person"}) for one in destinations)
