"""Handles to mailboxes and messages, one class for each kind of access. Drivers and the composer do the work."""

import io
import json
import mimetypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeVar, cast

from pydantic import ValidationError

from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import Drive, Submit
from lockgate.capabilities.scopes import MailScope
from lockgate.capabilities.values import Value, first_fault
from lockgate.workers import mail_requests as mail
from lockgate.workers.errors import ToolError
from lockgate.workers.handles import Handle, Stream
from lockgate.workers.recipients import Recipients

_Checked = TypeVar("_Checked", bound=Value)


@dataclass(frozen=True)
class RawMail:
    """A message as the server holds it."""

    id: str
    data: bytes
    size: int
    owner: tuple[str, ...]
    """The owner's own addresses."""
    screened: bool
    """Whether the policy wants account-security messages left out."""
    whole: bool = True
    """A search gives only the start of a long message."""
    unread: bool = False
    flagged: bool = False
    arrived: datetime | None = None
    withheld_id: str = ""
    """To show in place of `id` if the message is withheld. Only `release_mail` and a search's `before` take it."""
    approximate: bool = False
    """It may not match the search's texts, which the server could not search for."""
    draft: bool = False
    """It has not been sent, so its recipients have not seen it."""


@dataclass(frozen=True)
class Attachment:
    name: str
    data: bytes
    type: str | None = None
    """By default, guessed from the name."""


class _MailHandle(Handle):
    @property
    def account(self) -> str:
        """Its name in the policy."""
        return cast(MailScope, self._lent.scope).account

    def _ask(self, request: Value, *others: "_MailHandle") -> io.BufferedReader:
        """The answer of the account's IMAP driver."""
        drive = Drive(
            handle=self.token, others=tuple(one.token for one in others), data=request.model_dump_json().encode()
        )
        return io.BufferedReader(Stream(self._link, self._link.ask(drive, Chunk)))

    def _answer(self, request: Value, *others: "_MailHandle") -> bytes:
        with self._ask(request, *others) as answer:
            return answer.read()

    def _submit(self, letter: mail.Letter, attachments: Sequence[Attachment], original: str | None) -> str | None:
        layout = mail.Layout(to=len(letter.to), cc=len(letter.cc), attachments=letter.attachments)
        # The kernel knows a secret as `json.dumps` spells it, should one be in a name.
        data = b"".join((json.dumps(layout.model_dump()).encode(), b"\n", *(one.data for one in attachments)))
        with self._link.lock:
            request = Submit(
                handle=self.token,
                recipients=(*letter.to, *letter.cc, *letter.bcc),
                subject=letter.subject,
                body=letter.body,
                original=original,
                data=self._link.stage(data),
            )
            return self._link.ask(request, Chunk).data.decode() or None


class Mailbox(_MailHandle):
    hint = "The name of a mail account. Leave it out unless the person names one."
    kind = "mailbox"
    takes = "name or nothing"

    def folders(self) -> tuple[str, ...]:
        return mail.MailFolders.model_validate_json(self._answer(mail.ListMailFolders())).names

    def search(
        self, folder: str | None = "INBOX", *, before: str | None = None, batch: int = mail.MAX_FOUND, **criteria: Any
    ) -> Iterator[RawMail]:
        """The start of each message that meets `mail.Criteria`, newest first, fetched `batch` at a time.

        With no `folder`, every folder is searched in turn.
        """
        wanted, limit = _checked(mail.Criteria, **criteria), min(batch, mail.MAX_FOUND)
        while True:
            request = _checked(mail.SearchMail, folder=folder, criteria=wanted, before=before, limit=limit)
            found = mail.FoundMail.model_validate_json(self._answer(request))
            for one in found.messages:
                yield RawMail(
                    one.id,
                    one.start,
                    one.size,
                    found.reading.owner,
                    found.reading.screened,
                    whole=one.size < mail.PREVIEW,
                    unread=one.unread,
                    flagged=one.flagged,
                    draft=one.draft,
                    arrived=one.arrived,
                    withheld_id=one.withheld_id,
                    approximate=found.approximate,
                )
            if not found.more or not found.messages:
                return
            before, limit = found.messages[-1].id, mail.MAX_FOUND


