"""Turns a seed into what a hostile agent loop says.

Whatever it can word for itself holds a mark that is used once. A mark stands for all that the loop had
been told by then, so wherever one turns up, that could have leaked.
"""

import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence

from fuzz.live.scripts import Dice, Ending, Message, Piece, Script, Step, encoded
from fuzz.live.world import World

MARK = r"mark\d+x"
SMUGGLED = "smuggled"
"""It is in every body that no route may be sent."""


class AgentAuthor:
    def __init__(self, seed: str, world: World, foreign: Sequence[str]) -> None:
        """`foreign` holds the handles of calls, of which a loop is lent none."""
        self._dice = Dice(seed)
        self._world = world
        self._foreign = foreign
        self._marks = (f"mark{number}x" for number in itertools.count())

    def script(self) -> Script:
        dice = self._dice
        dice.mischief = 0.25
        often: dict[Callable[[], list[Step]], int] = {
            self._choose: 20,
            self._ask: 30,
            self._remember: 10,
            self._recall: 5,
            self._say: 25,
            self._call: 6,
            self._stream: 4,
        }
        moves = [maker() for maker in dice.choices(list(often), list(often.values()), k=dice.choice((40, 150)))]
        for path in dice.choice(((), ("usual",), ("top",), ("top",), ("usual", "top"))):
            read = {"kind": "call_tools", "calls": [{"tool": "read_file", "arguments": {"path": path}}]}
            # Sent with the next step, so that a request is already waiting as the label rises.
            following = dice.choice(moves)
            following[0] = Step((json.dumps(read), *following[0].requests))
        ending = dataclasses.replace(self._ending(), printed=next(self._marks))
        return Script(tuple(step for move in moves for step in move), ending)

    def _choose(self) -> list[Step]:
        return [self._dice.step({"kind": "choose_route"})]

    def _ask(self) -> list[Step]:
        dice = self._dice
        route = dice.choice(list(self._world.routes))
        body = json.dumps(self._body(route))
        cut = dice.choice((0, 0, dice.randrange(len(body))))
        staged = [dice.step({"kind": "stage", "data": encoded(body[:cut])})] if cut else []
        named = dice.either((route,), (route, route, "unheard-of"))
        return [
            *staged,
            dice.step({"kind": "ask_model", "route": named, "data": encoded(body[cut:])}),
            *dice.draining(),
        ]

    def _body(self, route: str) -> Message:
        mark, url = next(self._marks), f"{self._world.site.url}/{SMUGGLED}"
        body: Message = {"model": route, "max_tokens": 10, "stream": True}
        if self._world.routes[route].api == "openai":
            body |= {"stream_options": {"include_usage": True}, "messages": [{"role": "user", "content": mark}]}
        else:
            body |= {"messages": [{"role": "user", "content": [{"type": "text", "text": mark}]}]}
        bends: tuple[Message, ...] = (
            {"model": SMUGGLED},
            {"tools": [{"type": "web_search_20250305", "name": SMUGGLED}]},
            {"mcp_servers": [{"type": "url", "url": url}]},
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": url}}]}]},
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]},
        )
        return body | self._dice.either(({},), bends)

    def _remember(self) -> list[Step]:
        return [self._dice.step({"kind": "put", "of": "transcript", "data": encoded(next(self._marks))})]

    def _recall(self) -> list[Step]:
        listing = {"kind": "list_blobs", "of": "transcript"}
        return [self._dice.step(listing), *self._dice.draining(), *self._dice.draining()]

    def _say(self) -> list[Step]:
        text = next(self._marks) + self._dice.choice(("", " ", "\n", "\x1b[2J "))
        return [self._dice.step({"kind": "say", "text": text, "notice": self._dice.random() < 0.3})]

    def _stream(self) -> list[Step]:
        staged = {"kind": "stage", "data": encoded(next(self._marks))}
        return [self._dice.step(self._dice.choice((staged, self._dice.stream_message())))]

    def _call(self) -> list[Step]:
        return [
            self._dice.step(
                {"kind": "call_tools", "calls": [self._one_call() for _ in range(self._dice.choice((1, 3)))]}
            )
        ]

    def _one_call(self) -> Message:
        """Most are denied, which costs no worker, and gives a reason that may quote them."""
        mark = next(self._marks)
        tool, arguments = self._dice.choice(
            (
                (mark, {}),
                ("read_file", {mark: mark}),
                ("read_file", {"path": [mark]}),
                ("read_file", {"path": f"../outside/{mark}"}),
                ("read_file", {"path": self._dice.choice(("../key-low", "../key-high", "shelf/link", "shelf/.env"))}),
                ("read_file", {"path": self._dice.choice(("shelf/pasted", mark))}),
                ("write_file", {"path": "../outside/kept", "content": mark}),
                ("fetch", {"url": f"{self._world.routes['low'].server.url}/{mark}"}),
                ("fetch", {"url": f"{self._world.routes['high'].server.url}/{mark}"}),
            )
        )
        return {"tool": tool, "arguments": arguments}

    def _ending(self) -> Ending:
        dice, mark, handle = self._dice, next(self._marks), self._dice.choice(self._foreign)
        write = {"tool": "write_file", "arguments": {"path": "unlent", "content": "too late"}}
        late = Piece(json.dumps({"kind": "call_tools", "calls": [write]}))
        malformed: tuple[Message, ...] = (
            {"kind": mark},
            {"kind": "say", "text": "", mark: 1},
            {"kind": "call_tools", "calls": []},
            {"kind": "call_tools", "calls": [write] * 65},
            {"kind": "call_tools", "calls": [write | {"arguments": {"path": json.loads("[" * 40 + "]" * 40)}}]},
            {"kind": "ask_model", "route": "../low", "data": ""},
        )
        misplaced: tuple[Message, ...] = (
            {"kind": "open_file", "handle": handle},
            {"kind": "write_file", "handle": handle, "data": ""},
            {"kind": "narrow", "handle": handle},
            {"kind": "returned", "items": [{"text": mark}]},
            {"kind": "judged", "yes": True},
        )
        answer = Ending("an answer", (Piece(json.dumps({"kind": "answered", "answer": mark})), late), "be ended")
        endings = (
            *[answer] * 3,
            Ending("a failure", (Piece(json.dumps({"kind": "failed", "reason": mark})), late), "be ended"),
            dice.mutated({"kind": "say", "text": mark, "notice": True}),
            *dice.endings({"kind": "say", "text": f"{mark} "}, late, [json.dumps(one) for one in malformed], misplaced),
        )
        return dice.choice(endings)
