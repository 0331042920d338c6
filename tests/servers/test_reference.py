"""The reference servers from PyPI and npm, unmodified and confined."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.conftest import HOSTS

BIN = Path(sys.prefix) / "bin"
NPM = Path(sys.prefix) / "npm/node_modules/.bin"
SQLITE = Path(sys.prefix) / "sqlite/bin/mcp-server-sqlite"
NO_JUDGE = "judge.enabled = false\n"

from_npm = pytest.mark.skipif(not NPM.exists(), reason="`make npm-servers` installs these")


@from_npm
async def test_filesystem(open_session, configure, server, name, folder, host):
    (folder / "a.md").write_text("hello")
    (folder / ".env").write_text("hunter-two")
    (folder.parent / "outside").write_text("private")
    policy = NO_JUDGE + host + server([NPM / "mcp-server-filesystem", folder.parent], 'folders = ["work"]')
    session = await open_session(policy)
    result = await session.call(f"{name}__read_text_file", path=f"{folder}/a.md")
    assert (result.text, result.label.level) == ("hello", "internal")
    for path in (folder / ".env", folder.parent / "outside"):
        text = (await session.call(f"{name}__read_text_file", path=str(path))).text
        assert "hunter-two" not in text and "private" not in text
    result = await session.call(f"{name}__write_file", path=f"{folder}/a.md", content="changed")
    assert (result.rule, (folder / "a.md").read_text()) == ("owner-only", "changed")
    await configure("").undo(session.id)
    assert (folder / "a.md").read_text() == "hello"


@from_npm
async def test_memory_is_one_instance_for_each_session(open_session, server, name, host):
    command = ["sh", "-c", f'MEMORY_FILE_PATH="$HOME/memory.jsonl" exec "{NPM}/mcp-server-memory"']
    policy = NO_JUDGE + host + server(command, f'env.PATH = "{NPM}:{Path(shutil.which("node")).parent}:/usr/bin:/bin"')
    first, second = await open_session(policy), await open_session(policy)
    entities = [{"name": "Heron", "entityType": "project", "observations": []}]
    assert not (await first.call(f"{name}__create_entities", entities=entities)).error
    assert "Heron" in (await first.call(f"{name}__read_graph")).text
    assert json.loads((await second.call(f"{name}__read_graph")).text)["entities"] == []


async def test_git(open_session, server, name, folder, host):
    def git(*words):
        return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True, text=True).stdout

    git("init", "-q")
    (folder / "a.md").write_text("hello")
    policy = NO_JUDGE + host + server([BIN / "mcp-server-git", "--repository", folder], 'folders = ["work"]')
    session = await open_session(policy)
    assert "a.md" in (await session.call(f"{name}__git_status", repo_path=str(folder))).text
    await session.call(f"{name}__git_add", repo_path=str(folder), files=["a.md"])
    result = await session.call(f"{name}__git_commit", repo_path=str(folder), message="Add a")
    assert not result.error, result.text
    assert git("log", "--format=%s") == "Add a\n"


async def test_time(open_session, server, name, host):
    session = await open_session(host + server([BIN / "mcp-server-time"], 'label.level = "public"'))
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    result = await session.call(f"{name}__convert_time", time="12:00", **zones)
    assert "T21:00" in result.text and (result.rule, result.label.level) == ("read", "public")


@pytest.mark.skipif(not SQLITE.exists(), reason="`make sqlite-server` installs it")
async def test_sqlite_is_pinned_before_it_has_a_database(open_session, server, name, folder):
    """Without namespaces, since a /tmp of its own would give it somewhere to write."""
    table = server([SQLITE, "--db-path", folder / "data/shop.db"], 'folders = ["work"]')
    session = await open_session(NO_JUDGE + HOSTS["older"] + table)
    assert f"{name}__create_table" in [offer.spec.name for offer in await session.tools()]
    assert list(folder.iterdir()) == []
    await session.call(f"{name}__create_table", query="CREATE TABLE herons (name)")
    assert "herons" in (await session.call(f"{name}__list_tables")).text
    assert b"herons" in (folder / "data/shop.db").read_bytes()
