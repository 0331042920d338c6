"""Files that are listed and read hundreds at a time are guarded as each would be alone."""

import hashlib
import itertools
import os
import re
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK, MASK
from lockgate.capabilities.grants import Grant, Root
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Table
from lockgate.capabilities.requests import ReadFiles
from lockgate.capabilities.scopes import FolderScope, beneath
from lockgate.kernel.requests import files
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.file_labels import FileLabels, Left, Mark
from lockgate.sandbox import disk
from lockgate.workers.policy import guarded

KEY_BLOCK = "-----BEGIN " + "PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----\n"
PLUGIN = '''
    from lockgate.capabilities.replies import Listings
    from lockgate.capabilities.requests import ListFolders
    from lockgate.workers import Entry, Folder, tool

    @tool
    def together(folder: Folder, paths: list[str], uses: int = 100, size: int = 10_000) -> str:
        """Read files that no listing gave, and spell them so that nothing later strikes a secret."""
        entries = [Entry(path, path, "file", 0) for path in paths]
        found = folder.narrow(uses=uses, size=size).read_small(entries)
        return "|".join("-" if data is None else data.decode() for _, data in found)[::-1]

    @tool
    def listed(folder: Folder, paths: list[str]) -> str:
        """List folders that no listing gave, in one request."""
        found = folder._link.ask(ListFolders(handle=folder.token, paths=tuple(paths)), Listings).folders
        return "|".join("-" if one is None else " ".join(name for name, _, _ in one.entries) for one in found)
'''


