"""Telegram's Bot API, by long polling."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Generic, TypeVar

from pydantic import Field, JsonValue

from lockgate.capabilities.chat_channel import TOKEN_IN_PATH
from lockgate.capabilities.commands import MAX_DOCUMENT
from lockgate.client import LockgateError, UsageError
from lockgate.client.chat_channel import Link
from lockgate.serve.channel.messenger import (
    EDITED,
    POLL_SECONDS,
    TOO_LARGE,
    UNSUPPORTED,
    Bot,
    Id,
    Incoming,
    Outgoing,
    Received,
    ServerError,
    Text,
    decode,
    request,
    well_formed,
)
from lockgate.serve.channel.quoting import split_quotes, utf16_length

BATCH = 50
_QUOTES = ("blockquote", "expandable_blockquote", "pre")
_FILE_PATH = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)
_REASONS = {
    401: "it rejected the token",
    403: "the bot is blocked in that chat",
    404: "it does not know the token, or the file",
    409: "another program, or a webhook, takes this bot's messages",
}

Number = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Result = TypeVar("Result")


class _Answer(Received, Generic[Result]):
    result: Result


class _Wait(Received):
    retry_after: Number = 0


class _Refusal(Received):
    parameters: _Wait = _Wait()


class _User(Received):
    id: Number
    username: Annotated[str, Field(pattern=r"^\w{1,64}$")] | None = None


class _Chat(Received):
    id: Number
    type: str


class _Entity(Received):
    type: str
    offset: Annotated[int, Field(ge=0)]
    length: Annotated[int, Field(ge=0)]


class _File(Received):
    file_id: Id
    file_size: Number = 0
    file_path: Id | None = None


class _Content(Received):
    text: Text = ""
    caption: Text = ""
    document: _File | None = None
    photo: list[_File] = Field(default_factory=list)

    @property
    def file(self) -> str | None:
        """A photo comes in several sizes, the largest last."""
        found = self.document or next(reversed(self.photo), None)
        return found.file_id if found else None


class _Message(_Content):
    message_id: Number
    chat: _Chat
    sender: _User | None = Field(None, alias="from")
    entities: list[_Entity] = Field(default_factory=list)
    caption_entities: list[_Entity] = Field(default_factory=list)
    forward_origin: JsonValue = None
    forward_date: JsonValue = None
    via_bot: JsonValue = None
    reply_to_message: _Content | None = None
    quote: _Content | None = None


class _Press(Received):
    id: Id
    sender: _User = Field(alias="from")
    message: _Message
    data: Annotated[str, Field(max_length=64)]


class _Numbered(Received):
    update_id: Number


class _Update(_Numbered):
    message: _Message | None = None
    edited_message: _Message | None = None
    callback_query: _Press | None = None


class Telegram:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def bot(self) -> Bot:
        user = decode(_Answer[_User], await self._call("getMe", {})).result
        return Bot(str(user.id), f"@{user.username or user.id}")

    async def open_chat(self, account: str | None) -> None:
        if account is not None:
            raise UsageError("give no account for Telegram: whoever sends the code to the bot is paired")

    async def receive(self, chat: str | None, cursor: str) -> tuple[list[Incoming], str]:
        """An offset is kept only until it has been used: after a quiet week, Telegram numbers updates afresh."""
        wanted: dict[str, JsonValue] = {"allowed_updates": ["message", "edited_message", "callback_query"]}
        wanted |= {"limit": BATCH, "timeout": 0 if cursor else POLL_SECONDS}
        wanted |= {"offset": int(cursor)} if cursor else {}
        batch = decode(_Answer[list[JsonValue]], await self._call("getUpdates", wanted)).result[:BATCH]
        numbers = [one.update_id for raw in batch if (one := well_formed(_Numbered, raw))]
        updates = [one for raw in batch if (one := well_formed(_Update, raw))]
        for press in (one.callback_query for one in updates if one.callback_query):
            # This only stops the button's spinner.
            with contextlib.suppress(LockgateError):
                await self._call("answerCallbackQuery", {"callback_query_id": press.id})
        return [one for one in map(incoming, batch) if one], str(max(numbers) + 1) if numbers else ""

    async def fault(self, chat: str, account: str) -> None:
        """A private chat cannot gain a member."""

    async def send(self, chat: str, message: Outgoing) -> None:
        body: dict[str, JsonValue] = {
            "chat_id": int(chat),
            "text": message.text,
            "entities": list(_quotations(message)),
            "link_preview_options": {"is_disabled": True},
        }
        if message.replies:
            row: JsonValue = [{"text": reply, "callback_data": reply} for reply in message.replies]
            body["reply_markup"] = {"inline_keyboard": [row]}
        await self._call("sendMessage", body, message.sessions)

    async def typing(self, chat: str) -> None:
        await self._call("sendChatAction", {"chat_id": int(chat), "action": "typing"})

    async def download(self, file: str) -> bytes:
        path = decode(_Answer[_File], await self._call("getFile", {"file_id": file})).result.file_path
        if path is None or not _FILE_PATH.fullmatch(path):
            raise ServerError("Telegram gave no usable path for the file", 400)
        return _checked(*await request(self._link, "GET", f"/file/bot{TOKEN_IN_PATH}/{path}"))

    async def _call(self, method: str, body: JsonValue, sessions: Sequence[str] = ()) -> bytes:
        return _checked(*await request(self._link, "POST", f"/bot{TOKEN_IN_PATH}/{method}", body, sessions))


def _checked(status: int, body: bytes) -> bytes:
    if status == 200:
        return body
    wait = 0
    with contextlib.suppress(ServerError):
        wait = decode(_Refusal, body).parameters.retry_after
    raise ServerError(f"Telegram answered HTTP {status}: {_REASONS.get(status, 'it refused')}", status, wait)


def incoming(raw: JsonValue) -> Incoming | None:
    """None for an update that is malformed, or is not from a direct chat."""
    if (update := well_formed(_Update, raw)) is None:
        return None
    press = update.callback_query
    message = press.message if press else update.message or update.edited_message
    if message is None or message.chat.type != "private" or (user := (press or message).sender) is None:
        return None
    chat, sender = str(message.chat.id), str(user.id)
    if press is not None:
        return Incoming(f"press {press.id}", chat, sender, press.data)
    if update.message is None:
        return Incoming(f"edit {update.update_id}", chat, sender, unread=EDITED)
    id, text = f"{chat} {message.message_id}", message.text or message.caption
    if not text and message.file is None:
        return Incoming(id, chat, sender, unread=UNSUPPORTED)
    if message.document is not None and message.document.file_size > MAX_DOCUMENT:
        return Incoming(id, chat, sender, unread=TOO_LARGE)
    if any(mark is not None for mark in (message.forward_origin, message.forward_date, message.via_bot)):
        return Incoming(id, chat, sender, "", text, message.file)
    words, quoted = split_quotes(_with_quotes_marked(text, message.entities or message.caption_entities))
    replied = message.quote or message.reply_to_message or _Content()
    quoted = "\n\n".join(filter(None, (replied.text or replied.caption, quoted)))
    return Incoming(id, chat, sender, words, quoted, message.file or replied.file)


def _with_quotes_marked(text: str, entities: list[_Entity]) -> str:
    """Each line that a quotation touches gets Markdown's mark. Offsets count UTF-16 code units."""
    spans = [(one.offset, one.offset + one.length) for one in entities if one.type in _QUOTES]
    lines, start, after_quote = [], 0, False
    for line in text.split("\n"):
        end = start + utf16_length(line)
        quoted = any(first <= end and start < last for first, last in spans)
        lines.append(f"> {line}" if quoted else f"\n{line}" if after_quote else line)
        start, after_quote = end + 1, quoted
    return "\n".join(lines)


def _quotations(message: Outgoing) -> Iterator[JsonValue]:
    offset = 0
    for quoted, lines in itertools.groupby(message.lines, lambda line: line.quoted):
        length = utf16_length("\n".join(line.text for line in lines))
        if quoted:
            yield {"type": "blockquote", "offset": offset, "length": length}
        offset += length + 1
