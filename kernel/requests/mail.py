"""Sends a mail or saves a draft. The envelope comes from recipients' handles alone, whatever the composer writes.

The checks are made on the tool's own words and attachments, before they are encoded.
"""

import time

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.gating import Writes
from lockgate.capabilities.handles import Claims, HandleRefused
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import Submit
from lockgate.capabilities.scopes import Access, MailScope
from lockgate.kernel.brokers.mail import smtp
from lockgate.kernel.brokers.mail.once import Attempt
from lockgate.kernel.call import Call
from lockgate.kernel.drivers import Driver, Driving, spooled_answer
from lockgate.kernel.permit import Permit
from lockgate.kernel.requests import imap
from lockgate.kernel.secrets import holds_mask
from lockgate.kernel.spool import Spool, holds_any

COPY_SECONDS = 20


async def submit(call: Call, request: Submit) -> Chunk:
    data, kernel = call.unstage_spool(request.data), call.context.kernel
    claims, scope = _present(call, request.handle, "send", "write", message=False)
    people = call.recipients(request.recipients)
    addresses = [one.address for one in people]
    if scope.access == "send" and not people:
        raise Refuse("failed", "A mail needs at least one recipient.")
    original = b"" if request.original is None else await _original(call, request.original)
    words = f"{request.subject}\n{request.body}".encode(errors="replace")
    permit = await call.permit(
        claims, scope, payload=Spool(words, b"\n", data, b"\n", original), to=[*dict.fromkeys(people)]
    )
    if holds_mask(data):
        reason = f"An attachment would be sent with {MASK} in place of a secret; send that file yourself."
        raise call.stop("mask", reason, ", ".join(addresses))
    question = Writes(
        form="mail", name="the mail", label=permit.label, target=", ".join(addresses), sent=words.decode()
    )
    await call.check_words(question, request.body.encode(errors="replace"))

    account = permit.grant.table.resources[scope.account]
    settings: JsonObject = {"account": account.settings, "recipients": [*addresses], "original_size": len(original)}
    settings |= {"subject": request.subject, "body": request.body, "utc_offset": time.localtime().tm_gmtoff}
    composer = Driver("lockgate.workers.composers.mail", {}, lambda grant, scope: settings)
    written = await spooled_answer(composer, Driving(call, claims, ()), Spool(original, data))
    fingerprint, bcc, message = _parts(written)
    copy = Spool(bcc, message)
    if scope.access == "write":
        await spooled_answer(imap.driver("outgoing", permit), Driving(call, claims, ()), copy)
        return Chunk(stream=0, data=b"", last=True)
    attempt = Attempt(kernel.store, call.context.session.id, imap.keyed_digest(kernel.state_path, fingerprint))
    await smtp.deliver(permit, kernel.secrets, message, attempt)
    uncopied = await _keep_copy(permit, Driving(call, claims, ()), copy) if "imap" in account.logins else ""
    return Chunk(stream=0, data=kernel.secrets.strike(uncopied).encode(), last=True)


def _parts(written: Spool) -> tuple[bytes, bytes, Spool]:
    first = written.split_at_nul()
    second = first and first[1].split_at_nul()
    if first is None or second is None or holds_any(second[1], [b"\0"]):
        raise Refuse("failed", "The composer wrote something that is not a mail. Nothing was sent.")
    return first[0], *second


def _present(call: Call, handle: str, *accesses: Access, message: bool) -> tuple[Claims, MailScope]:
    scope = (claims := call.present(handle)).scope
    if not isinstance(scope, MailScope) or scope.access not in accesses or (scope.message is not None) != message:
        what = "a message" if message else "a mailbox"
        raise call.stop("handle", f"That is not a handle to {what} with {' or '.join(accesses)} access.")
    return claims, scope


async def _original(call: Call, handle: str) -> Spool:
    """A reply has the mailbox's label, and the driver's word on who was on the message."""
    claims, scope = _present(call, handle, "reply", "read", message=True)
    permit = await call.permit(claims, scope)
    label = permit.grant.table.resources[scope.account].label
    call.has_read(permit.bounds.label or (label and label.model_copy(update={"readers": None})))
    return await spooled_answer(imap.driver("outgoing", permit), Driving(call, claims, ()), b"")


async def _keep_copy(permit: Permit, job: Driving, message: Spool) -> str:
    """Why there is none, if there is none. The mail has gone, so no failure here may look like a failure to send."""
    try:
        with trio.fail_after(COPY_SECONDS):
            await spooled_answer(imap.driver("outgoing", permit), job, message)
    except trio.TooSlowError:
        return f"It took longer than {COPY_SECONDS} s."
    except (Refuse, Failure, HandleRefused) as error:
        return str(error)
    return ""
