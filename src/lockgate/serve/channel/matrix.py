"""Matrix's client-server API, in one unencrypted room that the bot makes. It accepts no invitation."""

import contextlib
import dataclasses
import html
import itertools
import json
import re
from collections.abc import Sequence
from typing import Annotated
from urllib.parse import quote, urlencode

from pydantic import Field, JsonValue

from lockgate.capabilities.commands import MAX_DOCUMENT
from lockgate.client import UsageError
from lockgate.client.chat_channel import Link, Method
from lockgate.serve.channel.messenger import (
    EDITED,
    POLL_SECONDS,
    TOO_LARGE,
    TYPING_SECONDS,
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
from lockgate.serve.channel.quoting import split_quotes

BATCH, MAX_PAGES = 50, 40
_TYPES = ["m.room.message", "m.room.encrypted"]
_ACCOUNT = re.compile(r"@[!-9;-~]{1,200}:[\w.:\[\]-]{1,200}", re.ASCII)
_MEDIA = re.compile(r"mxc://([A-Za-z0-9\[][\w.:\[\]-]*/[\w-]+)", re.ASCII)
_QUOTATION = re.compile(r"<(blockquote|mx-reply)\b", re.IGNORECASE)
_ROOM_ADMIN = 100
_REASONS = {
    401: ": it rejected the token",
    **dict.fromkeys((301, 302, 307, 308), ": it redirects, and Lockgate connects only to the policy's url"),
}


class _Refusal(Received):
    errcode: Annotated[str, Field(pattern=r"^[A-Z_.]{1,64}$")] = ""
    retry_after_ms: Annotated[int, Field(ge=0, lt=2**63)] = 0


class _Account(Received):
    user_id: Id


class _Created(Received):
    room_id: Id


class _Target(Received):
    event_id: Id


class _Relation(Received):
    rel_type: str | None = None
    in_reply_to: _Target | None = Field(None, alias="m.in_reply_to")
    is_falling_back: bool = False


class _FileInfo(Received):
    size: int


class _Content(Received):
    msgtype: str = ""
    body: Text = ""
    formatted_body: Text = ""
    filename: Text | None = None
    url: Id | None = None
    info: JsonValue = None
    relation: _Relation = Field(_Relation(), alias="m.relates_to")
    forwarded: JsonValue = Field(None, alias="m.forwarded")
    forwarded_unstable: JsonValue = Field(None, alias="com.famedly.app.forwarded")


class _Event(Received):
    event_id: Id
    type: str
    sender: Id
    content: _Content


class _Timeline(Received):
    events: list[JsonValue] = Field(default_factory=list)
    limited: bool = False
    prev_batch: Id | None = None


class _Room(Received):
    timeline: _Timeline = _Timeline()


class _Rooms(Received):
    join: dict[str, _Room] = Field(default_factory=dict)


class _Sync(Received):
    next_batch: Id
    rooms: _Rooms = _Rooms()


class _Page(Received):
    chunk: list[JsonValue]
    end: Id | None = None


class _StateEvent(Received):
    type: str
    state_key: str
    content: dict[str, JsonValue]


class _State(Received):
    events: list[_StateEvent]


class Matrix:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._bot: Bot | None = None

    async def bot(self) -> Bot:
        if self._bot is None:
            account = decode(_Account, await self._call("GET", "v3/account/whoami")).user_id
            self._bot = Bot(account, account)
        return self._bot

    async def open_chat(self, account: str | None) -> str:
        """Phones make encrypted rooms. In this one only the bot may invite anyone or turn encryption on."""
        if account is None or not _ACCOUNT.fullmatch(account):
            raise UsageError("give your own Matrix account, as in: lockgate phone pair @me:example.org")
        if account == (await self.bot()).id:
            raise UsageError("that is the account of the policy's token; the bot needs an account of its own")
        room: JsonValue = {
            "name": "Lockgate",
            "preset": "private_chat",
            "is_direct": True,
            "invite": [account],
            "power_level_content_override": {"invite": _ROOM_ADMIN, "state_default": _ROOM_ADMIN},
            "initial_state": [{"type": "m.room.history_visibility", "content": {"history_visibility": "invited"}}],
        }
        return decode(_Created, await self._call("POST", "v3/createRoom", room)).room_id

    async def receive(self, chat: str | None, cursor: str) -> tuple[list[Incoming], str]:
        assert chat is not None
        nothing: JsonValue = {"not_types": ["*"]}
        wanted = {"types": _TYPES, "not_senders": [(await self.bot()).id], "limit": BATCH}
        room = {"rooms": [chat], "timeline": wanted, "state": nothing, "ephemeral": nothing, "account_data": nothing}
        query = {"filter": json.dumps({"room": room, "presence": nothing, "account_data": nothing})}
        query |= {"since": cursor, "timeout": str(POLL_SECONDS * 1_000)} if cursor else {}
        sync = decode(_Sync, await self._call("GET", f"v3/sync?{urlencode(query)}"))
        timeline = sync.rooms.join.get(chat, _Room()).timeline
        missed = await self._gap(chat, cursor, timeline.prev_batch, json.dumps(wanted)) if timeline.limited else []
        events = [one for raw in (*missed, *timeline.events[:BATCH]) if (one := well_formed(_Event, raw))]
        return [message for event in events if (message := await self._with_reply(chat, event))], sync.next_batch

    async def fault(self, chat: str, account: str) -> str | None:
        events = await self._call("GET", f"v3/rooms/{_part(chat)}/state")
        allowed = (account, (await self.bot()).id)
        for event in decode(_State, b'{"events": %b}' % events).events:
            match event.type, event.content:
                case "m.room.member", {"membership": "leave" | "ban"}:
                    if event.state_key == account:
                        return "the paired account has left the room"
                case "m.room.member", _ if event.state_key not in allowed:
                    return "a third account is in the room, or is invited"
                case "m.room.encryption", _:
                    return "the room is encrypted, and Lockgate cannot read it"
                case "m.room.history_visibility", {"history_visibility": "world_readable" | "shared"}:
                    return "the room's history is open to others"
                case "m.room.join_rules", content if content.get("join_rule") != "invite":
                    return "others can join the room"
        return None

    async def send(self, chat: str, message: Outgoing) -> None:
        """The server takes a second send under one id for the first."""
        blocks = []
        for quoted, lines in itertools.groupby(message.lines, lambda line: line.quoted):
            text = "<br>".join(html.escape(line.text).replace("  ", " \xa0") for line in lines)
            blocks.append(f"<blockquote>{text}</blockquote>" if quoted else f"<p>{text}</p>")
        content: JsonValue = {
            "msgtype": "m.text",
            "body": message.text,
            "format": "org.matrix.custom.html",
            "formatted_body": "".join(blocks),
            "m.mentions": {},
        }
        path = f"v3/rooms/{_part(chat)}/send/m.room.message/{_part(message.id)}"
        await self._call("PUT", path, content, message.sessions)

    async def typing(self, chat: str) -> None:
        path = f"v3/rooms/{_part(chat)}/typing/{_part((await self.bot()).id)}"
        await self._call("PUT", path, {"typing": True, "timeout": TYPING_SECONDS * 1_000})

    async def download(self, file: str) -> bytes:
        if not (media := _MEDIA.fullmatch(file)):
            raise ServerError("the file has no usable address", 400)
        return await self._call("GET", f"v1/media/download/{media[1]}")

    async def _gap(self, chat: str, start: str | None, end: str | None, wanted: str) -> list[JsonValue]:
        """A sync gives only the latest messages. These are the ones before them."""
        events: list[JsonValue] = []
        for _ in range(MAX_PAGES):
            query = {"dir": "f", "from": start, "to": end, "limit": BATCH, "filter": wanted}
            path = f"v3/rooms/{_part(chat)}/messages?{urlencode({key: one for key, one in query.items() if one})}"
            page = decode(_Page, await self._call("GET", path))
            events += page.chunk[:BATCH]
            if page.end in (None, start):
                break
            start = page.end
        return events

    async def _with_reply(self, chat: str, event: _Event) -> Incoming | None:
        """A reply need not repeat what it answers, so that is fetched."""
        message, relation = _incoming(chat, event), event.content.relation
        if message is None or message.unread or relation.in_reply_to is None or relation.is_falling_back:
            return message
        try:
            path = f"v3/rooms/{_part(chat)}/event/{_part(relation.in_reply_to.event_id)}"
            earlier = decode(_Event, await self._call("GET", path)).content
        except ServerError as error:
            if error.status == 429 or error.status >= 500:
                raise
            return message
        quoted = "\n\n".join(filter(None, (earlier.body, message.quoted)))
        return dataclasses.replace(message, quoted=quoted, file=message.file or earlier.url)

    async def _call(self, method: Method, path: str, body: JsonValue = None, sessions: Sequence[str] = ()) -> bytes:
        status, answer = await request(self._link, method, f"/_matrix/client/{path}", body, sessions)
        if status == 200:
            return answer
        refusal = _Refusal()
        with contextlib.suppress(ServerError):
            refusal = decode(_Refusal, answer)
        reason = f"the homeserver answered HTTP {status} {refusal.errcode}".rstrip()
        raise ServerError(reason + _REASONS.get(status, ""), status, refusal.retry_after_ms / 1_000)


def _part(name: str) -> str:
    return quote(name, safe="")


def _incoming(chat: str, event: _Event) -> Incoming | None:
    content, message = event.content, Incoming(event.event_id, chat, event.sender)
    if event.type == "m.room.encrypted":
        return dataclasses.replace(message, unread="That message is encrypted, and Lockgate cannot read it.")
    if not content.msgtype:
        return None  # It was deleted.
    if content.relation.rel_type == "m.replace":
        return dataclasses.replace(message, unread=EDITED)
    if (info := well_formed(_FileInfo, content.info)) and info.size > MAX_DOCUMENT:
        return dataclasses.replace(message, unread=TOO_LARGE)
    if content.msgtype in ("m.file", "m.image") and content.url is not None:
        # The body is the file's name, unless that is given apart.
        text, file = content.body if content.filename not in (None, content.body) else "", content.url
    elif content.msgtype == "m.text":
        text, file = content.body, None
    else:
        return dataclasses.replace(message, unread=UNSUPPORTED)
    words, quoted = split_quotes(text)
    unmarked_quote = not quoted and _QUOTATION.search(content.formatted_body)
    if unmarked_quote or content.forwarded is not None or content.forwarded_unstable is not None:
        words, quoted = "", text
    return dataclasses.replace(message, words=words, quoted=quoted, file=file)
