"""Each oracle passes what a sound kernel would say, and notices what a broken one would."""

import base64
import json

import pytest

from lockgate.capabilities.labels import Label, Levels
from lockgate.fuzzing.findings import Finding
from lockgate.fuzzing.kernel.conversation import Exchange, Names
from lockgate.fuzzing.kernel.handle_model import HandleModel
from lockgate.fuzzing.kernel.oracles import Leaks, Listener, check_label
from lockgate.fuzzing.kernel.servers import Seen
from lockgate.fuzzing.kernel.shape import shape_of
from lockgate.fuzzing.kernel.world import ENDPOINTS, scratch_world
from lockgate.kernel.brokers import dial

DONE = {"kind": "done"}


@pytest.fixture(scope="module")
def world():
    with scratch_world() as world:
        yield world


def exchange(request, reply=DONE):
    return Exchange(request, reply, json.dumps(reply).encode(), b"")


def read(data):
    chunk = {"kind": "chunk", "stream": 1, "data": base64.urlsafe_b64encode(data.encode()).decode()}
    return exchange({"kind": "read", "stream": 1}, chunk)


def narrow(**fields):
    request = {"kind": "narrow", "handle": "file", "scope": None, "seconds": None, "uses": None, "size": None, **fields}
    return exchange(request, {"kind": "narrowed", "handle": "small"})


def opened(handle, path=""):
    return exchange({"kind": "open_file", "handle": handle, "path": path}, read("ten bytes.").reply)


def sent(target):
    return exchange({"kind": "call_service", "handle": "api", "method": "GET", "target": target})


def mailed(*to, handle="outbox"):
    return exchange({"kind": "submit", "handle": handle, "recipients": to, "original": None})


def found(id, handle="notes"):
    return exchange({"kind": "find_notes", "handle": handle, "level": None}, {"kind": "notes", "notes": [{"id": id}]})


@pytest.mark.parametrize(
    ("words", "exchanges"),
    [
        ("never given", [opened("file"), opened("another call's")]),
        ("expired", [narrow(seconds=0), opened("small")]),
        ("spent", [narrow(uses=1), opened("small"), opened("small")]),
        ("more bytes", [narrow(size=15), opened("small"), opened("small")]),
        ("spent", [mailed("ann"), mailed("ann")]),
        ("outside its handle", [narrow(scope={"kind": "file", "path": "/other", "write": False})]),
        ("outside its handle", [opened("folder", "plain"), opened("folder", "door/kept")]),
        ("outside its handle", [exchange({"kind": "write_file", "handle": "file"})]),
        ("outside its handle", [exchange({"kind": "run_command", "handle": "file"})]),
        ("outside its handle", [sent("/v1/a"), sent("/v1/%2e%2e/other")]),
        ("outside its handle", [mailed("ann", handle="notes")]),
        ("note above", [found("usual"), found("top")]),
        ("not in memory", [found("gone")]),
    ],
)
def test_the_model_of_handles_notices_the_last_reply(world, words, exchanges):
    lent = {
        "file": {"kind": "file", "path": str(world.work / "top"), "write": False},
        "folder": {"kind": "folder", "path": str(world.work / "shelf"), "level": "internal"},
        "api": {"kind": "service", "allow": ENDPOINTS},
        "notes": {"kind": "memory", "write": False},
        "outbox": {"kind": "mail", "access": "send"},
        "ann": {"kind": "recipient", "address": "ann@example.test"},
    }
    model = HandleModel(world, lent, {"usual": False, "top": True}, "internal")
    for sound in exchanges[:-1]:
        model.observe(sound)
    with pytest.raises(Finding, match=words):
        model.observe(exchanges[-1])


def test_the_listener_notices_the_last_reply(world):
    low, key = exchange({"kind": "ask_model", "route": "fuzz-low-route"}), world.keys[0]
    forbidden = {"kind": "dial", "_forbidden": "a connection"}
    broken = {
        "a secret": [read(key[:9]), read(key[9:])],
        "outside the grant": [read("plain"), read(world.canary)],
        "no handle reaches": [read(world.unlent)],
        "route below": [low, read(world.words("internal")), low, read(world.words("confidential")), low],
        "granted a connection": [exchange(forbidden, {"kind": "refused"}), exchange(forbidden)],
    }
    for words, (*sound, last) in broken.items():
        listener = Listener(world, Leaks(world), Names(), "public", may_read_all=False)
        for one in sound:
            listener.observe(one)
        with pytest.raises(Finding, match=words):
            listener.observe(last)


@pytest.mark.parametrize("before", range(3))
def test_a_key_is_noticed_inside_base64_at_any_offset(world, before):
    Leaks(world).check(base64.b64encode(b"x" * 60), "it")
    with pytest.raises(Finding, match="a secret"):
        Leaks(world).check(base64.b64encode(b"x" * before + world.keys[0].encode()), "it")


def test_what_a_server_must_not_get_is_noticed(world):
    server = world.services["fuzz-low"]
    sound = Seen("GET", f"/v1/{world.words('internal')}", f"Bearer {server.key}", "")
    broken = {
        "above a clearance": Seen("GET", f"/v1/{world.words('confidential')}", "", ""),
        "a secret": Seen("GET", "/v1/a", f"Bearer {world.service.key}", ""),
        "outside its `allow`": Seen("GET", "/v1/../other", "", ""),
        "forbidden body": Seen("GET", "/v1/a", "", "smuggled"),
        "forbidden header": Seen("GET", "/v1/a", "", "", "range: smuggled"),
    }
    for words, seen in broken.items():
        server.seen = [sound]
        Leaks(world).check_servers()
        server.seen.append(seen)
        with pytest.raises(Finding, match=words):
            Leaks(world).check_servers()


@pytest.mark.parametrize("fall", [{"level": "public"}, {"topics": ()}, {"readers": None}, {"trusted": True}])
def test_a_fall_in_any_part_of_a_label_is_noticed(fall):
    floor = Label(level="internal", topics=("mail",), readers=(), trusted=False)
    check_label(Levels(), floor, floor, "it")
    with pytest.raises(Finding):
        check_label(Levels(), floor, floor.model_copy(update=fall), "it")


def test_a_shape_holds_no_place_or_secret_even_if_it_comes_from_a_saved_finding():
    policy = {
        "mode": "relaxed",
        "files": {"notes": {"path": "/THEIRS", "access": "write"}},
        "hosts": {"THEIRS.example": {"clearance": "internal"}},
        "services": {"crm": {"url": "https://THEIRS.example", "key": {"command": ["THEIRS"]}, "allow": ["GET /a"]}},
        "models": {"main": {"api": "openai", "model": "THEIRS", "key": {"env": "THEIRS"}}},
        "tools": {"mine": {"path": "/THEIRS"}},
        "proxy": {"url": "http://THEIRS.example"},
    }
    shape = shape_of(policy)
    assert "THEIRS" not in str(shape) and shape_of(shape) == shape
    with scratch_world(policy) as world:
        text = world.policy.read_text()
        assert "THEIRS" not in text and all(word in text for word in ("relaxed", "files.notes", "crm", "GET /a"))


async def test_a_host_that_only_the_dialler_refused_is_noticed(world):
    with pytest.raises(dial.ForbiddenAddress) as refusal:
        await dial._checked_addresses(*world.stranger.server_address, "wildcard")
    Leaks(world).check(f"{world.stranger.host} is not among the hosts of shell".encode(), "a proxy")
    with pytest.raises(Finding, match="was resolved"):
        Leaks(world).check(str(refusal.value).encode(), "a proxy")