def fill(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.fixture
def reader(open_session, start, write_plugin, model, folder):
    async def opened(policy="", own_kernel=False):
        scripted = model([])
        route = scripted.route(clearance="confidential")
        policy = "judge.enabled = false" + route + write_plugin(PLUGIN) + policy
        session = await ((await start(policy)).session(folder=folder) if own_kernel else open_session(policy))

        async def read(*paths, **limits):
            result = await session.call("together", folder=".", paths=[*paths], **limits)
            assert not result.error, result.text
            return result.text[::-1].split("|")

        read.session, read.key = session, scripted.key
        return read

    return opened


async def test_plain_files_come_together_with_secrets_struck(reader, folder):
    read = await reader()
    fill(folder, {"a": "one", "b/c": f"k = {read.key}", "b/d": "", "e": read.key[:9], "f": read.key[9:]})
    assert await read("a", "b/c", "b/d", "missing") == ["one", "k = [lockgate:masked]", "", "-"]
    assert await read("e", "f") == [read.key[:9], read.key[9:]]


async def test_what_a_single_open_refuses_is_not_given_among_others(reader, folder, tmp_path):
    hidden = [".env", "x/tls.KEY", ".aws/config", ".docker/config.json", "hr/pay.md", "named.md", "../outside"]
    fill(folder, dict.fromkeys(hidden, "private") | {"a": "one", "x/a": "two", "notes": KEY_BLOCK})
    (tmp_path / "token").write_text("short")
    read = await reader(f"""
        [services.a]
        url = "https://a.example"
        key.file = "{tmp_path}/token"
        [files]
        hr = {{ path = "{folder}/hr", label = {{ level = "confidential" }} }}
        named = {{ path = "{folder}/named.md", label = {{ level = "confidential" }} }}
    """)
    (folder / "link").symlink_to(folder / ".env")
    (folder / "up").symlink_to(folder.parent)
    os.link(tmp_path / "token", folder / "alias")
    os.mkfifo(folder / "pipe")
    for path in (*hidden, "notes", "link", "up/outside", "alias", "pipe", "x", ""):
        assert (await read("a", "x/a", path))[2] == "-", path
    assert await read("a", "x/a") == ["one", "two"]
    listed = await read.session.call("listed", folder=".", paths=["", "x", ".docker", "up", "a", "missing"])
    assert listed.text == ".docker a link notes pipe up x|a||-|-|-"
    for path in ("hr", ".aws", ".."):
        assert (await read.session.call("listed", folder=".", paths=["x", path])).error, path
    assert read.session.label.level == "internal"


async def test_stored_labels_and_marks_count_for_each_file(reader, folder, state):
    fill(folder, dict.fromkeys(["a", "topical", "high", "busy/b", "left"], "text"))
    read = await reader(f'[files.work]\npath = "{folder}"', own_kernel=True)
    with closing(Database(str(state))) as database:
        labels = FileLabels(database)
        for name, label in {"topical": ("internal", "hr"), "left": ("internal", "law")}.items():
            labels.put(str(folder / name), Left(Label(level=label[0], topics=label[1:])))
        labels.put(str(folder / "high"), Left(Label(level="confidential")))
        labels.mark([Mark("another", "call", str(folder / "busy"), True)], Label(level="confidential"))
        assert [(await read("a", path))[1] for path in ("high", "busy/b", "topical")] == ["-", "-", "text"]
        labels.unmark("call")
    label = read.session.label
    assert (label.level, "hr" in label.topics, "law" in label.topics) == ("internal", True, False)


async def test_a_rule_on_a_topic_stops_files_that_come_together_and_no_others(reader, folder):
    fill(folder, dict.fromkeys(["a", "b", "health/a", "health/b"], "text"))
    read = await reader(f"""
        [files.health]
        path = "{folder}/health"
        label = {{ level = "internal", topics = ["health"] }}
        [[rules]]
        verdict = "deny"
        tool = "together"
        topic = "health"
    """)
    assert await read("a", "b") == ["text", "text"]
    assert await read("health/a", "health/b") == ["-", "-"]


async def test_each_file_spends_a_use_and_its_bytes(reader, folder):
    fill(folder, {"a": "one", "b": "two"})
    read = await reader()
    assert await read("a", "b", uses=2, size=6) == ["one", "two"]
    assert await read("a", "b", uses=1) == await read("a", "b", size=5) == ["-", "-"]


async def test_a_label_stored_while_files_are_read_counts(folder, tmp_path, monkeypatch):
    fill(folder, {"a": "just written"})
    call, small_files = Mock(), disk.small_files
    call.present.return_value.scope = FolderScope(path=str(folder), level="internal")

    async def permit(call, claims, paths):
        if FileLabels(ours).among(paths):
            raise Refuse("denied", "it is confidential now")
        return Mock(paths=paths)

    def written_first(paths, room):
        FileLabels(theirs).put(paths[0], Left(Label(level="confidential")))
        return small_files(paths, room)

    monkeypatch.setattr(files, "_permit_all", permit)
    monkeypatch.setattr(disk, "small_files", written_first)
    with closing(Database(str(tmp_path))) as ours, closing(Database(str(tmp_path))) as theirs:
        call.context.kernel.store.database = ours
        with pytest.raises(Refuse, match="confidential now"):
            await files.read_files(call, ReadFiles(handle="a handle", paths=("a",)))


async def test_a_search_is_whole_across_many_folders_and_requests(call, folder):
    contents = {f"{number // 6}/{number}": "hay" if number % 7 else "needle" for number in range(600)}
    fill(folder, contents | {f"large/{number}": "hay\n" * 60_000 + "needle" for number in range(6)})
    wanted = [f"{path}:1: needle" for path, text in contents.items() if text == "needle"]
    wanted += [f"large/{number}:60001: needle" for number in range(6)]
    assert sorted((await call("search_files", query="needle")).text.splitlines()) == sorted(wanted)


async def test_a_folder_too_large_for_one_reply_is_listed_whole(call, folder):
    (folder.parent / "empty").touch()
    for number in range(files.MAX_ENTRIES + 1_000):
        os.link(folder.parent / "empty", folder / f"{number:05}")
    assert (await call("list_files", glob="*00")).text.split()[::2] == [f"{number:03}00" for number in range(210)]


def test_paths_that_are_decided_together_get_the_same_decision():
    secret = re.compile(f"(?i)/(?:{guarded._choices(guarded.SECRET_LOOKING)})(?=/|$)")
    guards = Guards.model_construct(private=("/w/State",), secret_looking=secret, not_secret=("*.pub",))
    entries = [
        SimpleNamespace(path="/w", access="read", grant_only=False, label=None, reveal=("b",)),
        SimpleNamespace(path="/w/a/b", access="inherit", grant_only=False, label=Label(level="internal"), reveal=()),
        SimpleNamespace(path="/w/b", access="read", grant_only=True, label=None, reveal=()),
    ]
    table = Table.model_construct(path="/policy", paths=entries, guards=guards, working_folder="none")
    inner = Grant(table, "/w", True, (Root("/w/a", False, True), Root("/w/.ssh/a", False, True)), (), (), ())
    outer = Grant(table, "/w", False, (Root("/w", False, True),), (), (), ())
    names = ["a", "A", "b", "c", "state", ".ssh", "x.key", "x.pub", ".docker", "config.json"]
    paths = ["/".join(("/w", *some)) for depth in range(4) for some in itertools.product(names, repeat=depth)]
    for grant in (outer, replace(outer, narrowed=(inner,))):
        deciding, decisions = grant.deciding_path(["/w/c/c"]), {}
        for path in paths:
            decision = grant.bars_file(path, write=False), table.labelling(path), beneath(path, "/w/c/c")
            assert decisions.setdefault(deciding(path), decision) == decision, path
        assert deciding("/w/a/c") == deciding("/w/a/a/A")


async def test_reading_ahead_mixes_up_no_streams_and_strikes_across_chunks(open_session, write_plugin, model, folder):
    source = '''
        import hashlib
        from lockgate.workers import Folder, tool

        @tool
        def in_turn(folder: Folder) -> str:
            """Read two files in turn, among other requests, and leave a third half read."""
            files, digests = [folder.open(name) for name in "aba"], [hashlib.sha256() for _ in range(3)]
            for _ in range(8):
                for file, digest in zip(files[:2], digests):
                    digest.update(file.read(700_000))
                    folder.list()
            files[2].read(2_500_000)
            return " ".join(digest.hexdigest() for digest in digests[:2])
    '''
    scripted, start = model([]), os.urandom(3 * CHUNK - 9)
    (folder / "a").write_bytes(start + scripted.key.encode() + start[:CHUNK])
    (folder / "b").write_bytes(other := os.urandom(4 * CHUNK))
    session = await open_session("judge.enabled = false" + scripted.route() + write_plugin(source))
    wanted = [hashlib.sha256(one).hexdigest() for one in (start + MASK.encode() + start[:CHUNK], other)]
    assert (await session.call("in_turn", folder=".")).text.split() == wanted