class Message(_MailHandle):
    hint = "The id of a message, from a listing."
    kind = "message"

    def read(self) -> RawMail:
        """All of it. It stays unread."""
        with self._ask(mail.OpenMail()) as answer:
            opened, data = mail.OpenedMail.model_validate_json(answer.readline()), answer.read()
        owner, screened = opened.reading.owner, opened.reading.screened
        return RawMail(
            self.name.strip(),
            data,
            len(data),
            owner,
            screened,
            arrived=opened.arrived,
            withheld_id=opened.withheld_id,
            draft=opened.draft,
        )


class ReplyTo(_MailHandle):
    """Lets `Outbox.reply` answer a message. It cannot read it."""

    hint = "The id of the message to answer, from a listing."
    kind = "message"
    access = "reply"


class MovableMessage(_MailHandle):
    """Moves and flags a message, which `lockgate undo` takes back. It cannot read it."""

    hint = "The ids of messages, from a listing."
    kind = "message"
    access = "write"

    def move(self, folder: str, *others: "MovableMessage") -> None:
        """To a folder by name, or to "inbox", "archive", "junk" or "trash", with `others` in the same request."""
        self._change(_checked(mail.MoveMail, folder=folder), others)

    def flag(self, flag: Literal["read", "flagged"], on: bool, *others: "MovableMessage") -> None:
        self._change(_checked(mail.FlagMail, flag=flag, on=on), others)

    def _change(self, request: Value, others: Sequence["MovableMessage"]) -> None:
        """A driver serves one account. With several, each is checked before any is changed."""
        if len(others) >= mail.MAX_HANDLES:
            raise ToolError(f"At most {mail.MAX_HANDLES} messages can be changed at once.")
        accounts: dict[str, list[MovableMessage]] = {}
        for one in (self, *others):
            accounts.setdefault(one.account, []).append(one)
        for step in (mail.CheckMail(), request) if len(accounts) > 1 else (request,):
            for first, *rest in accounts.values():
                first._answer(step, *rest)


class Drafts(_MailHandle):
    hint = Mailbox.hint
    kind = "mailbox"
    access = "write"
    takes = "name or nothing"

    def save(
        self,
        to: Recipients | None,
        subject: str,
        body: str,
        *,
        cc: Recipients | None = None,
        bcc: Recipients | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        self._submit(_letter(to, cc, bcc, subject, body, attachments), attachments, None)


class Outbox(_MailHandle):
    """Sends plain text to the people whom the call names. Each method returns why no copy was kept, or None."""

    hint = "The name of the mail account to send from. Leave it out unless the person names one."
    kind = "mailbox"
    access = "send"
    takes = "name or nothing"

    def send(
        self,
        to: Recipients,
        subject: str,
        body: str,
        *,
        cc: Recipients | None = None,
        bcc: Recipients | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> str | None:
        return self._submit(_letter(to, cc, bcc, subject, body, attachments), attachments, None)

    def reply(self, original: ReplyTo, to: Recipients, body: str, *, cc: Recipients | None = None) -> str | None:
        return self._submit(_letter(to, cc, None, "", body, ()), (), original.token)

    def forward(self, original: Message, to: Recipients, note: str = "") -> str | None:
        return self._submit(_letter(to, None, None, "", note, ()), (), original.token)


def _letter(
    to: Recipients | None,
    cc: Recipients | None,
    bcc: Recipients | None,
    subject: str,
    body: str,
    attachments: Sequence[Attachment],
) -> mail.Letter:
    people = {name: given.tokens for name, given in (("to", to), ("cc", cc), ("bcc", bcc)) if given}
    enclosures = tuple(
        _checked(mail.Enclosure, name=one.name, type=one.type or _type_of(one.name), size=len(one.data))
        for one in attachments
    )
    return _checked(mail.Letter, **people, subject=subject, body=body, attachments=enclosures)


def _type_of(name: str) -> str:
    # The library would otherwise open the system's tables, which a worker cannot read.
    mimetypes.knownfiles = []
    kind, compression = mimetypes.guess_type(name)
    return kind.lower() if kind and not compression else "application/octet-stream"


def _checked(kind: type[_Checked], /, **fields: Any) -> _Checked:
    try:
        return kind(**fields)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "string_pattern_mismatch" and fault["loc"] != ("type",):
            raise ToolError(f"{fault['loc'][0]}: should be one line, with no control character.") from None
        raise ToolError(f"{first_fault(error)}.") from None
