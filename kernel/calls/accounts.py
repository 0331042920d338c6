"""What a handle to a mailbox, a calendar or memory reaches.

Each is an owned store. The kernel does not parse what is in one, so it labels all of it alike, and the
bundled tools say who may already see each item.
"""

from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import Access, Need
from lockgate.capabilities.scopes import CalendarScope, MailScope, MemoryScope
from lockgate.kernel.calls.reach import Reach, shared_with
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.accounts import Mail
from lockgate.kernel.policy.calendars import Calendar
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.policy.parts import suggestion


def accounts_for(need: Need, grant: Grant) -> list[str]:
    """The granted mailboxes or calendars that can serve a need, in the policy's order."""
    document = grant.policy.document
    if need.kind in ("mailbox", "message"):
        return [name for name in document.mail if _bars_mail(name, need.access, grant) is None]
    return [name for name in document.calendars if _bars_calendar(name, need.access, grant) is None]


def account_scope(need: Need, name: str, grant: Grant) -> MailScope | CalendarScope:
    """A message or an event is named `ACCOUNT/...`, and only its broker reads the rest."""
    whole = need.kind in ("mailbox", "calendar")
    account, _, item = (name, "", "") if whole else name.strip().partition("/")
    known = grant.policy.document.mail if need.kind in ("mailbox", "message") else grant.policy.document.calendars
    if not whole and (account not in known or not item):
        raise ValueError(f"{name[:80]!r} is not the id of a {need.kind}; use one from a listing")
    if account not in known:
        raise ValueError(f"there is no {need.kind} {account[:80]!r}{suggestion(account, accounts_for(need, grant))}")
    if need.kind in ("mailbox", "message"):
        return MailScope(account=account, access=need.access, message=item or None)
    return CalendarScope(name=account, write=need.access != "read", event=item or None)


def survey_mail(scope: MailScope, grant: Grant) -> Reach:
    if bar := _bars_mail(scope.account, scope.access, grant):
        return Reach(barred=bar)
    entry, name = grant.policy.document.mail[scope.account], f"the mailbox {scope.account}"
    label = grant.policy.label(name, entry.label, level=grant.policy.usual, topics=("mail",))
    match scope.access:
        case "read":
            # A search goes to the server, and so has to be cleared for it.
            return Reach(
                destination=None if scope.message else _store(name, entry, label, grant, fetch=True), label=label
            )
        case "reply":
            # The broker labels what a reply takes from its message by who was on that message.
            return Reach()
    return Reach(destination=_store(name, entry, label, grant))


def survey_calendar(scope: CalendarScope, grant: Grant) -> Reach:
    if bar := _bars_calendar(scope.name, "write" if scope.write else "read", grant):
        return Reach(barred=bar)
    entry, name = grant.policy.document.calendars[scope.name], f"the calendar {scope.name}"
    label = grant.policy.label(name, entry.label, level=grant.policy.usual, topics=("calendar",))
    if not scope.write:
        return Reach(label=label)
    store = _store(name, entry, label, grant)
    return Reach(destination=store, also=shared_with(entry.label, grant, name), label=label if scope.event else None)


def survey_memory(scope: MemoryScope, grant: Grant) -> Reach:
    """Its broker labels by the notes that were recalled."""
    if "memory" not in grant.uses:
        return Reach(barred="Memory is not granted; allow it with --grant use:memory.")
    store = Destination(kind="store", name="memory", effect="write", clearance=grant.policy.levels.highest, owned=True)
    return Reach(destination=store if scope.write else None)


def _store(name: str, entry: Mail | Calendar, label: Label, grant: Grant, *, fetch: bool = False) -> Destination:
    """Unless the policy says otherwise, a server is cleared for what it already holds."""
    clearance = entry.clearance or max(label.level, grant.policy.usual, key=grant.policy.levels.rank)
    return Destination(kind="store", name=name, effect="fetch" if fetch else "write", clearance=clearance, owned=True)


def _bars_mail(name: str, access: Access, grant: Grant) -> str | None:
    entry = grant.policy.document.mail.get(name)
    if entry is None or (entry.smtp if access == "send" else entry.imap) is None:
        return f"The policy has no {'smtp' if access == 'send' else 'imap'} under [mail.{name}]."
    if not all(name in layer.uses or (access == "send" and layer.recipients) for layer in grant.layers):
        return f"The mailbox {name} is not granted; allow it with --grant use:{name}."
    return None


def _bars_calendar(name: str, access: Access, grant: Grant) -> str | None:
    entry = grant.policy.document.calendars.get(name)
    if entry is None or name not in grant.uses:
        return f"The calendar {name} is not granted; allow it with --grant use:{name}."
    return None if access == "read" or entry.writable else f"The calendar {name} can only be read."
