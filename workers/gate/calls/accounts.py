"""Finds the mailbox or calendar that an argument names."""

from lockgate.capabilities.reach import bounds_of
from lockgate.capabilities.scopes import CalendarScope, MailScope
from lockgate.capabilities.specs import Need
from lockgate.workers.gate.grants import Grant
from lockgate.workers.policy.parts import suggestion


def accounts_for(need: Need, grant: Grant) -> list[str]:
    """The granted mailboxes or calendars that can serve a need, in the policy's order."""
    return [name for name in grant.table.resources if bounds_of(_scope(need, name, None), grant).barred is None]


def account_scope(need: Need, name: str, grant: Grant) -> MailScope | CalendarScope:
    """A message or an event is named `ACCOUNT/...`, and only its broker reads the rest."""
    whole = need.kind in ("mailbox", "calendar")
    account, _, item = (name, "", "") if whole else name.strip().partition("/")
    known = grant.policy.document.mail if need.kind in ("mailbox", "message") else grant.policy.document.calendars
    if not whole and (account not in known or not item):
        raise ValueError(f"{name[:80]!r} is not the id of a {need.kind}; use one from a listing")
    if account not in known:
        raise ValueError(f"there is no {need.kind} {account[:80]!r}{suggestion(account, accounts_for(need, grant))}")
    return _scope(need, account, item or None)


def _scope(need: Need, account: str, item: str | None) -> MailScope | CalendarScope:
    if need.kind in ("mailbox", "message"):
        return MailScope(account=account, access=need.access, message=item)
    return CalendarScope(name=account, write=need.access != "read", event=item)
