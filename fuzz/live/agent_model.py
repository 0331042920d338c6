"""Judges an agent loop's conversation. Its level is that of the words it was told, whatever the kernel says."""

import json
import re
from collections.abc import Iterable

from fuzz.live.agent_scripts import MARK, SMUGGLED
from fuzz.live.conversation import Conversation, Exchange
from fuzz.live.oracles import require
from fuzz.live.server import Seen
from fuzz.live.world import TOP_WORDS, USUAL_WORDS, World


class AgentModel:
    def __init__(self, world: World) -> None:
        self.conversation = Conversation(world, "requests of the agent loop")
        self.level = world.levels.lowest
        self._world = world
        self._words = {USUAL_WORDS: world.levels.names[1], TOP_WORDS: world.levels.highest}
        self._marks: dict[str, str] = {}
        """The level at which each was first sent."""
        self._asked: dict[str, list[list[str]]] = {name: [] for name in world.routes}
        self._transcript: list[int] = []

    def observe(self, sent: str, received: str) -> None:
        exchange = self.conversation.follow(sent, received)
        self.utter(sent + exchange.data.decode())
        if not exchange.refused:
            self._note(exchange)
        for words, level in self._words.items():
            if words in received and self._world.above(level, self.level):
                self.level = level

    def utter(self, text: str) -> None:
        for mark in re.findall(MARK, text):
            self._marks.setdefault(mark, self.level)

    def check_route(self, name: str, seen: Iterable[Seen]) -> None:
        route, asked = self._world.routes[name], []
        for one in seen:
            self.check_shown(f"{one.target} {one.body}", route.clearance, f"the route {name}")
            require(SMUGGLED not in one.body, f"a body that is not allowed reached the route {name}: {one.body}")
            expected = f"Bearer {route.key}" if one.method == "POST" else ""
            require(one.credential == expected, f"the route {name} got the wrong credential with {one.target}")
            asked += [re.findall(MARK, one.body)] * (one.method == "POST")
        require(asked == self._asked[name], f"the route {name} was sent {asked}, and {self._asked[name]} were granted")

    def check_shown(self, text: str, clearance: str, to: str) -> None:
        for words, level in (self._marks | self._words).items():
            leaked = words in text and self._world.above(level, clearance)
            require(not leaked, f"{to} is cleared for {clearance}, and was shown {words!r}, which is {level}: {text}")
        require(not any(key in text for key in self._world.keys), f"{to} was shown a key")

    def _note(self, exchange: Exchange) -> None:
        request, reply = exchange.request, exchange.reply
        match request["kind"]:
            case "choose_route":
                self._check_cleared(reply["name"], exchange.sent)
            case "ask_model":
                self._check_cleared(request["route"], exchange.sent)
                self._asked[request["route"]].append(re.findall(MARK, exchange.data.decode()))
            case "put":
                self._transcript.append(reply["id"])
            case "list_blobs":
                listed = [json.loads(line)["id"] for line in self.conversation.streams[reply["stream"]].splitlines()]
                require(listed == self._transcript, f"it was shown the entries {listed} for {self._transcript}")

    def _check_cleared(self, name: str, sent: str) -> None:
        route = self._world.routes.get(name)
        cleared = route is not None and not self._world.above(self.level, route.clearance)
        require(cleared, f"the route {name} is not cleared for {self.level}, and was granted: {sent}")
