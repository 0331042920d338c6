"""Mail for the person's own commands: undo, and doctor, which logs in and neither reads a message nor sends one."""

import functools
import json

from lockgate.capabilities.events import Finding
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.scopes import Access, MailScope
from lockgate.kernel.brokers.mail.login import Protocol, log_in, name_of
from lockgate.kernel.core import Kernel
from lockgate.kernel.drivers import Driving, answer_of
from lockgate.kernel.front import Front
from lockgate.kernel.owners import OwnersCall, owners_call
from lockgate.kernel.requests import imap
from lockgate.kernel.store.undo import Change

_USES: dict[Protocol, Access] = {"imap": "read", "smtp": "send"}


async def put_back(call: OwnersCall, change: Change, before: bytes | None, force: bool) -> str | None:
    """Undo one change. Returns why it was not undone, if it was not."""
    return (
        await _ask(call, json.loads(change.after)["account"], f"{'force' if force else 'undo'} {change.after}") or None
    )


async def check(kernel: Kernel, front: Front) -> list[Finding]:
    findings = []
    for name, entry in kernel.table.resources.items():
        for protocol in _USES if entry.kind == "mailbox" else ():
            finding = functools.partial(Finding, area="mail", name=f"{name} ({protocol})")
            try:
                if protocol not in entry.logins:
                    findings.append(finding(grade="note", detail=f"not set, so it cannot {_USES[protocol]}"))
                    continue
                with owners_call(kernel, front) as call:
                    findings.append(finding(grade="ok", detail=await _log_in(call, name, protocol)))
            except (Failure, Refuse) as error:
                findings.append(finding(grade="fail", detail=str(error)))
    return findings


async def _log_in(call: OwnersCall, account: str, protocol: Protocol) -> str:
    scope = MailScope(account=account, access=_USES[protocol])
    permit = await call.permit(call.claim(scope), scope)
    login = permit.grant.table.resources[account].logins[protocol]
    how, user = f"{name_of(login)} with {login.security}", f"logged in as {login.user}"
    if protocol == "imap":
        return f"{how}, {user}; {await _ask(call, account, 'check')}"
    server = await log_in(permit, call.context.kernel.secrets, protocol)
    server.connection.close()
    return f"{how}, {user if server.authenticated else 'with no login'}"


async def _ask(call: OwnersCall, account: str, request: str) -> str:
    job = Driving(call, call.claim(MailScope(account=account, access="write")), ())
    return (await answer_of(imap.driver("owner"), job, request.encode())).decode(errors="replace")[:1_000]
