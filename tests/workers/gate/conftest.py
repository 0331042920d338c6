"""The pure gate, with no kernel: a state to drive, and short ways to build what it is asked."""

import pytest

from lockgate.capabilities.events import Standing
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.links import links_in
from lockgate.workers.gate.apply import Decided, Received, Said, apply
from lockgate.workers.gate.covers import cover_of
from lockgate.workers.gate.decide import decide
from lockgate.workers.gate.values import Destination, History, Request, State, Terms

LEVELS = Levels()


class Gate:
    def __init__(self, mode="balanced", said="Deal with my mail", *, ceiling="confidential", rules=(), standing=()):
        terms = Terms(mode, LEVELS, ceiling, tuple(standing), tuple(rules))
        self.state = State(terms, History(label=Label(level="public")))
        if said:
            self.apply(Said(said))

    def apply(self, *events):
        for event in events:
            self.state = apply(self.state, event)
        return self

    def read(self, level="internal", *, text="", topics=("mail",), **label):
        return self.apply(Received("a source", LEVELS.label("a source", level, topics=topics, **label), links_in(text)))

    def ruling(self, *destinations, tool="send_mail", text="", digest="call", **fields):
        request = Request(tool=tool, digest=digest, destinations=destinations, links=links_in(text), **fields)
        ruling = decide(self.state, request)
        self.apply(Decided(request, ruling.verdict == "allow"))
        return ruling

    def call(self, *destinations, **fields):
        ruling = self.ruling(*destinations, **fields)
        return ruling.verdict, ruling.rule


class Make:
    @staticmethod
    def person(name="eve@example.com", clearance="internal", **fields):
        return Destination(kind="person", name=name, effect="send", clearance=clearance, **fields)

    @staticmethod
    def page(url="https://example.com/a", effect="fetch", clearance="internal", **fields):
        return Destination(kind="host", name=url.split("/")[2], effect=effect, clearance=clearance, exact=url, **fields)

    @staticmethod
    def service(name="weather", effect="fetch", **fields):
        return Destination(kind="service", name=name, effect=effect, clearance="internal", **fields)

    @staticmethod
    def file(path="/notes/a.md", owned=True, **fields):
        return Destination(
            kind="store", name="/notes", effect="write", clearance="confidential", exact=path, owned=owned, **fields
        )

    @staticmethod
    def unknown():
        return Destination(kind="unknown", name="anywhere", effect="send", clearance="internal")

    @staticmethod
    def answer(destination, choice="always", level="internal", topics=("mail",), tool="send_mail"):
        cover = dict(cover_of(tool, destination))
        return Standing(**cover, id="1", choice=choice, level=level, topics=topics, session=None, until=None)


@pytest.fixture
def gate():
    return Gate


@pytest.fixture
def make():
    return Make


@pytest.fixture(params=["conservative", "balanced", "relaxed"])
def mode(request):
    return request.param
