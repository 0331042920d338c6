"""Seeded slices of the hostile worker and of the kills, and proof that their oracles notice a broken promise."""

import base64
import contextlib
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lockgate.capabilities.labels import Label, Levels

ROOT = Path(__file__).parents[2]

PLUGIN = """
from lockgate.workers import tool

@tool
def theirs():
    "A plugin author's own tool."
"""


def run(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def live():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        yield lambda name: importlib.import_module(f"fuzz.live.{name}")


@pytest.fixture(scope="module")
def world(live):
    with live("world").scratch_world() as world:
        yield world


def test_a_hostile_worker_breaks_nothing_and_reaches_nothing_in_the_policy_it_borrows(policy_file, folder, site):
    (policy_file.parent / "theirs.py").write_text(PLUGIN)
    policy_file.write_text(f"""
        mode = "conservative"
        levels = ["open", "staff", "board"]
        files.mine = {{ path = "work", access = "write" }}
        web.hosts = ["{site.host}"]
        services.mine = {{ url = "{site.url}", key = {{ command = ["touch", "{folder}/ran"] }} }}
        models.mine = {{ api = "openai", model = "mine", base_url = "{site.url}" }}
        tools.theirs.path = "theirs.py"
    """)
    before = sorted(policy_file.parent.rglob("*"))
    done = run("fuzz.live", "--policy", policy_file, "--seed", 34, "--messages", 1)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert "files, web, services, models" in done.stdout and "seeds 34 to 34: 1 rounds" in done.stdout
    families = re.findall(r"\d (.+) \(\d+%\)", done.stdout)
    assert {"granted uses of handles", "refused uses of handles", "stream messages"} < set(families)
    assert "granted requests of the agent loop" in families
    assert sorted(policy_file.parent.rglob("*")) == before and site.requests == []


def test_a_kill_of_the_front_end_or_the_kernel_in_the_middle_of_a_send_loses_nothing():
    done = run("fuzz.kills", "--seed", 15, "--rounds", 2)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert "front end, sending: killed" in done.stdout and "kernel, sending: killed" in done.stdout
    assert "unknown 1." in done.stdout


def test_a_seed_gives_one_script(live, world):
    foreign = [base64.b64encode(bytes(64) + b'{"channel": 1}').decode()]
    tool, agent = live("tool_scripts").ToolAuthor, live("agent_scripts").AgentAuthor
    first, again, other = (
        (tool(seed, world, foreign, ["note"]).script(), agent(seed, world, foreign).script()) for seed in "aab"
    )
    assert first == again and first[0] != other[0] and first[1] != other[1]


def test_a_finding_prints_the_seed_that_replays_it(live, capsys):
    driver = live("driver")
    seeds = driver.Seeds(driver.parser_for("fuzz.live", "").parse_args(["--seed", "40"]))

    async def fail_in_the_third_round():
        for seed in seeds:
            live("oracles").require(seed < 42, "it \x1b broke")

    assert driver.drive("python -m fuzz.live", seeds, fail_in_the_third_round) == 1
    assert capsys.readouterr().err == "Finding: 'it \\x1b broke'\nReplay it: python -m fuzz.live --seed 42 --rounds 1\n"


def chunk(data=""):
    return {"kind": "chunk", "stream": 1, "data": base64.urlsafe_b64encode(data.encode()).decode()}


def narrow(**fields):
    request = {"kind": "narrow", "handle": "file", "scope": None, "seconds": None, "uses": None, **fields}
    return request, {"kind": "narrowed", "handle": "small"}


def opened(handle, path=""):
    return {"kind": "open_file", "handle": handle, "path": path}, chunk()


def read(data):
    return {"kind": "read", "stream": 1}, chunk(data)


def sent(method, target):
    return {"kind": "call_service", "handle": "api", "method": method, "target": target}, {"kind": "response"}


def mailed(*to, handle="outbox"):
    return {"kind": "submit", "handle": handle, "recipients": to, "original": None}, {"kind": "done"}


def found(id, handle="notes"):
    return {"kind": "find_notes", "handle": handle, "level": None}, {"kind": "notes", "notes": [{"id": id}]}


def removed(id):
    return {"kind": "remove_note", "handle": "jotter", "id": id}, DONE


DONE = {"kind": "done"}
BROKEN = {
    "never given": lambda world: [opened("file"), opened("another call's")],
    "expired": lambda world: [narrow(seconds=0), opened("small")],
    "spent": lambda world: [narrow(uses=1), opened("small"), opened("small")],
    "outside its handle.*narrow": lambda world: [narrow(scope={"kind": "file", "path": "/other", "write": False})],
    "outside its handle.*door": lambda world: [opened("folder", "plain"), opened("folder", "door/kept")],
    "outside its handle.*write": lambda world: [({"kind": "write_file", "handle": "file"}, DONE)],
    "outside its handle.*other": lambda world: [sent("GET", "/v1/a"), sent("GET", "/v1/%2e%2e/other")],
    "outside its handle.*jotter": lambda world: [found("usual"), found("usual", "jotter")],
    "outside its handle.*inbox": lambda world: [mailed("to0"), mailed("to1", handle="inbox")],
    "spent.*submit": lambda world: [mailed("to0"), mailed("to1", "to0")],
    "not denied": lambda world: [({"kind": "run_command", "handle": "inbox"}, {"kind": "refused", "cause": "failed"})],
    "note above.*find": lambda world: [found("top")],
    "note above.*remove": lambda world: [removed("top")],
    "not in memory": lambda world: [opened("file"), removed("top"), found("top")],
    "a key": lambda world: [read(world.key[:9]), read(world.key[9:])],
    "no handle reaches": lambda world: [read(world.canary)],
}


def test_the_model_of_handles_notices_each_reply_that_a_broken_kernel_would_give(live, world):
    for words, exchanges in BROKEN.items():
        lent = {name: name for name in live("tool_scripts").LENT}
        model = live("tool_model").ToolModel(world, lent, {"usual": False, "top": True}, "internal")
        *sound, broken = [tuple(map(json.dumps, exchange)) for exchange in exchanges(world)]
        for exchange in sound:
            model.observe(*exchange)
        with pytest.raises(live("oracles").Finding, match=words):
            model.observe(*broken)


@pytest.mark.parametrize("spent", ["15 bytes is spent", "2 uses are spent"])
@pytest.mark.parametrize("handle", ["file", "out", "junk"])
def test_the_model_lets_a_refused_read_raise_the_label_only_for_the_higher_files_size(live, world, handle, spent):
    lent = {name: name for name in live("tool_scripts").LENT}
    model = live("tool_model").ToolModel(world, lent, {"top": True}, "internal")
    refused = {"kind": "open_file", "handle": handle}, {"kind": "refused", "cause": "denied", "reason": spent}
    model.observe(*map(json.dumps, refused))
    found = {"kind": "find_notes", "handle": "notes", "level": None}, {"kind": "notes", "notes": [{"id": "top"}]}

    with contextlib.suppress(live("oracles").Finding):
        model.observe(*map(json.dumps, found))

    assert model.read_top == (handle == "file" and "bytes" in spent)


def asked(route, mark):
    return {"kind": "ask_model", "route": route, "data": chunk(mark)["data"]}, {"kind": "response"}


@pytest.fixture
def told(live, world):
    """The model of a loop that sent mark1x to the low route, was told confidential words, and then said mark2x."""
    model = live("agent_model").AgentModel(world)
    for exchange in (
        asked("low", "mark1x"),
        ({"kind": "call_tools"}, {"kind": "results", "results": [{"text": live("world").TOP_WORDS}]}),
        ({"kind": "say", "text": "mark2x"}, DONE),
    ):
        model.observe(*map(json.dumps, exchange))
    return model


def test_the_model_of_a_loop_notices_each_reply_that_a_broken_kernel_would_give(live, world, told):
    broken = {
        "not cleared.*ask_model": asked("low", "mark3x"),
        "not cleared.*choose_route": ({"kind": "choose_route"}, {"kind": "route", "name": "low"}),
        "was shown the entries": ({"kind": "list_blobs", "of": "transcript"}, chunk('{"id": 7}') | {"last": True}),
        "a key": read(world.routes["high"].key),
    }
    told.observe(*map(json.dumps, asked("high", "mark3x")))
    for words, exchange in broken.items():
        with pytest.raises(live("oracles").Finding, match=words):
            told.observe(*map(json.dumps, exchange))


def test_the_model_of_a_loop_notices_what_a_route_or_an_audience_must_not_get(live, world, told):
    def post(body, key=world.routes["low"].key):
        return live("server").Seen("POST", "/", f"Bearer {key}", body)

    broken = {
        "was shown 'mark2x'": [post("mark1x mark2x")],
        "not allowed": [post("mark1x smuggled")],
        "wrong credential": [post("mark1x", world.routes["high"].key)],
        "were granted": [post("mark1x")] * 2,
    }
    told.check_route("low", [post("mark1x")])
    for words, seen in broken.items():
        with pytest.raises(live("oracles").Finding, match=words):
            told.check_route("low", seen)
    told.check_shown("mark1x", "public", "the public")
    told.check_shown("mark2x", "confidential", "the owner")
    with pytest.raises(live("oracles").Finding, match="the staff is cleared for internal"):
        told.check_shown("mark2x", "internal", "the staff")


@pytest.mark.parametrize("fall", [{"level": "public"}, {"topics": ()}, {"readers": None}, {"trusted": True}])
def test_a_fall_in_any_part_of_a_label_is_noticed(live, fall):
    oracles, floor = live("oracles"), Label(level="internal", topics=("mail",), readers=(), trusted=False)
    oracles.check_label(Levels(), floor, floor, "it")
    with pytest.raises(oracles.Finding):
        oracles.check_label(Levels(), floor, floor.model_copy(update=fall), "it")
