"""Speaks a case's steps down a channel that has been taken over, in the framing of that kind of process."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import trio

from lockgate.capabilities.link import Act, Frame, decode_frame
from lockgate.capabilities.replies import PLAIN_CHUNK
from lockgate.fuzzing.findings import Finding
from lockgate.fuzzing.kernel.channels import GATE, IN_LINES, Channel, descriptors_of, framed, with_descriptors
from lockgate.fuzzing.kernel.scripts import Dice, Message
from lockgate.fuzzing.kernel.tap import WARDEN

PATIENCE = 90
"""Seconds. It is only ever used up on the way to a finding."""
SECONDS_FOR_A_PEER = 1
_AWAIT_A_PEER = ("receive", "read_program", "splice")
"""The kernel may rightly never answer these."""
_CONSULT_THE_GATE = ("perform", "start", "delegate", "await_answer", "discover")
_TAKE_STAGED = ("write_file", "call_service", "drive", "submit")
_PLACEHOLDER = re.compile(r'"<<(stream|versions):(\d+)>>"|<<(\w+)(?::(\d+))?>>')
_ALLOW = b'{"verdict": "allow", "rule": "fuzz", "reason": ""}'


class Names(dict[str, list[str]]):
    """What each placeholder stands for, as JSON without its quotes. A stream and versions replace the quotes too."""

    def add(self, name: str, *values: object) -> None:
        self.setdefault(name, []).extend(json.dumps(str(value))[1:-1] for value in values)

    def fill(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            name, back = match[1] or match[3], match[2] or match[4]
            values = self.get(name) or ["null" if name == "versions" else "0"]
            return values[-1 - int(back) % len(values)] if back else values[0]

        return _PLACEHOLDER.sub(value, text)


@dataclass(frozen=True)
class Exchange:
    request: Message
    reply: Message
    frame: bytes
    """The reply as it came."""
    data: bytes
    """The request's, after whatever was staged."""

    @property
    def refused(self) -> bool:
        return self.reply.get("kind") == "refused"

    @property
    def sent(self) -> str:
        return json.dumps(self.request)[:1_000]


class Stalled(Exception):
    """A request is rightly waiting for a peer that will never speak."""


class Conversation:
    """A worker's: one frame of JSON, and then its reply."""

    def __init__(self, channel: Channel, names: Names, observe: Callable[[Exchange], None]) -> None:
        self.channel, self._names, self._observe = channel, names, observe
        self._staged = b""
        self.in_order = False
        """Nothing that is sent from now on may overtake what was sent before."""

    async def play(self, steps: Iterable[Message], burst: int) -> bool:
        """Sends up to `burst` requests before it reads a reply. False if the kernel ended the conversation."""
        waiting: list[Message] = []
        for step in steps:
            alone = step["kind"] in _AWAIT_A_PEER or step["kind"] in _CONSULT_THE_GATE
            if (alone or "_wait" in step or len(waiting) >= burst) and not await self._exchange(waiting):
                return False
            waiting.append(self.filled(step))
            if alone and not await self._exchange(waiting):
                return False
        return await self._exchange(waiting)

    def filled(self, step: Any) -> Any:
        return json.loads(self._names.fill(text)) if "<<" in (text := json.dumps(step)) else step

    def encode(self, request: Message) -> bytes:
        body = framed(request["_body"].encode()) if "_body" in request else b""
        return self.frame(_for_the_wire(request)) + body

    def frame(self, message: bytes) -> bytes:
        return framed(message)

    def bend(self, seed: int, frame: bytes) -> bytes:
        return framed(self._bent(seed, frame[4:]))

    async def say_last(self, data: bytes, seed: int) -> None:
        await self.channel.send(data)

    async def reply(self) -> tuple[Message, bytes] | None:
        frame = await self.channel.receive()
        if frame is None:
            return None
        if frame[4] == 0:
            (stream, last), data = PLAIN_CHUNK.unpack_from(frame, 4), frame[4 + PLAIN_CHUNK.size :]
            chunk = {"kind": "chunk", "stream": stream, "data": base64.urlsafe_b64encode(data).decode(), "last": last}
            return chunk, frame
        reply = json.loads(frame[4:])
        # The proxy's replies come inside the next step of its one connection.
        return (reply["reply"] or {}) if reply.get("kind") == "step" else reply, frame

    def _bent(self, seed: int, message: bytes) -> bytes:
        return json.dumps(self.filled(Dice(seed).bent(json.loads(message or "null")))).encode()

    async def _exchange(self, requests: list[Message]) -> bool:
        if not requests:
            return True
        patient = requests[0]["kind"] not in _AWAIT_A_PEER
        with trio.move_on_after(PATIENCE if patient else SECONDS_FOR_A_PEER):
            await self.channel.send(b"".join(map(self.encode, requests)))
            while requests:
                if (answer := await self.reply()) is None:
                    return False
                self._follow(requests.pop(0), *answer)
            return True
        if patient:
            raise Finding("a request was never answered", json.dumps(requests[0]))
        raise Stalled

    def _follow(self, request: Message, reply: Message, frame: bytes) -> None:
        data = request.get("data", "").encode(errors="replace")
        if request["kind"] == "stage":
            self._staged += data
        elif request["kind"] in _TAKE_STAGED:
            data, self._staged = self._staged + data, b""
        if "stream" in reply and [str(reply["stream"])] != self._names.setdefault("stream", ["0"])[-1:]:
            self._names["stream"].append(str(reply["stream"]))
        elif "lapsed" in reply:
            self._names["versions"] = [json.dumps(reply)]
        elif reply.get("kind") == "stored":
            self._names.add("stored", reply["id"])
        elif request["kind"] == "store":
            self._names.add("digest", reply.get("value"))
        self._observe(Exchange(request, reply, frame, data))


