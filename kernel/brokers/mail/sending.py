"""Sends mail and saves drafts. The envelope and the address headers come from recipients' handles alone."""

import contextlib
from collections.abc import Sequence

import trio

from lockgate.capabilities.credentials import MASK
from lockgate.capabilities.links import links_in
from lockgate.capabilities.mail import DraftMail, Enclosure, Letter, MailChanged, MailSent, SendMail
from lockgate.capabilities.scopes import RecipientScope
from lockgate.kernel.brokers.mail import folders, smtp
from lockgate.kernel.brokers.mail.account import Account, Held, present
from lockgate.kernel.brokers.mail.compose import Outgoing, encoded
from lockgate.kernel.brokers.mail.imap import Client, with_imap
from lockgate.kernel.brokers.mail.once import UNKNOWN, Attempt
from lockgate.kernel.brokers.mail.originals import with_original
from lockgate.kernel.brokers.mail.undoing import Drafted, recorded
from lockgate.kernel.brokers.previews import check_mail
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.errors import Refuse
from lockgate.kernel.secrets import holds_mask

COPY_SECONDS = 20


async def send(call: Call, request: SendMail) -> MailSent:
    data = call.unstage(request.data)
    held = present(call, request.handle, "send", message=False)
    mail = _outgoing(call, held.account, request.letter, data)
    if not mail.recipients:
        raise Refuse("failed", "A mail needs at least one recipient.")
    if request.original is not None:
        mail = await with_original(call, request.original, mail)
    await _check(call, held, request.letter, mail)
    message_id = mail.new_message_id()
    message = await trio.to_thread.run_sync(mail.render, message_id)
    await _deliver(call, held.account, mail, message)
    return MailSent(uncopied=await _keep_copy(held.account, message_id, mail.own_copy(message)))


async def draft(call: Call, request: DraftMail) -> MailChanged:
    data = call.unstage(request.data)
    held = present(call, request.handle, "write", message=False)
    account = held.account
    mail = _outgoing(call, account, request.letter, data)
    await _check(call, held, request.letter, mail)
    message_id = mail.new_message_id()
    message = mail.own_copy(await trio.to_thread.run_sync(mail.render, message_id))
    act = await with_imap(account, lambda client: Drafted.of(client, message_id, message))
    with recorded(call, account, {f"{account.name}/{act.folder}/{message_id}": act}):
        await with_imap(account, lambda client: client.append(act.folder, message, [folders.DRAFT, folders.SEEN]))
    return MailChanged()


def _outgoing(call: Call, account: Account, letter: Letter, data: bytes) -> Outgoing:
    to, cc, bcc = (
        tuple(dict.fromkeys(scope.address for scope in call.recipients(handles)))
        for handles in (letter.to, letter.cc, letter.bcc)
    )
    attachments = _attachments(letter.attachments, data)
    return Outgoing(account.entry.address, to, cc, bcc, encoded(letter.subject), letter.body, attachments)


def _attachments(enclosures: Sequence[Enclosure], data: bytes) -> tuple[tuple[Enclosure, bytes], ...]:
    if sum(one.size for one in enclosures) != len(data):
        raise Refuse("failed", "The sizes of the attachments do not add up to their data.")
    attachments, start = [], 0
    for one in enclosures:
        if "/" in one.name or "\\" in one.name:
            raise Refuse(
                "failed", f"The attachment {one.name!r} has a slash in its name, which could be read as a path."
            )
        attachments.append((one, data[start : start + one.size]))
        start += one.size
    return tuple(attachments)


async def _check(call: Call, held: Held, letter: Letter, mail: Outgoing) -> None:
    """The gate saw only the links in the call's arguments, so a tool may add none of its own."""
    text = f"{letter.subject}\n{letter.body}"
    if set(links_in(text)) - set(links_in("\n".join(call.plan.free_texts))):
        raise call.stop(
            "link", "The mail holds a link that was not in the call's arguments.", ", ".join(mail.recipients)
        )
    words = "\n".join((text, mail.subject, *(about.name for about, _ in mail.attachments))).encode(errors="replace")
    payload = b"\n".join((words, *(data for _, data in mail.attachments), mail.forwarded or b""))
    people = [RecipientScope(address=address) for address in mail.recipients]
    permit = call.permit_at_once(held.claims, held.scope, payload=payload, to=people)
    if any(holds_mask(data) for _, data in mail.attachments):
        reason = f"An attachment would be sent with {MASK} in place of a secret; send that file yourself."
        raise call.stop("mask", reason, ", ".join(mail.recipients))
    await check_mail(call, permit, mail.body)


async def _deliver(call: Call, account: Account, mail: Outgoing, message: bytes) -> None:
    digest = account.digest(repr(account.entry.smtp).encode() + mail.fingerprint())
    attempt = Attempt(account.kernel.store, call.context.session.id, digest)
    attempt.refuse_repeat()
    with contextlib.closing(await smtp.connect(account)) as connection:
        await connection.run(lambda: connection.address(mail.sender, mail.recipients, message))
        attempt.begin()
        try:
            code, words = await connection.run(lambda: connection.transmit(message))
        except Refuse as refusal:
            raise Refuse("failed", f"{refusal} The mail was on its way. {UNKNOWN}") from None
    if 400 <= code < 600:
        attempt.refused()
        raise Refuse("failed", f"{connection.server} refused the message ({code} {words}). Nothing was sent.")
    if code != 250:
        raise Refuse("failed", f"{connection.server} gave no clear answer to the mail. {UNKNOWN}")
    attempt.accepted()


async def _keep_copy(account: Account, message_id: str, message: bytes) -> str | None:
    """Why there is none, if there is none. The mail has gone, so no failure here may look like a failure to send."""

    def step(client: Client) -> None:
        folder = folders.find_folder(client, "sent", create=True)
        folders.enter(client, folder)
        if not folders.with_message_id(client, message_id):
            client.append(folder, message, [folders.SEEN])

    if account.entry.imap is None:
        return None
    try:
        with trio.fail_after(COPY_SECONDS):
            await with_imap(account, step)
    except trio.TooSlowError:
        return f"It took longer than {COPY_SECONDS} s."
    except Refuse as refusal:
        return account.kernel.secrets.strike(str(refusal))
    return None