class GateConversation(Conversation):
    """Its requests are made within the command that the real gate was carrying out."""

    FIRST_ID = 2**40

    def __init__(self, channel: Channel, names: Names, observe: Callable[[Exchange], None]) -> None:
        super().__init__(channel, names, observe)
        self._within, self._id = decode_frame(channel.held[0][4:]).within, self.FIRST_ID
        self.for_real_gate: list[bytes] = []

    def encode(self, request: Message) -> bytes:
        self._id += 1
        if request["kind"] == "reply":
            return Frame(Act.REPLY, self._within).encode()
        # The kernel may answer a later request before one that is sent with ASK.
        act = Act.ASK if request["kind"] in _CONSULT_THE_GATE and not self.in_order else Act.ASK_NOW
        body = request.get("_body", "").encode()
        frame = Frame(act, self._id, self._within, _for_the_wire(request), body).encode()
        if request["kind"] == "await_answer":  # Nobody will answer.
            frame += Frame(Act.CANCEL, self._id, self._within).encode()
        return frame

    def frame(self, message: bytes) -> bytes:
        self._id += 1
        return Frame(Act.ASK_NOW, self._id, self._within, message).encode()

    def bend(self, seed: int, frame: bytes) -> bytes:
        real: Frame = decode_frame(frame[4:])
        if real.body.startswith(b"{") and seed % 2:
            return real._replace(body=self._bent(seed, real.body)).encode()
        return real._replace(message=self._bent(seed, real.message)).encode()

    async def reply(self) -> tuple[Message, bytes] | None:
        while (data := await self.channel.receive()) is not None:
            frame = decode_frame(data[4:])
            if frame.act == Act.ASK and frame.within > self.FIRST_ID:
                await self.channel.send(Frame(Act.REPLY, frame.id, 0, _consent(json.loads(frame.message))).encode())
            elif frame.act in (Act.REPLY, Act.FAIL) and frame.id > self.FIRST_ID:
                reply = json.loads(frame.message) if frame.message.startswith(b"{") else {}
                return reply | {"kind": "refused"} if frame.act == Act.FAIL else reply, data
            else:
                self.for_real_gate.append(data)
        return None


class KeeperConversation(Conversation):
    """A line of JSON that holds a name and `arguments`, and then any `data`."""

    def encode(self, request: Message) -> bytes:
        data = request["data"].encode() if "data" in request else None
        line = json.dumps([[request["kind"], *request.get("arguments", ())], None if data is None else len(data)])
        return self.frame(line.encode()) + (data or b"")

    def frame(self, message: bytes) -> bytes:
        return message + b"\n"

    def bend(self, seed: int, frame: bytes) -> bytes:
        line, _, data = frame.partition(b"\n")
        (name, *values), size = json.loads(line)
        bent = json.loads(self._bent(seed, json.dumps(values).encode()))
        return self.frame(json.dumps([[name, *bent] if isinstance(bent, list) else bent, size]).encode()) + data

    async def reply(self) -> tuple[Message, bytes] | None:
        if (frame := await self.channel.receive()) is None:
            return None
        word, *values = json.loads(frame.partition(b"\n")[0])[0]
        return {"kind": "refused" if word == "error" else word, "value": values[0] if values else None}, frame


class WardenConversation(Conversation):
    """A program's warden only reports. Each report takes the descriptors of the real one that it replaces."""

    def frame(self, message: bytes) -> bytes:
        return message

    def bend(self, seed: int, frame: bytes) -> bytes:
        return with_descriptors(self._bent(seed, frame), descriptors_of(frame))

    async def say_last(self, data: bytes, seed: int) -> None:
        own = descriptors_of(self.channel.held[0])
        chosen = Dice(seed).pick(own, own, own, own[::-1], own[1:], [*own, *own], ())
        await self.channel.send(with_descriptors(data, chosen))

    async def reply(self) -> tuple[Message, bytes] | None:
        return None if (word := await self.channel.receive()) is None else ({"kind": word.decode()}, word)


def conversation_on(channel: Channel, names: Names, observe: Callable[[Exchange], None]) -> Conversation:
    kinds: dict[str | None, type[Conversation]] = {GATE: GateConversation, WARDEN: WardenConversation}
    kinds |= dict.fromkeys(IN_LINES, KeeperConversation)
    return kinds.get(channel.process, Conversation)(channel, names, observe)


def _for_the_wire(request: Message) -> bytes:
    fields = {name: value for name, value in request.items() if name[0] != "_"}
    if "data" in fields:
        fields["data"] = base64.urlsafe_b64encode(fields["data"].encode(errors="replace")).decode()
    return json.dumps(fields).encode()


def _consent(question: Message) -> bytes:
    labels: Sequence[object] = question.get("labels", ())
    return _ALLOW if question["kind"] in ("use", "writes") else b"\1" * len(labels)
